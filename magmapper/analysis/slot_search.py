"""One option for each slot, so that the sum of their fields cancels a given one.

With b the field's departure from its mean at some points, fⱼₒ the same for option o of slot j, and cⱼₒ the
variance that choosing it adds, the expected square of what is left is

    E = |b + Σ fⱼₒ|² + Σ cⱼₒ

One piece is far larger than what should be left, so rounding a continuous answer fails, and every choice
must be made up for by the later ones. Choices are given the weight exp(−E / 2s²), for a small s.

1. Mean field. Each slot has the probabilities pⱼₒ ∝ exp(−y · fⱼₒ − cⱼₒ / 2s²), where s² y is the mean of
   what is left. That y minimises the convex s² |y|² / 2 − y · b + Σⱼ log Σₒ exp(…), by Newton's method.
   A limit on a count is one more entry of y, its price, which cannot be negative.
2. With δ the sum of the chosen fields less their means, E / 2s² = −Σ log pⱼₒ + |δ|² / 2s² + a constant. The
   slots that are still open are taken as Gaussian, with the covariances Cⱼ, which makes the last term
   δᵀ (s² I + Σ Cⱼ)⁻¹ δ / 2. A beam search decides slot after slot, and keeps the best few by that score.
   As in V-BLAST decoding, the slot whose step the later ones least need to make up for comes last.
3. Pairs of slots are exchanged, for as long as that lowers E.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from magmapper.physics.arrays import Array, Indices, Mask
from magmapper.progress import pulse

_NEWTON_STEPS, _SETTLED = 100, 1e-2
_MOST_EXCHANGES, _FIRST_STEPS = 100, 150
_RANK, _TRACE = 3, 1e-6
"""A slot's options span no more fields than a dipole has components, but for a trace from their shape."""


class Limit(NamedTuple):
    """At most `most` slots may take an option that `counts`, which is (slots, options)."""

    counts: Mask
    most: int


class Choices(NamedTuple):
    """In any orthonormal coordinates of the field."""

    start: Array
    """(r,): b."""
    fields: Array
    """(slots, options, r): f."""
    costs: Array
    """(slots, options): c, which is infinite for an option that is barred."""
    limits: Sequence[Limit] = ()

    def of_slots(self, free: Indices, placement: Indices) -> "Choices":
        """For the `free` slots alone, while the others keep their `placement`."""
        others = np.delete(np.arange(len(placement)), free)
        kept = others, placement[others]
        limits = [Limit(counts[free], most - int(counts[kept].sum())) for counts, most in self.limits]
        return Choices(
            self.start + self.fields[kept].sum(axis=0), self.fields[free], self.costs[free], limits
        )


def _mean_field(choices: Choices, spread: float) -> Array:
    """(slots, options): −log p, for s = `spread`."""
    from scipy.special import logsumexp

    rank, limits = len(choices.start), choices.limits
    features = np.dstack([choices.fields / spread, *(one.counts for one in limits)])
    pull = np.r_[choices.start / spread, [-one.most for one in limits]]
    is_price, flat = np.arange(len(pull)) >= rank, features.reshape(-1, len(pull))

    def dual(y: Array) -> tuple[float, Array]:
        logs = -(flat @ y).reshape(choices.costs.shape) - choices.costs / (2 * spread**2)
        totals = logsumexp(logs, axis=1)
        return y[:rank] @ y[:rank] / 2 - y @ pull + totals.sum(), totals[:, None] - logs

    value, surprise = dual(y := np.zeros(len(pull)))
    for _ in range(_NEWTON_STEPS):
        pulse()
        shares = np.exp(-surprise)
        means = (shares[:, None] @ features)[:, 0]
        slope = np.where(is_price, 0, y) - pull - means.sum(axis=0)
        scatter = (np.sqrt(shares)[..., None] * (features - means[:, None]))[shares > 1e-12]
        is_free = ~is_price | (y > 0) | (slope < 0)
        curvature = (scatter.T @ scatter + np.diag(np.where(is_price, 1e-3, 1)))[np.ix_(is_free, is_free)]
        step = np.zeros(len(y))
        step[is_free] = -np.linalg.solve(curvature, slope[is_free])
        if -slope @ step < _SETTLED:
            break
        for halvings in range(40):
            trial = np.maximum(y + step / 2**halvings, np.where(is_price, 0, -np.inf))
            if (found := dual(trial))[0] < value:
                y, (value, surprise) = trial, found
                break
    return surprise


