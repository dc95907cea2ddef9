"""Which rows of an array lie near each other: clusters, a graph, and labels spread over it."""
