"""Layers, losses, parameters and optimizers: arrays in, arrays out."""
