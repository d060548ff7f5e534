"""Sources that run along a body or through it.

Independent poles make a field that is the same all along a bore only at a high price in evidence. Without
these sources, a flaw of the instrument would be the cheaper account of such a field.
"""

import numpy as np

from magmapper.fit.bayes.layers import Surroundings
from magmapper.physics.arrays import as_triple
from magmapper.physics.fields.bases import Basis
from magmapper.physics.fields.poles import PoleLines, PoleRings, StraightCurrent
from magmapper.physics.fields.symmetry import Symmetry
from magmapper.physics.geometry.bodies import Body, HollowBody

_LONG, _LINE_DEPTHS, _LINES = 2.5, (1.5, 0.6), 32
"""The length over width from which a body has lines of poles, their depths in half widths, and number."""
_ANGLES = np.linspace(0, 2 * np.pi, _LINES, endpoint=False)
_CIRCLE = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]


def endless_sources(around: Surroundings) -> list[Basis]:
    """Lines of poles along a long body or round a ring, and a current through the hole of a ring."""
    if isinstance(body := around.body, HollowBody):
        return _straight(body) + _through(body, around) + _round(body)
    return _straight(body)


def _straight(body: Body) -> list[Basis]:
    middle_mm, longest_mm = np.sort(body.half_size_mm)[1:]
    if not longest_mm > _LONG * middle_mm > 0.01 * longest_mm:
        return []
    depths_mm, direction = (middle_mm * np.array(_LINE_DEPTHS)).tolist(), as_triple(body.axes[:, 2])
    return [PoleLines(body.girdle(depth_mm, _LINES), depth_mm, (), direction) for depth_mm in depths_mm]


def _round(body: Body) -> list[Basis]:
    """Rings along a body that is itself a ring about one of the axes."""
    axis = int(np.abs(body.axes[:, 0]).argmax())
    turn = Symmetry((), axis, as_triple(body.center_mm))
    section, plane = turn.folded(body.points), np.eye(3)[[(axis + 1) % 3, axis]]
    middle = (section.min(axis=0) + section.max(axis=0)) / 2
    half_mm, radius_mm = np.linalg.norm(section - middle, axis=1).max(), (middle - turn.through_mm) @ plane[0]
    return [
        PoleRings(middle + (half_mm + depth_mm) * _CIRCLE @ plane, depth_mm, (), axis, turn.through_mm)
        for depth_mm in (half_mm * np.array(_LINE_DEPTHS)).tolist()
        if half_mm + depth_mm < radius_mm
    ]


def _through(body: HollowBody, around: Surroundings) -> list[Basis]:
    bases = list[Basis]()
    for index, axis in enumerate(body.axes.T):
        wire = body.center_mm + np.outer(np.linspace(-1, 1, 100), body.reach_mm * axis)
        clearance_mm = float(around.readings.query(wire)[0].min())
        if clearance_mm > around.spacing_mm and not body.contains(wire, 0).any():
            # Lines of poles round the current let it lie anywhere among them.
            circle = _CIRCLE @ np.delete(body.axes.T, index, axis=0)
            bases += [
                StraightCurrent(as_triple(body.center_mm), as_triple(axis), body.reach_mm),
                PoleLines(body.center_mm + clearance_mm / 3 * circle, clearance_mm, (), as_triple(axis)),
            ]
    return bases
