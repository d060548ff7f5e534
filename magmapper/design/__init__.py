"""Choosing where to measure."""
