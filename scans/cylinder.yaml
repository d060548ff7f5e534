# The surface of a cylinder with the coils off, and ten points inside to check the map.
name: ambient-cylinder
rig: simulated
volume: {radius_mm: 60, length_mm: 180, axis: z}
points: {pattern: surface, count: 60}
check_points: {pattern: random, count: 10}
dwell_s: 5
