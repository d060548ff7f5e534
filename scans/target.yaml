# Measure the most informative point next, and stop once the map is good to 0.05 µT.
name: target-50nT
rig: simulated
volume: {center_mm: [0, 0, 0], size_mm: [160, 160, 160]}
target_uT: 0.05
field: {center_uT: [231, 231, 231]}
