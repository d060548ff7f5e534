"""Readings, calibrations, volumes, patterns and fields: arrays in, arrays out."""
