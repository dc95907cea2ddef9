"""Classifiers as ONNX graphs."""
