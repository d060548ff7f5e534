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
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit, logsumexp, softmax

from magmapper.fit.bayes.posterior import Posterior, cholesky
from magmapper.fit.flaws.flaw import CERTAIN, Flaw
from magmapper.physics.arrays import Array, Indices

_UPPER = 0.9
"""The quantile of a flaw's size that the error bars allow for."""
_ADMITTED = 2.0
"""The log odds from which a flaw is fitted. Where readings hardly show one, a false one does more harm."""
_KINSHIP = 4.0
"""What a flaw gains in log odds when another of its family is beyond doubt, and loses when none is."""
_LEAST_SEEN, _LENIENT = 1e-4, 30.0
"""No real error has quite the form of a flaw, and the rest can pull a flaw far along a direction that a field
hides almost wholly. So beyond its typical size, a flaw must explain this share of the χ² that it changes. The
error bars ask for so many times less."""
_MOST_ADDED, _REFUTED = 8, -5.0


@dataclass(frozen=True, eq=False)
class Belief:
    """What the readings say of one flaw.

    Attributes:
        widths: (weights,) of its prior in the fit. They are zero unless it is clearly present.
        upper_widths: The same in the error bars.
        log_odds: Of being present.
    """

    widths: Array
    upper_widths: Array
    log_odds: float

    @classmethod
    def of(
        cls, flaw: Flaw, log_factors: Array, unseen: Array, log_odds: float, slack: float = 0.0
    ) -> "Belief":
        """From the (shapes, scales) log Bayes factors, the cost of `unseen` effects, and the prior odds.

        The `slack` counts against the flaw in the fit, but not in the error bars.
        """
        sizes = flaw.prior

        def size(quantile: float, cost: Array, power: int) -> tuple[Array, float]:
            joint = log_factors - cost + np.log(sizes.chances / len(sizes.shapes))
            odds = log_odds + float(logsumexp(joint))
            below = expit(-odds) + expit(odds) * np.cumsum(softmax(joint).sum(axis=0))
            index = int(np.argmax(below >= quantile))
            widths = sizes.scales[index] * (softmax(joint[:, index]) @ sizes.shapes**power) ** (1 / power)
            return widths * (expit(odds) > 1 - quantile), odds

        # The shapes exclude each other. Their rms would let an unlikely one work beside the true one.
        (widths, odds), upper = size(0.5, unseen + slack, 1), size(_UPPER, unseen / _LENIENT, 2)[0]
        # A weight that no reading can show is as large as the others prove to be.
        least = flaw.is_tolerated * max(1, widths.max())
        return cls(widths * (odds > _ADMITTED), np.maximum(np.maximum(upper, widths), least), odds)

    @classmethod
    def beforehand(cls, flaw: Flaw, is_fitted: bool) -> "Belief":
        """At its typical size, or absent."""
        typical = np.sqrt(np.mean(flaw.prior.shapes**2, axis=0)) * is_fitted
        return cls(typical, np.maximum(typical, flaw.is_tolerated), flaw.log_odds)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """P and h, and each weight's `effect`: the χ² by which it changes the readings about their mean."""

    precision: Array
    force: Array
    effect: Array

    @classmethod
    def of(
        cls, field: Posterior, weights: Indices, uniform: Indices, slopes: Array, power: float, misfit: float
    ) -> "Likelihood":
        """From the field's posterior at fixed flaws, and the slopes of ½ log det K for each unit of its
        `power` |m|².

        It is tempered by the `misfit` per value that is left, lest a flaw take what the field has yet to
        claim.
        """
        precision = field.marginal(weights) + power * np.outer(slopes, slopes)
        force = field.pulls[weights] - power * slopes + precision @ field.mean[weights]
        gram = field.system.gram
        across = gram[np.ix_(uniform, weights)]
        of_mean = np.vecdot(across.T, (np.linalg.pinv(gram[np.ix_(uniform, uniform)], 1e-6) @ across).T)
        effect = np.maximum(gram[weights, weights] - of_mean, 0) / field.noise
        return cls(precision, force, effect).power(1 / misfit)

    @classmethod
    def product(cls, factors: Sequence["Likelihood"]) -> "Likelihood":
        return cls(
            *(
                np.sum(each, axis=0)
                for each in zip(*((one.precision, one.force, one.effect) for one in factors), strict=True)
            )
        )

    def power(self, exponent: float) -> "Likelihood":
        return Likelihood(exponent * self.precision, exponent * self.force, exponent * self.effect)

    def solved(self, widths: Array) -> tuple[Array, Array]:
        """The mean under Gaussian priors of these `widths`, and a triangular root of the covariance."""
        root = self.root(np.arange(len(widths)), widths)
        return root.T @ (root @ self.force), root.T

    def root(self, others: Indices, widths: Array) -> Array:
        """R, where Rᵀ R is the covariance of the weights `others` under Gaussian priors of these `widths`."""
        if not len(others):
            return np.empty((0, 0))
        factor = cholesky(widths[:, None] * self.precision[np.ix_(others, others)] * widths)
        return lapack.dtrtri(factor, lower=1)[0] * widths

    def given(self, own: Indices, others: Indices, root: Array) -> "Likelihood":
        """Of the weights `own`, with the `others` of this `root` integrated out, and the rest at zero."""
        left = root @ self.precision[np.ix_(others, own)]
        return Likelihood(
            self.precision[np.ix_(own, own)] - left.T @ left,
            self.force[own] - left.T @ (root @ self.force[others]),
            self.effect[own],
        )

    def log_factors(self, flaw: Flaw) -> Array:
        """(shapes, scales), where these are the flaw's weights."""
        shapes, squares = flaw.prior.shapes, flaw.prior.scales[:, None] ** 2
        values, vectors = np.linalg.eigh(shapes[:, :, None] * self.precision * shapes[:, None])
        along = (shapes * self.force)[:, None] @ vectors
        grown = 1 + squares * np.maximum(values, 0)[:, None]
        return np.sum(squares * along**2 / grown - np.log(grown), axis=2) / 2

    def unseen(self, flaw: Flaw) -> Array:
        """(shapes, scales): the log Bayes factor that each size must bring for the effect that it has."""
        excess = np.maximum(flaw.prior.scales**2 - 1, 0)
        return _LEAST_SEEN * np.outer(flaw.prior.shapes**2 @ self.effect, excess) / 2


