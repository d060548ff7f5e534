# SIMULATED: this describes no real instrument.
format: magmapper calibration
version: 1
kind: sensor
date: 2027-01-01T00:00:00+00:00
source: made up, for a test
simulated: true
iron:
  method: tumble
  offset_uT: [1, 2, 3]
  matrix: [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
  gain_error: unknown
  field_uT: 50
  residual_uT: 0
  covariance:
    - [0, 0, 0, 0, 0, 0, 0, 0, 0]
    - [0, 0, 0, 0, 0, 0, 0, 0, 0]
    - [0, 0, 0, 0, 0, 0, 0, 0, 0]
    - [0, 0, 0, 0, 0, 0, 0, 0, 0]
    - [0, 0, 0, 0, 0, 0, 0, 0, 0]
    - [0, 0, 0, 0, 0, 0, 0, 0, 0]
    - [0, 0, 0, 0, 0, 0, 0, 0, 0]
    - [0, 0, 0, 0, 0, 0, 0, 0, 0]
    - [0, 0, 0, 0, 0, 0, 0, 0, 0]
