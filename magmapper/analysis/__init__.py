"""Numbers derived from a map, with their errors."""
