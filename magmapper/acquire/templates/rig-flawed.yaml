# A rig file. docs/plans-and-rigs.md describes every key. Units are mm, µT, s and A.
name: paper rig with a flawed probe and drift

# While this block is here, simulated twins stand in for the instruments and no port is opened.
# For a real rig, delete it, edit the rest, and run `magmapper doctor`.
simulation:
  seed: 0
  noise_uT: 0.015             # white, on each sample
  hum_uT: 0.05
  wander_uT: 0.03             # the room's slow changes
  probe: {tilt_deg: 0.5, gain_percent: 0.3, element_offset_mm: 3, position_mm: 0.025}
  drift: {growth_percent: 0.1, swing_uT: [0.2, -0.1, 0.3]}
  backlash_mm: 0.1
  # Flaws that only `magmapper calibrate sensor` can find:
  # sensor: {gain: 1.02, offset_uT: [1.5, -0.8, 2.1], cubic: -0.005}
  # faults:
  #   - {kind: reset, instrument: stage, at_s: 300}
