"""The simulated inputs of `everything`. Each is made when it is first needed, so that a part runs quickly."""

from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np

import magmapper as mm
from magmapper.acquire.presets import built_in_rig
from magmapper.files.tables.writing import write_table
from magmapper.physics.arrays import Array
from magmapper.physics.geometry import patterns
from magmapper.physics.geometry.volumes import Volume
from tests.harness import cases

PLAN = "rig: rig.yaml\nvolume: {{size_mm: {size_mm}}}\npoints: {points}\nfield: {field}\n"
ONE_SETTING = "{currents_A: {x: 0.5, z: -0.3}}"
OFF_AND_ON = "[{name: ambient}, {name: z, currents_A: {z: 0.5}}]"


class Inputs:
    """A folder with all that the features read: ten times as much as `small`, if that is given."""

    def __init__(self, folder: Path, seed: int, small: "Inputs | None" = None) -> None:
        self.folder, self._seed, self._scale, self._names = folder, seed, 10 if small else 1, count()
        self.small: Inputs = small or self
        """Its map serves both sizes of evaluation and export, so that only their points grow."""
        rng = np.random.default_rng(seed)
        self._size_mm, radius_mm = rng.uniform(90, 160, 3).round(), round(rng.uniform(45, 80))
        shapes: list[Volume] = [
            mm.Box((0, 0, 0), tuple(self._size_mm)),
            mm.Sphere((0, 0, 0), radius_mm),
            mm.Cylinder((0, 0, 0), radius_mm, self._size_mm[2]),
        ]
        self.volume = shapes[seed % 3]
        self.nodes = round((100_000 * self._scale) ** (1 / 3))
        folder.mkdir()
        self.rig = folder / "rig.yaml"
        self.rig.write_text(built_in_rig("simulated").replace("seed: 0", f"seed: {seed}"), encoding="utf-8")
        faces = f"{{pattern: faces, per_face: {5 * self._scale}}}"
        self.plan, self.coil_plan = self._plan(faces, ONE_SETTING), self._plan(faces, OFF_AND_ON)
        self.sweep_plan = self._plan(f"{{pattern: sweep, duration_s: {40 * self._scale}}}", ONE_SETTING)
        self._few = self._magnets(40)

    def new(self, suffix: str) -> Path:
        return self.folder / f"file-{next(self._names)}{suffix}"

    @cached_property
    def table(self) -> Path:
        return self._table(self._few.readings.positions_mm, self._few.readings.field_uT)

    @cached_property
    def long_table(self) -> Path:
        readings = self._magnets(500).readings
        return self._table(readings.positions_mm, readings.field_uT)

    @cached_property
    def map_file(self) -> Path:
        return self._map(self.table)

    @cached_property
    def other_file(self) -> Path:
        return self._map(self.table, "multipole")

    @cached_property
    def trap_file(self) -> Path:
        """A map of the same magnets, with their field at the centre taken away."""
        case, center_uT = self._few, self._few.truth(np.zeros((1, 3)))
        return self._map(self._table(case.readings.positions_mm, case.readings.field_uT - center_uT))

    @cached_property
    def design(self) -> Path:
        """As from a field solver: a grid of the true field, 1 % too strong."""
        side = round((2000 * self._scale) ** (1 / 3))
        nodes = patterns.grid(mm.Box((0, 0, 0), tuple(1.2 * self.volume.half_size_mm)), (side,) * 3)
        return self._table(nodes, 1.01 * self._few.truth(nodes))

    @cached_property
    def points_mm(self) -> Array:
        return 0.9 * self.volume.random_points(10_000 * self._scale, np.random.default_rng(self._seed))

    @cached_property
    def points(self) -> Path:
        return self._table(self.points_mm, self._few.truth(self.points_mm))

    @cached_property
    def tumble(self) -> Path:
        rng, path = np.random.default_rng(self._seed), self.new(".csv")
        turns = rng.normal(size=(500 * self._scale, 3))
        turned = rng.normal(48 * turns / np.linalg.norm(turns, axis=1, keepdims=True) + (3, -7, 5), 0.02)
        np.savetxt(path, turned, delimiter=",", header="Bx_uT,By_uT,Bz_uT", comments="")
        return path

    @cached_property
    def coil_scan(self) -> Path:
        mm.scan(self.coil_plan, path := self.new(".h5"))
        return path

    @cached_property
    def sweep_scan(self) -> Path:
        mm.scan(self.sweep_plan, path := self.new(".h5"))
        return path

    def _magnets(self, readings: int) -> cases.Case:
        return cases.scattered_magnets(self._seed, self.volume, readings * self._scale, flawed=True)

    def _plan(self, points: str, field: str) -> Path:
        text = PLAN.format(size_mm=self._size_mm.tolist(), points=points, field=field)
        (path := self.new(".yaml")).write_text(text, encoding="utf-8")
        return path

    def _table(self, positions_mm: Array, field_uT: Array) -> Path:
        write_table(path := self.new(".csv"), positions_mm, field_uT, simulated=True)
        return path

    def _map(self, table: Path, method: str = "bayes") -> Path:
        mm.reconstruct(mm.read(table), method).save(path := self.new(".h5"))
        return path
