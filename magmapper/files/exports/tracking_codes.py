"""The lines that make a tracking code use an exported grid."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from magmapper.files.exports.grid import Grid
from magmapper.physics.arrays import AXES, Array, Mask, nodes_of

TOPAS_SUFFIX = ".TABLE"
"""OpenTOPAS 4.2 goes by the suffix, and minds its case."""
Covers = Callable[[Array], Mask]


def for_bmad(path: Path, grid: Grid, covers: Covers) -> list[str]:
    """Unless `field_calc` and the methods are named, Bmad tracks through no field, and says nothing.

    An element must not reach beyond the grid or into masked nodes. Its middle is the anchor of the grid.
    """
    if (stretch := _longest_stretch(grid, covers)) is None:
        return ["No line along z lies among unmasked nodes, so a straight Bmad element cannot use this grid."]
    (x, y), (first, last) = stretch
    origin_m = (np.array(grid.origin_mm) - (x, y, (first + last) / 2)) / 1e3
    name, advice = _named(path.name, path.name)
    return [
        f"For Bmad, {advice}. The element runs from z = {first:z.6g} to {last:z.6g} mm, "
        f"at x = {x:z.6g} and y = {y:z.6g} mm.",
        f"  m: em_field, l={(last - first) / 1e3:.12g}, grid_field=call::{name}, field_calc=fieldmap,",
        "     tracking_method=runge_kutta, mat6_calc_method=tracking",
        *(f"  m[grid_field(1)%r0({axis})] = {value:z.12g}" for axis, value in enumerate(origin_m, 1)),
    ]


def for_g4beamline(path: Path, grid: Grid, covers: Covers) -> list[str]:
    name, advice = _named(path.name, path.name)
    return [
        f"For G4beamline, {advice}. The map's origin goes to the z that you give.",
        f"  fieldmap Magnet filename={name} current=1",
        "  place Magnet z=0",
    ]


def for_topas(path: Path, grid: Grid, covers: Covers) -> list[str]:
    """The table's coordinates count from the middle of its component, which bounds the field."""
    name, advice = _named(path.name, path.stem + TOPAS_SUFFIX)
    half_mm = [np.abs(grid.ticks_mm(axis)).max() for axis in range(3)]
    texts = {"Type": "TsBox", "Parent": "World", "Material": "Vacuum", "Field": "MappedMagnet"}
    return [
        f"For TOPAS, {advice}. The map's origin is the middle of the box.",
        *(
            f'  s:Ge/Magnet/{key} = "{text}"'
            for key, text in (texts | {"MagneticField3DTable": name}).items()
        ),
        *(
            f"  d:Ge/Magnet/HL{axis} = {half:.12g} mm"
            for axis, half in zip(AXES.upper(), half_mm, strict=True)
        ),
    ]


def _named(name: str, wanted: str) -> tuple[str, str]:
    """A name that the code can read, and what to do. Bmad ends a name at a space, even within quotes."""
    plain = re.sub(r"[^A-Za-z0-9_.-]", "_", wanted)
    return plain, ("" if plain == name else f"rename the file to {plain}, and ") + "paste these lines"


def _longest_stretch(grid: Grid, covers: Covers) -> tuple[Array, Array] | None:
    """(x, y) and the two ends in z of a line whose neighbouring nodes all hold: the z axis if that can be."""
    x, y, z = (grid.ticks_mm(axis) for axis in range(3))
    for place in (np.zeros(2), np.array([x.mean(), y.mean()])):
        if not (x[0] <= place[0] <= x[-1] and y[0] <= place[1] <= y[-1]):
            continue
        near = [
            ticks[np.abs(ticks - at) < 1.001 * step]
            for ticks, at, step in zip((x, y), place, grid.step_mm, strict=False)
        ]
        holds = np.asarray(covers(nodes_of([*near, z])).reshape(-1, len(z)).all(axis=0))
        # Even on a node, Bmad reads the next one too, and a NaN there loses the particle.
        holds = holds & np.r_[True, holds[:-1]] & np.r_[holds[1:], True]
        starts, ends = np.flatnonzero(np.diff(np.r_[0, holds, 0])).reshape(-1, 2).T
        if (ends - starts).max(initial=0) > 1:
            longest = (ends - starts).argmax()
            return place, z[[starts[longest], ends[longest] - 1]]
    return None
