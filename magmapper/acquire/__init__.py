"""Plans, rigs, the scheduler and calibration routines."""
