"""Field maps: the value that every method returns, its summary, and quick ways to sample it."""
