# The 30 points of the surface that say most about the field inside.
name: optimal-30
rig: simulated
volume: {center_mm: [0, 0, 0], size_mm: [160, 160, 160]}
points: {pattern: optimal, count: 30}
field: {center_uT: [231, 231, 231]}
