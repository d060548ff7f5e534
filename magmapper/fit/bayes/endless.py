"""Sources that run along a body or through it.

Independent poles make a field that changes slowly along a bore only at a high price in evidence. Without
these sources, a flaw of the instrument would be the cheaper account of such a field.
"""

import numpy as np

from magmapper.fit.bayes.layers import Surroundings
from magmapper.physics.arrays import as_triple
from magmapper.physics.fields.bases import Basis
from magmapper.physics.fields.poles import PoleLines, PoleStrands, StraightCurrent
from magmapper.physics.geometry.bodies import HollowBody
from magmapper.physics.geometry.spine import Spine

_LONG, _THREAD = 2.5, 250.0
"""Length over width. Strands begin at the first, and would have too many poles beyond the second."""
_DEPTH, _STEP, _OVERHANG = 0.5, 0.5, 4.0
"""Of a strand, in widths. Then, in depths: between its poles, and how far it passes the body's ends."""
_STRANDS, _PROFILES = 28, 7
"""Strands then lie about as close as their poles. They carry most of the field, so the ripple of a coarser
mesh would outweigh the noise, and pass for a flaw."""
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_CIRCLE = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]


def endless_sources(around: Surroundings) -> list[Basis]:
    """Strands of poles along a long body, and a current through the hole of a ring."""
    return _along(around) + (_through(around.body, around) if isinstance(around.body, HollowBody) else [])


def _along(around: Surroundings) -> list[Basis]:
    """Their profiles are the first terms of a cosine series, or of a Fourier series round a ring."""
    spine = Spine.of(around.body)
    depth_mm = max(_DEPTH * spine.width_mm, around.spacing_mm)
    girdle = spine.girdle(depth_mm, _STRANDS)
    if not _LONG < spine.length_mm / spine.width_mm < _THREAD or girdle[:, 0].min() < 0:
        return []
    first, last = spine.angles + _OVERHANG * depth_mm / spine.radius_mm * np.array([-1, 1])
    span = min(last - first, 2 * np.pi)
    count = int(np.ceil(span * girdle[:, 0].max() / (_STEP * depth_mm)))
    shares = (np.arange(count) + 0.5) / count
    if span < 2 * np.pi:
        profiles = np.cos(np.pi * np.outer(shares, np.arange(_PROFILES)))
    else:
        terms = np.arange(2 * _PROFILES - 1)
        profiles = np.cos(2 * np.pi * np.outer(shares, (terms + 1) // 2) + np.pi / 2 * (terms % 2))
    # An even strand then makes 1 µT at its depth.
    strength = span * spine.radius_mm / count / (2 * depth_mm)
    return [PoleStrands(spine.swept(girdle, first + span * shares), strength * profiles, depth_mm)]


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
