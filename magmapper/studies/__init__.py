"""Whole studies that run by one command, from simulated scan to pictures."""
