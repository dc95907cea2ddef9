"""Layers as ONNX graphs: for export, and for the engine that runs frozen backbones."""
