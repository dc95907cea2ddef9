"""Models of unlabelled images. Each is a layer, from pixels in [0, 1] to features."""
