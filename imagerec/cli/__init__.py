"""The commands: the only code that imports Click or prints."""
