"""The error modes of a fit: columns F for which F Fᵀ is the covariance of the weights about the estimate.

The fit takes the likeliest hyperparameters and the median size of each flaw, but neither is known. So the
modes come from a wider model, with each flaw at its upper size and each uncertain variance at its mean. The
distance between the two models' means counts as an error, and so does the change of the mean with the
hyperparameters.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from magmapper.fit.bayes.inference import Inference
from magmapper.fit.bayes.posterior import WeightPosterior
from magmapper.fit.bayes.unseen import unseen_fields
from magmapper.physics.arrays import Array, mixing
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.fields.misalignment import TYPICAL_TURN

SAMPLING = "noise and sampling"
_MOST_FIELD_MODES, _MOST_TUNING_MODES = 384, 96
"""More are mixed at random into this many. That keeps the covariance on average, and any error bar to 4 %."""
_LARGEST_DOUBT = 4.0
"""Of a log variance. Beyond it, the Gaussian tail of Laplace's method is not to be believed."""


@dataclass(frozen=True, eq=False)
class ErrorModes:
    """Attributes:
    modes: (weights, m).
    causes: (m,) the line of the error budget that each belongs to.
    field_only: How many of the first leave the instrument alone.
    """

    modes: Array
    causes: np.ndarray
    field_only: int


def error_modes(fit: Inference, widening: float, *, exact: bool = False) -> ErrorModes:
    """`widening` multiplies the errors from noise and sampling. Only `exact` modes span all the weights."""
    problem, point = fit.problem, fit.point
    curvatures, directions = np.linalg.eigh(point.curvatures()[0])
    of_tuning = directions / np.sqrt(np.maximum(curvatures, 1))  # the prior's alone is 1
    changes = np.pad(point.prior.loadings @ of_tuning[:-1], [(0, problem.size - problem.field_size), (0, 0)])
    # A variance whose logarithm has the variance s² has a mean of exp(s² / 2) times its likeliest value.
    means = np.exp(np.minimum(np.sum(np.r_[changes, of_tuning[-1:]] ** 2, axis=1), _LARGEST_DOUBT) / 2)
    means[: problem.field_size] *= widening**2
    means[-1] *= widening**2 * fit.redundancy
    of_flaws = fit.flaw_widths(upper=True)
    widths = np.r_[point.prior.widths(point.hyperparameters), of_flaws] * np.sqrt(means[:-1])
    wider = WeightPosterior(
        point.posterior.system, widths, point.posterior.noise * means[-1], fit.centre(of_flaws)
    )
    free, of_field = wider.free, int(np.sum(wider.free < problem.field_size))
    mixed = mixing(of_field, of_field if exact else _MOST_FIELD_MODES)
    own = np.c_[wider.root[:of_field].T @ mixed, wider.root[of_field:].T]
    changes = (changes[free] - of_tuning[-1]) @ mixing(len(curvatures), _MOST_TUNING_MODES)
    tuning = np.c_[wider.covariance_times(wider.standardised[:, None] * changes), _unseen_modes(fit, wider)]
    modes = np.zeros((problem.size, own.shape[1] + tuning.shape[1]))
    modes[free] = wider.widths[:, None] * np.c_[own, tuning]
    by_weight = np.array([flaw.cause for flaw in problem.flaws for _ in flaw.modes], dtype="U32")
    causes: list[ArrayLike] = [
        [SAMPLING] * mixed.shape[1],
        by_weight[free[of_field:] - problem.field_size],
        [SAMPLING] * (tuning.shape[1] + 1),
    ]
    return ErrorModes(np.c_[modes, wider.mean - fit.weights], np.concatenate(causes), mixed.shape[1])


def patch_modes(fit: Inference, count: int, seed: int) -> Array:
    """(weights, count) mixed at random. With so many readings, the hyperparameters count as known."""
    field, rng = fit.point.posterior, np.random.default_rng(seed)
    if not isinstance(field, WeightPosterior) or fit.redundancy > 1:
        widths = np.r_[fit.point.prior.widths(fit.point.hyperparameters), fit.flaw_widths()]
        field = WeightPosterior(
            field.system, widths, field.noise * fit.redundancy, fit.centre(fit.flaw_widths())
        )
    own, modes = np.c_[field.root.T, _unseen_modes(fit, field)], np.zeros((fit.problem.size, count))
    modes[field.free] = field.widths[:, None] * (own @ rng.choice([-1.0, 1.0], (own.shape[1], count)))
    return modes / np.sqrt(count)


def _unseen_modes(fit: Inference, posterior: WeightPosterior) -> Array:
    """(free, k) standardised errors from fields that such readings cannot show, and from a magnet askew.

    The fitted prior says that the first are as small as the rest, and that the harmonics' symmetry is about
    the stage's own axes. Nothing supports either, so each gets a prior of its own. With u for them in
    standardised weights and Q = (I + uᵀ(u − Σu))⁻¹, they add Σu Q uᵀΣ to Σ, and would move the mean m by Σu Q
    uᵀm.
    """
    problem, harmonics = fit.problem, fit.problem.bases[0]
    assert isinstance(harmonics, Harmonics)
    unseen, each = unseen_fields(problem, fit.estimate), []
    for own, share in zip(fit.estimate.coefficients.T, np.abs(problem.mix).max(axis=0), strict=True):
        askew = TYPICAL_TURN * harmonics.moved(own[: harmonics.size]) * harmonics.is_allowed[:, None]
        each.append(np.pad(np.c_[unseen / share, askew], [(0, len(own) - harmonics.size), (0, 0)]))
    weights = np.pad(block_diag(*each), [(0, problem.size - problem.field_size), (0, 0)])
    forces = weights[posterior.free] / posterior.widths[:, None]
    modes = posterior.covariance_times(forces)
    strengths, directions = np.linalg.eigh(forces.T @ (forces - modes))
    root = directions / np.sqrt(1 + np.maximum(strengths, 0))
    return modes @ root @ np.c_[np.eye(len(root)), posterior.standardised @ forces @ root]
