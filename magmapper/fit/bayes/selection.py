"""Which flaws the evidence supports."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from magmapper.fit.bayes.evidence import Posterior
from magmapper.fit.bayes.flaws import PROBE_FLAWS, FlawModel
from magmapper.physics.arrays import Array, Mask

_ALIKE = 2.0
"""Log odds in favour of a probe that has all its flaws, or none: real probes have all, simulations often
none."""


class FlawEvidence:
    """Compares sets of flaws, given a posterior in which all are free and their weights come last."""

    def __init__(self, everything: Posterior, model: FlawModel) -> None:
        self._owners = model.owners
        self._log_odds = np.array([flaw.log_odds for flaw in model.flaws])
        self._of_probe = np.array([flaw.name in PROBE_FLAWS for flaw in model.flaws], dtype=bool)
        start = len(everything.free) - len(self._owners)
        factor = everything.cholesky[start:, start:]
        self._precision = factor @ factor.T
        self._pull = factor @ (factor.T @ everything.standardised[start:])

    def log_prior(self, present: Mask) -> float:
        alike = len(set(present[self._of_probe])) == 1
        return float(np.minimum(self._log_odds * (2 * present - 1), 0).sum() + _ALIKE * alike)

    def score(self, present: Mask) -> float:
        """The log posterior odds of just these flaws, up to a constant."""
        kept = present[self._owners]
        if not kept.any():
            return self.log_prior(present)
        precision = self._precision[np.ix_(kept, kept)]
        factor = cholesky(precision + np.diag(1e-13 * precision.diagonal()), lower=True, check_finite=False)
        explained = solve_triangular(factor, self._pull[kept], lower=True, check_finite=False)
        return float(explained @ explained / 2 - np.log(factor.diagonal()).sum() + self.log_prior(present))

    def best(self, start: Mask) -> Mask:
        """Climb from `start` by adding or dropping one flaw, or all those of the probe."""
        present, score = start, self.score(start)
        while True:
            moves = [*(present ^ np.eye(len(present), dtype=bool)), present | self._of_probe]
            moves.append(present & ~self._of_probe)
            scores = [self.score(move) for move in moves]
            if max(scores) <= score:
                return present
            present, score = moves[int(np.argmax(scores))], max(scores)

    def log_odds(self, present: Mask) -> Array:
        """Of each flaw, with the others as in `present`."""
        singles = np.eye(len(present), dtype=bool)
        return np.array([self.score(present | one) - self.score(present & ~one) for one in singles])
