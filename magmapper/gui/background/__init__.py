"""Everything that runs outside the window's thread, so that the window always answers."""
