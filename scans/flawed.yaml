# The paper's grid, measured with a tilted probe in a field that drifts.
name: flawed-400uT
rig: ../calibration/flawed-rig.yaml
volume: {center_mm: [0, 0, 0], size_mm: [160, 160, 160]}
points: {pattern: grid, shape: [5, 5, 5]}
check_points: interior
field: {center_uT: [231, 231, 231]}
