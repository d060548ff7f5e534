"""The placement with the least peak-to-peak variation, from searches for the least mean square.

A placement is judged by max(e + 2σ) − min(e − 2σ), where e is the field that it leaves at each point, and σ
the error there from the map and from the pieces' scatter. Weights on the points, raised where that bound is
reached, turn least squares towards least peaks (Lawson's method). Round by round, the slots that are
hardest to make up for are settled, and the rest are chosen again.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from magmapper.analysis.slot_search import Choices, Limit, beam_search, polished
from magmapper.physics.arrays import Array, Indices

_MARGIN = 2.0
_SPREADS = 0.2 * 0.5 ** np.arange(6)
"""In units of a typical piece's rms field. They are tried in turn, for as long as the result improves."""
_WIDTH = 100
"""Of the beam. More rounds gain more than a wider beam does."""
_OPEN_SHARES = np.repeat([1.0, 0.8, 0.65, 0.5, 0.35], 5)
"""Of the slots, in each round. The others keep the best placement so far."""
_PEAK_POWER, _REWEIGHTING = 6, 0.07
"""Each round adds this share to the weights, in proportion to this power of what is left."""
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
    order: Indices
    """The slots, as the search decided them."""
    peaks: Array
    """(n,): where the beam's placements come near to the ends of their spans."""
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
    for share in _OPEN_SHARES:
        search.bend = trays.bend(best.placement)
        weights = last.weights * (1 + _REWEIGHTING * last.peaks / (last.weights @ last.peaks))
        last = search.trial(spread, weights / weights.sum(), start=best, open_share=share)
        best = min(best, last, key=lambda trial: trial.span)
    if trays.is_barred[:, 0].any():
        return best.placement
    enough = best.span * (_NEARLY_AS_GOOD if fewest_changes else 1)
    if search.judged(untouched := np.zeros_like(best.placement)[None])[0][0] <= enough and all(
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
        self,
        spread: float,
        weights: Array,
        most_changes: int | None = None,
        start: _Trial | None = None,
        open_share: float = 1.0,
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
        if start is None or open_share == 1:
            placements, order = beam_search(choices, spread, _WIDTH)
            placements = np.r_[placements, polished(choices, placements[0])[None]]
        else:
            order = start.order
            free = order[int((1 - open_share) * len(order)) :]
            found = beam_search(choices.of_slots(free, start.placement), spread, 2 * _WIDTH)[0]
            placements = np.tile(start.placement, (len(found), 1))
            placements[:, free] = found
        spans, lefts = self.judged(placements, self.bend)
        best, peaks = placements[spans.argmin()], np.mean(lefts**_PEAK_POWER, axis=0)
        return _Trial(self.judged(best[None], trays.bend(best))[0][0], best, order, peaks, spread, weights)

    def judged(self, placements: Indices, bend: Array | float = 0.0) -> tuple[Array, Array]:
        """Each one's span, and what it leaves at each point with its margin, in half spans."""
        from scipy.sparse import csr_array

        trays, (slots, options) = self._trays, self._trays.is_barred.shape
        rows, changed = np.nonzero(placements)
        columns = changed * options + placements[rows, changed]
        chosen = csr_array((np.ones(len(rows)), (rows, columns)), (len(placements), slots * options))
        fields = trays.field + bend + chosen @ trays.changes.reshape(slots * options, -1)
        margins = _MARGIN * np.sqrt(trays.variance + chosen @ trays.variances.reshape(slots * options, -1))
        high, low = (fields + margins).max(axis=1), (fields - margins).min(axis=1)
        spans = high - low
        return spans, (np.abs(2 * fields - (high + low)[:, None]) + 2 * margins) / spans[:, None].clip(1e-30)
