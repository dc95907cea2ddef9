"""Which files there are, and their labels: from folders, tables or arrays."""