class Weighing:
    """Which flaws are present, and how large each is.

    A false flaw can make a field look likelier, as by making it smoother or more symmetric. So flaws are
    judged with a `freer` field, where only what no field could explain counts. The `plain` field may only
    speak against a flaw of a stated size. A flaw must also gain more than its `slack`: the log evidence
    that a better field might gain.
    """

    def __init__(
        self,
        flaws: Sequence[Flaw],
        plain: Callable[[], Likelihood],
        freer: Likelihood,
        slack: Callable[[Flaw], float] = lambda _: 0.0,
    ) -> None:
        self._plain, self._freer, self._slack = plain, freer, slack
        ends = np.cumsum([len(flaw.modes) for flaw in flaws])
        self._columns = {
            flaw: np.arange(end - len(flaw.modes), end) for flaw, end in zip(flaws, ends, strict=True)
        }

    def beliefs(self, before: Mapping[Flaw, Belief]) -> dict[Flaw, Belief]:
        """Several flaws can stand in for one, so the search starts afresh as well as from those `before`."""
        kept = {flaw: before[flaw] for flaw in self._columns if before[flaw].widths.any()}
        certain = {flaw: belief for flaw, belief in kept.items() if flaw.log_odds >= CERTAIN}
        found = [self._search(certain), *([self._search(kept)] if len(kept) > len(certain) else [])]
        return dict(before) | max(found, key=self._log_odds)

    def suspect(self, beliefs: Mapping[Flaw, Belief], flaws: Sequence[Flaw]) -> dict[Flaw, Belief]:
        """The absent one of `flaws` that the plain field speaks for most, if any.

        A field that has taken up a flaw has widened its prior to do so, and a freer one hides it wholly.
        """
        present = {flaw: beliefs[flaw] for flaw in self._columns if beliefs[flaw].widths.any()}
        if not (absent := [flaw for flaw in flaws if flaw not in present]):
            return {}
        plain = Weighing(list(self._columns), self._plain, self._plain())._given(present, absent)
        best = max(plain, key=lambda flaw: plain[flaw].log_odds)
        return {best: plain[best]} if plain[best].widths.any() else {}

    def _search(self, start: Mapping[Flaw, Belief]) -> dict[Flaw, Belief]:
        """Each present flaw is revised given the rest, and then the best of the absent ones comes in."""
        present = dict(start)
        for _ in range(_MOST_ADDED):
            for flaw in sorted(present, key=lambda one: one.log_odds):
                del present[flaw]
                if (belief := self._given(present, [flaw])[flaw]).widths.any():
                    present[flaw] = belief
            absent = self._given(present, [flaw for flaw in self._columns if flaw not in present])
            best = max(absent, key=lambda flaw: absent[flaw].log_odds, default=None)
            if best is None or not absent[best].widths.any():
                return absent | present
            present[best] = absent.pop(best)
        return {flaw: replace(one, widths=0 * one.widths) for flaw, one in absent.items()} | present

    def _log_odds(self, beliefs: Mapping[Flaw, Belief]) -> float:
        """Of all the present flaws together, against none: each given the surer ones.

        Those keep the sizes at which their own odds were counted, so that no misfit counts twice. Kinship
        makes a flaw nearly certain beforehand, which is no reason to prefer its family to a rival.
        """
        total, surer = 0.0, dict[Flaw, Belief]()
        for flaw in sorted(beliefs, key=lambda one: -beliefs[one].log_odds):
            if beliefs[flaw].widths.any():
                belief = self._given(surer, [flaw])[flaw]
                total += belief.log_odds - _KINSHIP * _has_kin(flaw, surer)
                surer[flaw] = belief
        return total

    def _given(self, present: Mapping[Flaw, Belief], flaws: Sequence[Flaw]) -> dict[Flaw, Belief]:
        """What is believed of each of `flaws`, if it were the only one beside those `present`."""
        others = np.concatenate([np.empty(0, int), *(self._columns[one] for one in present)])
        root = cache(
            lambda of: of.root(others, np.concatenate([[], *(one.widths for one in present.values())]))
        )

        def belief(flaw: Flaw) -> Belief:
            def given(of: Likelihood) -> Likelihood:
                return of.given(self._columns[flaw], others, root(of))

            factors = (freer := given(self._freer)).log_factors(flaw)
            if flaw.is_tolerated and abs(flaw.log_odds) < CERTAIN and factors.max() > _REFUTED:
                factors += np.minimum(given(self._plain()).log_factors(flaw)[:, :1] - factors[:, :1], 0)
            kinship = _KINSHIP * (2 * _has_kin(flaw, present) - 1) if flaw.family else 0
            return Belief.of(flaw, factors, freer.unseen(flaw), flaw.log_odds + kinship, self._slack(flaw))

        return {flaw: belief(flaw) for flaw in flaws}


def _has_kin(flaw: Flaw, present: Mapping[Flaw, Belief]) -> bool:
    """Whether another flaw of its family is beyond doubt."""
    return bool(flaw.family) and any(
        one.family == flaw.family and belief.log_odds > 2 * _KINSHIP for one, belief in present.items()
    )
