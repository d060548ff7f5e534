"""Whether to fit in patches, and of which size."""

from collections.abc import Callable

import numpy as np

from magmapper.fit.bayes.cells import Cell, Partition
from magmapper.fit.bayes.inference import FIRST_VALUES, MOST_DETAILS, Inference
from magmapper.physics.arrays import Array, spread_sample

Starter = Callable[[Partition, Cell], Inference]
"""Sets up the inference of one patch."""

_POLES_PER_DETAIL, _ROUNDS, _ROUND_COST = 2.0, 4, 8e9
"""For the cost of a patch. A round's own is what could be done in its time, in floating-point operations."""
_BETTER = 0.75
"""The share of the misses of one piece that a patch must stay below."""
_WORTH_SPLITTING = 1.5
"""Larger patches average more noise, so smaller ones must be so many times cheaper."""


def divided(
    whole: Partition, start: Starter, piece: Inference, misses: Array
) -> tuple[Partition, dict[Cell, Inference]] | None:
    """Into the patches that cost least, or None if one `piece` with these (n, c) `misses` does as well.

    That is judged by one patch, where they are greatest. Its degrees of freedom grow as its surface.
    It comes back too, if it is kept.
    """
    levels, cells = whole.levels[1:], list[Cell]()
    roughness = np.minimum(np.vecdot(misses, misses), piece.variation**2)
    for level in levels:
        within = [cell for cell in level.cells if not cells or cell.rows[0] in cells[-1].rows]
        cells.append(max(within, key=lambda cell: roughness[cell.rows].mean()))
    rows = [level.patch(cell) for level, cell in zip(levels, cells, strict=True)]
    values = np.array([len(own) for own in rows]) * whole.channels
    sides = np.array([np.ptp(whole.positions_mm[own], axis=0) + whole.least_margin_mm / 4 for own in rows])
    areas = np.vecdot(sides, np.roll(sides, 1, axis=1))
    pilots: dict[int, Inference] = {}
    for tried in range(min(int(np.sum(values > FIRST_VALUES / 2)), len(levels) - 1), len(levels)):
        pilots[tried] = pilot = start(levels[tried], cells[tried]).follow()
        if pilot.details <= MOST_DETAILS:
            break
    own = rows[tried][spread_sample(len(rows[tried]), len(pilot.problem.readings))]
    is_better = np.abs(pilot.seen.misses).mean() < _BETTER * np.abs(misses[own]).mean()
    if (piece.details < MOST_DETAILS or not piece.has_more) and not is_better:
        return None
    poles = _POLES_PER_DETAIL * pilot.details * areas / areas[tried]
    of_round = _ROUND_COST + poles**2 * (2 * np.minimum(values, FIRST_VALUES) + 4 * poles)
    costs = [len(level.cells) for level in levels] * (_ROUNDS * of_round + 2 * values * poles**2)
    best = int(np.argmax(costs < _WORTH_SPLITTING * costs.min()))
    return levels[best], {cells[best]: pilots[best]} if best in pilots else {}
