"""The calibration routines. Each takes a `Guide`, and is cancelled through the rig's `abort` event."""
