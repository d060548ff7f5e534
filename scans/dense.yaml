# The paper's 5×5×5 grid. The fit uses the 98 points on the surface; the 27 inside check it.
name: dense-400uT
rig: simulated
volume: {center_mm: [0, 0, 0], size_mm: [160, 160, 160]}
points: {pattern: grid, shape: [5, 5, 5]}
check_points: interior
field: {center_uT: [231, 231, 231]}
dwell_s: 10
sample_rate_hz: 10
