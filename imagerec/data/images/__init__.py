"""From one file to one network input: decoding and preprocessing."""
