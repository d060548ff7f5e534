"""Instruments and their simulated twins."""
