"""Simulated cases with a known truth, shared by benchmarks and tests. docs/benchmarks.md defines them.

Element i of the probe reads

    b_i = Σ_j M_ij B_j(r + δ + d_i) + ε_i

B is the true field, r the stated position and δ the stage's scatter. M holds the probe's tilt and gains, d_i
is the element's offset, and ε is white noise. An ideal probe has M = I and d = δ = 0. Drift is added last.
Points are (n, 3) in mm and fields (n, 3) in µT, in the experiment frame.

Limits: these cases skip the drivers and their twins, so they have no hum, counts or backlash. `scans` has.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from magmapper.physics.arrays import Array, FieldFunction, as_triple
from magmapper.physics.fields.coils import dipole_field
from magmapper.physics.fields.loop_fields import helmholtz
from magmapper.physics.fields.paper_rig import NOMINAL_COILS, BuiltRig, drifted
from magmapper.physics.geometry import patterns
from magmapper.physics.geometry.volumes import Box, Volume
from magmapper.physics.measurement.probe import Probe, Tolerances
from magmapper.physics.readings import Context, Readings, Setting

CUBE = Box((0.0, 0.0, 0.0), (160.0, 160.0, 160.0))
NOISE_uT = 0.03
"""The scatter of a dwell's mean on the paper's rig."""
SECONDS_PER_POINT = 14.0
"""The paper's dwell of 10 s, and a move."""
REVISIT_EVERY = 8
UNMODELLED_FLAWS = ("stage skew", "changing tilt", "nonlinearity", "steel")


@dataclass(frozen=True)
class Case:
    """Readings, with the field and the probe that made them."""

    readings: Readings
    truth: FieldFunction
    probe: Probe
    volume: Volume

    def test_points(self, count: int = 2000) -> Array:
        """Random points of the volume, the same on every call."""
        return self.volume.random_points(count, np.random.default_rng(20240))

    def error_uT(self, predict: FieldFunction) -> float:
        """The mean vector error over the volume."""
        points = self.test_points()
        return float(np.linalg.norm(predict(points) - self.truth(points), axis=1).mean())

    def relative_error(self, predict: FieldFunction) -> float:
        """The mean over the volume of the vector error per local |B|."""
        points = self.test_points()
        truth = self.truth(points)
        return float(np.mean(np.linalg.norm(predict(points) - truth, axis=1) / np.linalg.norm(truth, axis=1)))


