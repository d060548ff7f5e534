"""Scan, map and calibration files; tables in, grids out."""
