"""Which images must stay together, and how they are divided into splits and folds."""
