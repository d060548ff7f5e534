# The paper's 30 points: the centre of each face, and four points around it.
name: sparse-400uT
rig: simulated
volume: {center_mm: [0, 0, 0], size_mm: [160, 160, 160]}
points: {pattern: faces, per_face: 5}
field: {center_uT: [231, 231, 231]}
dwell_s: 10
sample_rate_hz: 10
