"""The tables and figures of "3D Magnetic Field Reconstruction and Mapping with Physics-Informed Neural
Networks", made again from simulated data."""
