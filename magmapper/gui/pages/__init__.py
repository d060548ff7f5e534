"""The window's pages and dialogs."""
