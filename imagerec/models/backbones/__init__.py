"""Published networks whose features a classifier builds on."""
