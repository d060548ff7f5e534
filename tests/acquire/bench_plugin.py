"""A plug-in sensor and stage, so that a rig which is not simulated can be opened with no hardware."""

from drivers.clock import SimulatedClock
from drivers.grbl import GrblStage
from drivers.rm3100 import RM3100
from drivers.twins import GrblTwin, Mechanics, Rm3100Twin, World


def _world():
    return World(SimulatedClock(), lambda position, currents, t_s: (10, 20, 30))


def sensor(clock, *, port: str):
    world = _world()
    return RM3100(Rm3100Twin(world).i2c(), world.clock)


def stage(clock, *, port: str, speed_mm_s: float):
    world = _world()
    return GrblStage(GrblTwin(world, Mechanics(travel_mm=(300, 300, 300))), world.clock)
