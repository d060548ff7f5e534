"""The posterior of each flaw's size.

With the field integrated out, the flaws' weights x have the log likelihood hᵀx − xᵀ P x / 2. A flaw is
absent, or Gaussian with one of the widths of its `Sizes`. With the other flaws integrated out too, and λ, q
the eigenvalues of its own P and its own h along those directions, in units of one shape, the scale s has the
log Bayes factor

    Σ (s² q² / (1 + s² λ) − log(1 + s² λ)) / 2.

The fit takes the median size, and the error bars an upper one. So what the readings cannot show stays in
those.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp, softmax

from magmapper.fit.bayes.posterior import Posterior
from magmapper.fit.flaws.flaw import CERTAIN, Flaw
from magmapper.physics.arrays import Array, Indices

_UPPER = 0.9
"""The quantile of a flaw's size that the error bars allow for."""
_KINSHIP = 4.0
"""What a flaw gains in log odds when another of its family is beyond doubt, and loses when none is."""
_SWEEPS, _REFUTED = 3, -5.0


@dataclass(frozen=True, eq=False)
class Belief:
    """What the readings say of one flaw.

    Attributes:
        widths: (weights,) of its prior in the fit. They are zero if it is more likely absent.
        upper_widths: The same in the error bars.
        log_odds: Of being present.
    """

    widths: Array
    upper_widths: Array
    log_odds: float

    @classmethod
    def of(cls, flaw: Flaw, log_factors: Array, log_odds: float) -> "Belief":
        """From the (shapes, scales) log Bayes factors, and the prior odds."""
        sizes = flaw.prior
        joint = log_factors + np.log(sizes.chances / len(sizes.shapes))
        log_odds += float(logsumexp(joint))
        chances = softmax(joint)
        below = expit(-log_odds) + expit(log_odds) * np.cumsum(chances.sum(axis=0))

        def widths(quantile: float) -> Array:
            index = int(np.argmax(below >= quantile))
            return sizes.scales[index] * np.sqrt(softmax(joint[:, index]) @ sizes.shapes**2)

        absent, upper = np.zeros(len(flaw.modes)), widths(_UPPER) * (expit(log_odds) > 1 - _UPPER)
        return cls(widths(0.5) if log_odds > 0 else absent, np.maximum(upper, flaw.is_tolerated), log_odds)

    @classmethod
    def beforehand(cls, flaw: Flaw, is_tried: bool = False) -> "Belief":
        """A flaw that is as likely as not starts in the fit, at its typical size."""
        typical = np.sqrt(np.mean(flaw.prior.shapes**2, axis=0)) * (is_tried or flaw.log_odds >= 0)
        return cls(typical, np.maximum(typical, flaw.is_tolerated), flaw.log_odds)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """P and h."""

    precision: Array
    force: Array

    @classmethod
    def of(
        cls, field: Posterior, weights: Indices, slopes: Array, power: float, misfit: float
    ) -> "Likelihood":
        """From the field's posterior at fixed flaws, and the slopes of ½ log det K for each unit of its
        `power` |m|².

        It is tempered by the `misfit` per value that is left, lest a flaw take what the field has yet to
        claim.
        """
        precision = field.marginal(weights) + power * np.outer(slopes, slopes)
        force = field.pulls[weights] - power * slopes + precision @ field.mean[weights]
        return cls(precision / misfit, force / misfit)

    def given(self, others: Indices, widths: Array) -> "Likelihood":
        """With the weights `others` integrated out, under Gaussian priors of these `widths`."""
        across = self.precision[others] * widths[:, None]
        own = across[:, others] * widths
        values, vectors = np.linalg.eigh(own)
        root = vectors.T / np.sqrt(1 + np.maximum(values, 0))[:, None]
        left = root @ across
        return Likelihood(
            self.precision - left.T @ left, self.force - left.T @ (root @ (widths * self.force[others]))
        )

    def select(self, weights: Indices) -> "Likelihood":
        """With all the other weights at zero."""
        return Likelihood(self.precision[np.ix_(weights, weights)], self.force[weights])

    def log_factors(self, flaw: Flaw) -> Array:
        """(shapes, scales), where these are the flaw's weights."""
        shapes, squares = flaw.prior.shapes, flaw.prior.scales[:, None] ** 2
        values, vectors = np.linalg.eigh(shapes[:, :, None] * self.precision * shapes[:, None])
        along = (shapes * self.force)[:, None] @ vectors
        grown = 1 + squares * np.maximum(values, 0)[:, None]
        return np.sum(squares * along**2 / grown - np.log(grown), axis=2) / 2


def believed(
    flaws: Sequence[Flaw], beliefs: Mapping[Flaw, Belief], plain: Callable[[], Likelihood], freer: Likelihood
) -> dict[Flaw, Belief]:
    """Revise each flaw in turn, given the rest.

    A false flaw can make a field look likelier, as by making it smoother or more symmetric. So flaws are
    judged with a `freer` field, where only what no field could explain counts. The `plain` field may only
    speak against a flaw of a stated size.
    """
    beliefs, ends = dict(beliefs), np.cumsum([len(flaw.modes) for flaw in flaws])
    columns = {flaw: np.arange(end - len(flaw.modes), end) for flaw, end in zip(flaws, ends, strict=True)}

    def revised(flaw: Flaw) -> Belief:
        others = [one for one in flaws if one is not flaw and beliefs[one].widths.any()]
        rest = np.concatenate([columns[one] for one in [flaw, *others]])
        own, widths = (
            np.arange(len(flaw.modes)),
            np.concatenate([[], *(beliefs[one].widths for one in others)]),
        )
        has_kin = any(one.family == flaw.family and beliefs[one].log_odds > 2 * _KINSHIP for one in others)
        log_odds = flaw.log_odds + (_KINSHIP * (2 * has_kin - 1) if flaw.family else 0)

        def log_factors(likelihood: Likelihood) -> Array:
            return (
                likelihood.select(rest)
                .given(np.arange(len(own), len(rest)), widths)
                .select(own)
                .log_factors(flaw)
            )

        factors = log_factors(freer)
        if flaw.is_tolerated and abs(flaw.log_odds) < CERTAIN and factors.max() > _REFUTED:
            factors += np.minimum(log_factors(plain())[:, :1] - factors[:, :1], 0)
        return Belief.of(flaw, factors, log_odds)

    # Flaws can stand in for each other, so only the best of those that are absent comes in at a time.
    for _ in range(_SWEEPS):
        for flaw in sorted((one for one in flaws if beliefs[one].widths.any()), key=lambda one: one.log_odds):
            beliefs[flaw] = revised(flaw)
        absent = {flaw: revised(flaw) for flaw in flaws if not beliefs[flaw].widths.any()}
        best = max(absent, key=lambda flaw: absent[flaw].log_odds, default=None)
        beliefs |= {flaw: belief for flaw, belief in absent.items() if flaw is best or belief.log_odds <= 0}
        if best is None or absent[best].log_odds <= 0:
            break
    return beliefs
