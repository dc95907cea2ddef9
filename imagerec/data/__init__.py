"""Folders, decoding, the cache, splits and augmentation: files in, arrays out."""
