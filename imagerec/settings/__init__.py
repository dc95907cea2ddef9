"""What a user can choose: declarations, kinds of value and presets."""
