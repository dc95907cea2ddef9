"""The checkpoint format, and the migrations that keep older files opening."""
