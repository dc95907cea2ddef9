"""What a label is. A head owns the targets, loss, probabilities, calibration and metrics."""
