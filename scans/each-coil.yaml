# The room alone, then each coil pair alone: enough to predict the field at any currents.
name: each-coil
rig: simulated
volume: {center_mm: [0, 0, 0], size_mm: [160, 160, 160]}
points: {pattern: faces, per_face: 5}
field:
  - {name: ambient}
  - {name: x, currents_A: {x: 1.0}}
  - {name: y, currents_A: {y: 1.0}}
  - {name: z, currents_A: {z: 1.0}}
