"""The stated limits. docs/data.md lists them for users."""

MAX_PIXELS = 250_000_000  # In one image file.
MAX_SIDE = 4096  # Of a network's input.
MAX_ACTIVATIONS = 1 << 29  # Values that a network's layers put out for one image.
MAX_UNREADABLE_SHARE = 0.1  # Of the training files.
CACHE_GB = 8.0  # Unless --cache-limit says otherwise.