def paper_points(count: int) -> Array:
    """The surface of a 5×5×5 grid (98) or a 9×9×9 grid (386), or count / 6 points on each face."""
    side = {98: 5, 386: 9}.get(count)
    return patterns.grid_surface(CUBE, (side, side, side)) if side else patterns.faces(CUBE, count // 6)


def measure(
    truth: FieldFunction,
    points: Array,
    seed: int,
    *,
    volume: Volume = CUBE,
    flawed: bool = False,
    drift: bool = False,
    noise_uT: float = NOISE_uT,
    probe: Probe | None = None,
) -> Case:
    """Readings of `truth`. They state no errors and leave the tolerances at their defaults."""
    rng = np.random.default_rng([seed, 1])
    flaws = Tolerances() if flawed else Tolerances.ideal()
    probe = probe or Probe.random(flaws, np.random.default_rng([seed, 2]))
    roles, times = np.full(len(points), "map", dtype="U9"), None
    if drift:
        revisits = np.arange(REVISIT_EVERY, len(points) + 1, REVISIT_EVERY)
        points, roles = (
            np.insert(points, revisits, points[0], axis=0),
            np.insert(roles, revisits, "reference"),
        )
        times = SECONDS_PER_POINT * np.arange(len(points), dtype=float)
    vectors = probe.read(truth, rng.normal(points, flaws.position_mm))
    if times is not None:
        vectors = drifted(vectors, times)
    context = Context(volume=volume, simulated=True)
    readings = Readings(points, rng.normal(vectors, noise_uT), t_s=times, roles=roles, context=context)
    return Case(readings, truth, probe, volume)


def built_rig(seed: int, center_uT: float = 400.0) -> tuple[BuiltRig, Array]:
    """The rig of this seed, and the currents that give `center_uT` along (1, 1, 1)."""
    built = BuiltRig.random(np.random.default_rng([seed, 0]))
    return built, built.currents_for(np.full(3, center_uT / np.sqrt(3)))


def rig_field(seed: int, center_uT: float = 400.0) -> FieldFunction:
    """The true field of `built_rig` at its currents."""
    built, currents = built_rig(seed, center_uT)
    return lambda points: built.field(points, currents)


def rig(
    seed: int,
    points: int | Array = 98,
    *,
    flawed: bool = False,
    drift: bool = False,
    nominal_coils: bool = False,
) -> Case:
    """The rig at 400 µT. With `nominal_coils` the readings also describe its coils, as designed."""
    positions = paper_points(points) if isinstance(points, int) else points
    case = measure(rig_field(seed), positions, seed, flawed=flawed, drift=drift)
    if not nominal_coils:
        return case
    currents = dict(zip("xyz", built_rig(seed)[1].tolist(), strict=True))
    readings = case.readings.with_context(coils=NOMINAL_COILS, settings=(Setting("field", currents),))
    return replace(case, readings=readings)


def near_source(seed: int) -> Case:
    """The rig, and a small magnet 45 mm above the cube's top face."""
    coils = rig_field(seed)

    def truth(points: Array) -> Array:
        return coils(points) + dipole_field(points, (20.0, -10.0, 125.0), (0.01, 0.0, 0.02))

    return measure(truth, paper_points(386), seed)


def helmholtz_pair(seed: int) -> Case:
    """The ideal pair at 400 µT around the rig's cube, with a flawed probe: too uniform to show its tilt."""
    return measure(lambda points: 400 * helmholtz(points / 80), paper_points(98), seed, flawed=True)


def scattered_magnets(seed: int, volume: Volume = CUBE, count: int = 98, flawed: bool = False) -> Case:
    """Six dipoles at random, one to five half widths outside the volume: a field with no symmetry."""
    rng, dipoles = np.random.default_rng([seed, 9]), []
    for distance in volume.half_size_mm.min() * 5 ** rng.random(6):
        position = rng.choice(volume.grown(distance).surface_points(200))
        dipoles.append((as_triple(position), as_triple(rng.normal(0, 0.2 * (distance / 100) ** 3, 3))))

    def truth(points: Array) -> Array:
        return np.sum([dipole_field(points, *dipole) for dipole in dipoles], axis=0) + np.array(
            [100, 30, -50]
        )

    return measure(truth, volume.surface_points(count), seed, volume=volume, flawed=flawed)


def unmodelled(seed: int, flaw: str) -> Case:
    """The rig with the flawed probe at 98 points, and one of `UNMODELLED_FLAWS` along a random axis."""
    case, rng = rig(seed, flawed=True), np.random.default_rng([seed, 3])
    points, field = case.readings.positions_mm, case.readings.field_uT
    moving, other = np.eye(3)[rng.permutation(3)[:2]]
    travel, direction = points @ moving / 160, rng.normal(size=3)
    direction /= np.linalg.norm(direction)
    changes = {
        "stage skew": lambda: (
            case.truth(points + 1e-3 * np.outer(points @ moving, other)) - case.truth(points)
        ),
        "changing tilt": lambda: np.cross(1e-3 * np.outer(travel, direction), field),
        "nonlinearity": lambda: 0.005 * field * (field / 400) ** 2,
        "steel": lambda: 0.5 * np.outer(travel + 0.5, direction) * (travel + 0.5)[:, None],
    }
    return replace(case, readings=replace(case.readings, values_uT=field + changes[flaw]()))


def coil_scan(
    seed: int, settings: Array, points: Array, *, flawed: bool = False, nominal_coils: bool = False
) -> Readings:
    """The rig under each row of currents in `settings`, read by the probe of `rig(seed)`."""
    built, count = built_rig(seed)[0], len(points)
    probe = rig(seed, 6, flawed=flawed).probe
    fields = [
        measure(
            partial(built.field, currents_A=row),
            points,
            1000 * (index + 1) + seed,
            flawed=flawed,
            probe=probe,
        ).readings.field_uT
        for index, row in enumerate(settings)
    ]
    named = tuple(
        Setting(f"s{i}", dict(zip("xyz", row.tolist(), strict=True))) for i, row in enumerate(settings)
    )
    context = Context(
        volume=CUBE, simulated=True, settings=named, coils=NOMINAL_COILS if nominal_coils else ()
    )
    setting = np.repeat(np.arange(len(settings)), count)
    return Readings(
        np.tile(points, (len(settings), 1)), np.concatenate(fields), setting=setting, context=context
    )


def with_ideal_probe_stated(case: Case) -> Case:
    """The case with tolerances that tell the fit not to allow for flaws."""
    return replace(case, readings=case.readings.with_context(tolerances=Tolerances.ideal()))
