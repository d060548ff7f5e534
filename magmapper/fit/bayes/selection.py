"""Which flaws the evidence supports, at fixed hyperparameters.

With the field integrated out, let the standardised flaw weights have the precision P and the mean P⁻¹b when
all are free. Then a model with only the set S of them has the log marginal likelihood

    b_Sᵀ P_SS⁻¹ b_S / 2 − log det P_SS / 2

above that of a model with none, so every set can be compared without another fit.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from magmapper.fit.bayes.posterior import Posterior
from magmapper.fit.flaws.catalogue import FlawModel
from magmapper.physics.arrays import Array, Mask

_ALIKE = 2.0
"""Log odds in favour of a family of flaws that is present as a whole or not at all: real probes have all
their flaws, and simulations often none."""
_JITTER = 1e-13


class FlawEvidence:
    """Compares sets of flaws, given a posterior in which all are free and their weights come last."""

    def __init__(self, everything: Posterior, model: FlawModel) -> None:
        self._owners = model.owners
        self._log_odds = np.array([flaw.log_odds for flaw in model.flaws])
        names = dict.fromkeys(flaw.family for flaw in model.flaws if flaw.family)
        self.families = [np.array([flaw.family == name for flaw in model.flaws]) for name in names]
        self._precision, self._pull = everything.of_last(len(self._owners))
        self._scores: dict[bytes, float] = {}

    def log_prior(self, present: Mask) -> float:
        alike = sum(len(set(present[family])) == 1 for family in self.families)
        return float(np.minimum(self._log_odds * (2 * present - 1), 0).sum() + _ALIKE * alike)

    def score(self, present: Mask) -> float:
        """The log posterior odds of just these flaws, up to a constant."""
        if (key := present.tobytes()) not in self._scores:
            self._scores[key] = self._gain(present[self._owners]) + self.log_prior(present)
        return self._scores[key]

    def gain_by(self, weights: Mask, present: Mask) -> float:
        """What some of the `present` flaws' weights add to the log marginal likelihood."""
        return self._gain(present[self._owners]) - self._gain(present[self._owners] & ~weights)

    def _gain(self, kept: Mask) -> float:
        if not kept.any():
            return 0.0
        precision = self._precision[np.ix_(kept, kept)]
        factor = cholesky(precision + np.diag(_JITTER * precision.diagonal()), lower=True, check_finite=False)
        explained = solve_triangular(factor, self._pull[kept], lower=True, check_finite=False)
        return float(explained @ explained / 2 - np.log(factor.diagonal()).sum())

    def best(self, start: Mask, allowed: Mask) -> Mask:
        """Climb from `start` by adding or dropping one of the `allowed` flaws, or a whole family."""
        present, score = start, self.score(start)
        while True:
            moves = [*(present ^ np.eye(len(present), dtype=bool))]
            moves += [move for family in self.families for move in (present | family, present & ~family)]
            moves = [move & allowed for move in moves]
            scores = [self.score(move) for move in moves]
            if max(scores, default=score) <= score:
                return present
            present, score = moves[int(np.argmax(scores))], max(scores)

    def log_odds(self, present: Mask) -> Array:
        """Of each flaw, with the others as in `present`."""
        singles = np.eye(len(present), dtype=bool)
        return np.array([self.score(present | one) - self.score(present & ~one) for one in singles])
