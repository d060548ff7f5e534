# A real rig to copy: an RM3100 on a Raspberry Pi, a GRBL stage, and three coil pairs on one bench supply.
# To rehearse with it, add the line `simulation: {}`. docs/plans-and-rigs.md describes every key.
name: bench rig

sensor:
  driver: rm3100-i2c
  options: {bus: 1, address: 0x20, cycle_count: 200}
  axes: x,-y,-z               # the board is upside down

stage:
  driver: grbl
  options: {port: /dev/ttyUSB0, speed_mm_s: 15}
  travel: {min_mm: [-299, -299, -249], max_mm: [-1, -1, -1]}
  origin_mm: [-150, -150, -125]
  axes: -x,y,z                # the machine's x runs against the experiment's
  keep_out:
    - {min_mm: [-25, -25, -125], max_mm: [25, 25, -90]}     # the sample holder

supplies:
  bench: {driver: scpi, options: {model: hmp4040, address: "ASRL/dev/ttyACM0::INSTR"}}

coils:
  x: {supply: bench, channel: 1, max_current_A: 2.5, max_voltage_V: 15}
  y: {supply: bench, channel: 2, max_current_A: 2.5, max_voltage_V: 15}
  z: {supply: bench, channel: 3, max_current_A: 2.5, max_voltage_V: 15}
