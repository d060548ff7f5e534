"""What an inference has found, whether in one piece or in patches."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import comb, log
from typing import TypeVar

import numpy as np

from magmapper.fit.bayes.flaw_sizes import Belief
from magmapper.fit.bayes.linearisation import VALUES_TO_VERIFY, Comparison, Estimate, Problem
from magmapper.fit.bayes.noise import Noise
from magmapper.fit.flaws.flaw import CERTAIN, EXPECTED, Flaw
from magmapper.physics.arrays import Array

QUIET = 0.005
"""A noise above this share of the field's variation may be detail that the model has missed."""
SHOWN = 8.0
"""The log odds from which a flaw is reported. It is cautious, since no field's prior is quite right."""
SLACK = 0.15
"""Log evidence per degree of freedom, about as much as another mesh gains or loses. A false flaw can gain
that much by taking up what the poles miss."""
_Fit = TypeVar("_Fit", bound="Solution")


class Solution(ABC):
    """Attributes:
    problem: The readings, the bases, and the flaws that have columns.
    weights: Of the `estimate`.
    seen: How the readings compare with that.
    variation: Of the readings, in µT.
    """

    problem: Problem
    weights: Array
    estimate: Estimate
    seen: Comparison
    noise: Noise
    beliefs: dict[Flaw, Belief]
    variation: float
    log_evidence: float

    @property
    @abstractmethod
    def is_saturated(self) -> bool:
        """Whether the poles are at their limit, and the readings could fix more."""

    @property
    def tuning_cost(self) -> float:
        """What the log evidence loses when the hyperparameters are integrated out, and not maximised."""
        return 0.0

    @property
    def shown(self) -> list[Flaw]:
        """The flaws that are fitted, and sure enough to report."""
        return [flaw for flaw in self.estimate.flaws if self.beliefs[flaw].log_odds > self._shown_from(flaw)]

    def _shown_from(self, flaw: Flaw) -> float:
        return SHOWN

    def _is_unchecked(self, flaw: Flaw) -> bool:
        """Whether only the field's prior speaks for it: one component has no others to disagree with."""
        return len(self.problem.channels) == 1 and flaw.log_odds < CERTAIN

    def first_beliefs(self) -> dict[Flaw, Belief]:
        """A flaw that is as likely as not starts in the fit, unless it could keep part of the field."""
        return {
            flaw: Belief.beforehand(flaw, flaw.log_odds >= EXPECTED and not self._is_unchecked(flaw))
            for flaw in self.problem.flaw_model.flaws
        }

    def merit(self) -> float:
        """The log evidence is that of the linear model, with its outliers given.

        So what the estimate truly misses counts as noise, and the choice of the outliers has its price.
        """
        unsettled = np.log1p(self.nonlinear_uT**2 / self.noise.variance) * self.problem.is_measured.sum() / 2
        choices = comb(len(self.problem.readings), int(self.noise.is_outlier.sum()))
        return float(self.log_evidence - self.tuning_cost - unsettled - log(choices))

    @property
    def present(self) -> list[Flaw]:
        """The flaws that are fitted."""
        return [flaw for flaw, belief in self.beliefs.items() if belief.widths.any()]

    @property
    def open(self) -> list[Flaw]:
        """Those that are in the error bars."""
        return [flaw for flaw, belief in self.beliefs.items() if belief.upper_widths.any()]

    def flaw_widths(self, *, upper: bool = False) -> Array:
        """Of the priors of the flaws that have columns: those for the fit, or for the error bars."""
        return self.problem.joined(
            {flaw: one.upper_widths if upper else one.widths for flaw, one in self.beliefs.items()}
        )

    @property
    def is_quiet(self) -> bool:
        """Whether the noise is small against the field, or about as stated."""
        return self.noise.variance < max((QUIET * self.variation) ** 2, 4 * self.noise.stated_variance)

    @property
    def nonlinear_uT(self) -> float:
        """The rms by which the estimate misses what the linear model promised."""
        some = self.problem.sample(VALUES_TO_VERIFY)
        actual = self.problem.select(some).compare(self.estimate, self.seen.slopes[some]).residuals
        return float(np.sqrt(np.mean((actual - self.seen.residuals[some]) ** 2 / self.noise.factors[some])))


def best_of(fits: Sequence[_Fit]) -> _Fit:
    """The merit costs an evaluation of the field, so a lone fit is spared it."""
    return max(fits, key=Solution.merit) if len(fits) > 1 else fits[0]
