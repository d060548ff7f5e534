"""The placement with the least peak-to-peak variation, from searches for the least mean square.

A placement is judged by max(e + 2σ) − min(e − 2σ), where e is the field that it leaves at each point, and σ
the error there from the map and from the pieces' scatter. Weights on the points, raised where that bound is
reached, turn least squares towards least peaks (Lawson's method).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from magmapper.analysis.slot_search import Choices, Limit, beam_search, polished
from magmapper.physics.arrays import Array, Indices

_MARGIN = 2.0
_SPREADS = 0.2 * 0.5 ** np.arange(6)
"""In units of a typical piece's rms field. They are tried in turn, for as long as the result improves."""
_NARROW, _WIDE, _JUDGED = 100, 3000, 300
"""The beam's width in trials and at the end, and how many of its placements are judged point by point."""
_REWEIGHTINGS = 5
_ASTRAY = 1.3
"""Times the best span. At too small a spread, the last slots cannot make up for the first."""
_NEARLY_AS_GOOD = 1.1
"""A second round gives up this much for fewer changes."""


class Trays(NamedTuple):
    """At n points, in µT. Option 0 leaves a slot as it is."""

    field: Array
    """(n,)."""
    variance: Array
    """(n,): of the map."""
    changes: Array
    """(slots, options, n): what each option adds to the field."""
    variances: Array
    """(slots, options, n): and to its variance."""
    is_barred: Array
    limits: Sequence[Limit]
    bend: Callable[[Indices], Array]
    """(n,): what a placement adds to |B| beyond first order."""


class _Trial(NamedTuple):
    span: float
    placement: Indices
    left: Array
    """(n,): the departure from the middle of the span, with its margin."""
    spread: float
    weights: Array


def best_placement(trays: Trays, *, fewest_changes: bool) -> Indices:
    """(slots,): the option of each."""
    search = _Search(trays)
    even = np.full(len(trays.field), 1 / len(trays.field))
    best = search.trial(search.typical * _SPREADS[0], even)
    for share in _SPREADS[1:]:
        if (trial := search.trial(search.typical * share, even)).span < best.span:
            best = trial
        elif trial.span > _ASTRAY * best.span or trial.spread < best.spread / 2:
            break
    last, spread = best, best.spread
    for _ in range(_REWEIGHTINGS):
        search.bend = trays.bend(best.placement)
        weights = last.weights * (last.left + last.left.mean())
        if (trial := search.trial(spread, weights / weights.sum())).span > _ASTRAY * best.span:
            spread *= 1.5
        else:
            last, best = trial, min(best, trial, key=_span)
    best = min(best, search.trial(spread, best.weights, _WIDE), key=_span)
    if trays.is_barred[:, 0].any():
        return best.placement
    enough = best.span * (_NEARLY_AS_GOOD if fewest_changes else 1)
    if search.judged(untouched := np.zeros_like(best.placement)[None])[0] <= enough and all(
        one.counts[:, 0].sum() <= one.most for one in trays.limits
    ):
        return untouched[0]
    too_few = 0
    while fewest_changes and (count := np.count_nonzero(best.placement)) > 1.1 * too_few + 1:
        most = max(round(np.sqrt(too_few * count)), too_few + 1)
        if (trial := search.trial(spread, best.weights, most_changes=most)).span <= enough:
            best = trial
        else:
            too_few = most
    return best.placement


def _span(trial: _Trial) -> float:
    return trial.span


class _Search:
    """In the coordinates of those fields that the pieces can make."""

    def __init__(self, trays: Trays) -> None:
        self._trays, self.bend = trays, np.zeros_like(trays.field)
        changes = trays.changes - trays.changes.mean(axis=2, keepdims=True)
        self.typical = float(np.sqrt(np.mean(changes**2, axis=2).max(axis=1).mean()))
        flat = changes.reshape(-1, changes.shape[2])
        squares, shapes = np.linalg.eigh(flat.T @ flat)
        self._sizes, self._shapes = np.sqrt(squares[::-1].clip(0) / len(squares)), shapes[:, ::-1]
        rank = self._rank(self.typical * _SPREADS[-1])
        self._amounts = changes @ self._shapes[:, :rank]

    def _rank(self, spread: float) -> int:
        return max(int(np.sum(self._sizes > spread)), 1)

    def trial(
        self, spread: float, weights: Array, width: int = _NARROW, most_changes: int | None = None
    ) -> _Trial:
        trays, rank, roots = self._trays, self._rank(spread), np.sqrt(weights)
        # The first column takes up the mean, which is free.
        basis, mix = np.linalg.qr(roots[:, None] * np.c_[np.ones(len(roots)), self._shapes[:, :rank]])
        is_change = np.broadcast_to(np.arange(trays.is_barred.shape[1]) > 0, trays.is_barred.shape)
        choices = Choices(
            (roots * (trays.field + self.bend)) @ basis[:, 1:],
            self._amounts[..., :rank] @ mix[1:, 1:].T,
            np.where(trays.is_barred, np.inf, trays.variances @ weights),
            [*trays.limits, *([Limit(is_change, most_changes)] if most_changes else [])],
        )
        placements = beam_search(choices, spread, width)[:_JUDGED]
        placements = np.r_[placements, polished(choices, placements[0])[None]]
        best = placements[self.judged(placements, self.bend)[1]]
        span, _, left = self.judged(best[None], trays.bend(best))
        return _Trial(span, best, left, spread, weights)

    def judged(self, placements: Indices, bend: Array | float = 0.0) -> tuple[float, int, Array]:
        """The least span, the placement that has it, and what that leaves."""
        from scipy.sparse import csr_array

        trays, (slots, options) = self._trays, self._trays.is_barred.shape
        rows, changed = np.nonzero(placements)
        columns = changed * options + placements[rows, changed]
        chosen = csr_array((np.ones(len(rows)), (rows, columns)), (len(placements), slots * options))
        fields = trays.field + bend + chosen @ trays.changes.reshape(slots * options, -1)
        margins = _MARGIN * np.sqrt(trays.variance + chosen @ trays.variances.reshape(slots * options, -1))
        high, low = (fields + margins).max(axis=1), (fields - margins).min(axis=1)
        best = int(np.argmin(high - low))
        return high[best] - low[best], best, np.abs(fields[best] - (high + low)[best] / 2) + margins[best]