def beam_search(choices: Choices, spread: float, width: int) -> tuple[Indices, Indices]:
    """(at most `width`, slots): the options of the best placements; and the slots in the order decided."""
    fields, surprise = choices.fields / spread, _mean_field(choices, spread)
    shares = np.exp(-surprise)
    fields = fields - shares[:, None] @ fields
    options, trail = fields.shape[1], []
    sums, scores = np.zeros((1, fields.shape[2]), np.float32), np.zeros(1)
    counts = np.zeros((1, len(choices.limits)), int)
    counted = np.dstack([np.zeros((*shares.shape, 0), int), *(one.counts for one in choices.limits)])
    is_forced = np.where(np.isfinite(surprise)[..., None], counted, 1).min(axis=1)
    room = np.array([one.most for one in choices.limits], int) - is_forced.sum(axis=0)
    for slot, weighted, closing in _order(fields, surprise):
        pulse()
        products = sums @ np.concatenate([weighted, closing], dtype=np.float32).T
        scores = scores + np.sum(products[:, options:] ** 2, axis=1) / 2
        trials = scores[:, None] + products[:, :options] + np.vecdot(fields[slot], weighted) / 2
        trial_counts = counts[:, None] + counted[slot] - is_forced[slot]
        trials = np.where((trial_counts <= room).all(axis=2), trials + surprise[slot], np.inf).ravel()
        kept = np.argpartition(trials, min(width, len(trials)) - 1)[:width]
        parents, chosen = np.divmod(kept := kept[np.isfinite(trials[kept])], options)
        sums, scores, counts = sums[parents], trials[kept], trial_counts[parents, chosen]
        sums += fields[slot].astype(np.float32)[chosen]
        trail.append((slot, parents, chosen))
    placements, at = np.empty((len(scores), len(fields)), int), np.argsort(scores)
    for slot, parents, chosen in reversed(trail):
        placements[:, slot], at = chosen[at], parents[at]
    return placements, np.array([slot for slot, _, _ in trail])


def polished(choices: Choices, placement: Indices) -> Indices:
    """Downhill in E, by changing two slots at a time. That helps most where a limit allows few pieces."""
    placement, slots, rng = placement.copy(), np.arange(len(placement)), np.random.default_rng(0)
    fields, options = choices.fields.astype(np.float32), choices.costs.shape[1]
    for _ in range(_MOST_EXCHANGES):
        pulse()
        steps = (fields - fields[slots, placement, None]).reshape(-1, fields.shape[2])
        left = (choices.start + fields[slots, placement].sum(axis=0)).astype(np.float32)
        costs = (choices.costs - choices.costs[slots, placement, None]).ravel()
        alone = (2 * steps @ left + np.vecdot(steps, steps) + costs).astype(np.float32)
        # A slot's own option is a step of nothing, so single changes are among the pairs.
        firsts = np.flatnonzero(np.repeat(placement > 0, options) & np.isfinite(alone))
        firsts = np.r_[rng.permutation(firsts)[:_FIRST_STEPS], alone.argmin(), placement[0]]
        both = alone[firsts, None] + alone + 2 * steps[firsts] @ steps.T
        both.reshape(len(firsts), -1, options)[np.arange(len(firsts)), firsts // options] = np.inf
        for counts, most in choices.limits:
            more = (counts.astype(int) - counts[slots, placement, None]).ravel()
            both[more[firsts, None] + more > most - counts[slots, placement].sum()] = np.inf
        first, second = np.unravel_index(both.argmin(), both.shape)
        if not both[first, second] < -_TRACE * left @ left:
            break
        for step in (firsts[first], second):
            placement[step // options] = step % options
    return placement


def _order(fields: Array, surprise: Array) -> list[tuple[int, Array, Array]]:
    """Each slot with f M and U: the inverse covariance is M once it is decided, and M − Uᵀ U before."""
    from scipy.linalg.blas import dger

    scatter = np.exp(-surprise / 2)[..., None] * fields
    sizes, mixes = np.linalg.eigh(scatter @ scatter.mT)
    rank = min(_RANK, np.sum(sizes.max(axis=0) > _TRACE * sizes.max()) or 1)
    roots = mixes[:, :, -rank:].mT @ scatter
    likeliest = np.take_along_axis(fields, np.argsort(surprise)[:, :2, None], axis=1)
    gaps, inverse = np.diff(likeliest, axis=1)[:, 0].astype(np.float32), np.eye(fields.shape[2], order="F")
    needs, steps = np.sum(gaps**2, axis=1, dtype=float), []
    for _ in fields:
        slot, closing = int(needs.argmin()), []
        weighted = fields[slot] @ inverse
        for root in roots[slot]:
            reach = inverse @ root
            closing.append(reach := reach / np.sqrt(1 + root @ reach))
            inverse = dger(-1.0, reach, reach, a=inverse, overwrite_a=True)
            needs -= (gaps @ reach.astype(np.float32)) ** 2
        steps.append((slot, weighted, np.array(closing)))
        needs[slot] = np.inf
    return steps[::-1]
