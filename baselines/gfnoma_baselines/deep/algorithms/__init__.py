"""One module per algorithm. They never import one another."""
