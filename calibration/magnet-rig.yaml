# A real rig to copy, with no supplies: Zaber stages map a permanent magnet or a room.
# To rehearse with it, add the line `simulation: {}`. docs/plans-and-rigs.md describes every key.
name: magnet rig

sensor:
  driver: rm3100-spi
  options: {device: /dev/spidev0.0, cycle_count: 400}

stage:
  driver: zaber
  options: {port: /dev/ttyUSB0, microstep_um: 0.49609375, speed_mm_s: 20}
  travel: {min_mm: [0, 0, 0], max_mm: [300, 300, 300]}
  origin_mm: [150, 150, 150]
