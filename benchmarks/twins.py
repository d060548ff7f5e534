"""Cost of the drivers and twins alone: dwells of 100 samples on a GRBL stage, with a trivial field."""

import sys
import time

from drivers.clock import SimulatedClock
from drivers.grbl import GrblStage
from drivers.rm3100 import RM3100
from drivers.twins import GrblTwin, Rm3100Twin, World


def main() -> None:
    clock = SimulatedClock()
    world = World(clock, lambda position_mm, currents_A, t_s: position_mm)
    sensor, stage = RM3100(Rm3100Twin(world).i2c(), clock), GrblStage(GrblTwin(world), clock)
    sensor.connect()
    stage.connect()
    stage.home()

    def cpu_s(points: int) -> float:
        start = time.process_time()
        for index in range(points):
            stage.move_to((-20 - 40 * (index % 2), -20, -20))
            for _ in range(100):
                clock.sleep(0.1 - sensor.conversion_s)
                sensor.read_counts()
        return time.process_time() - start

    print(f"125 simulated points: {cpu_s(125):.2f} s of CPU (target: about 1 s)")
    first, blocks = cpu_s(1000), sys.getallocatedblocks()
    cpu_s(8000)
    last, growth = cpu_s(1000), sys.getallocatedblocks() - blocks
    print(f"10,000 points: the last thousand cost {last / first:.2f} times the first (target: 1)")
    print(f"10,000 points: {growth:+d} memory blocks since the first thousand (target: flat)")


if __name__ == "__main__":
    main()
