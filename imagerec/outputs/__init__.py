"""The files that commands write, and the one rule for what they may replace."""
