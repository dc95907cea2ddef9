"""Using a trained model: prediction, the rule for seen images, explanations and filters."""
