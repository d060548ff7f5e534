"""The error modes of a fit: columns F for which F Fᵀ is the covariance of the weights about the estimate.

They come from a wider model than the fit's, because the estimate rests on choices that might have gone
otherwise. Each flaw that the data leaves open is free in it, the uncertain prior variances are raised to
their means, and the noise is raised for what successive readings share. The distance between the two models'
means counts as an error, and so does the change of the mean with the hyperparameters.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag
from scipy.special import expit

from magmapper.fit.bayes.posterior import WeightPosterior
from magmapper.fit.bayes.solver import Solver
from magmapper.fit.bayes.unseen import unseen_fields
from magmapper.physics.arrays import Array, random_signs, unit_vectors
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.fields.misalignment import TYPICAL_TURN

SAMPLING = "noise and sampling"
_MOST_FIELD_MODES, _MOST_TUNING_MODES = 512, 96
"""More are mixed at random into this many. That keeps the covariance on average, and any error bar to 3 %."""
_LARGEST_DOUBT = 4.0
"""Of a log variance. Beyond it, the Gaussian tail of Laplace's method is not to be believed."""
_SYMMETRY_DOUBT = 2.0
"""On the prior widths of a fit that leans on a near symmetry. It learns them from a fraction of the readings,
since their images tell it nothing new, and no test on those readings shows detail that falls between them."""
_DIRECTION_LIKENESS = 8 / (3 * np.pi)
"""The mean cosine between two Gaussian vectors, per unit of their correlation."""
_LONGEST_MEMORY = 0.6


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


def error_modes(fit: Solver, widening: float, *, exact: bool = False) -> ErrorModes:
    """`widening` multiplies the errors from noise and sampling. Only `exact` modes span all the weights."""
    problem, flaws = fit.problem, fit.problem.flaw_model.flaws
    allowances, owners = flaw_allowances(fit), problem.flaw_model.owners
    within_flaw = np.arange(len(owners)) - np.searchsorted(owners, owners)
    is_always_open = within_flaw < np.array([flaw.always_open for flaw in flaws], int)[owners]
    of_prior = max(widening, _SYMMETRY_DOUBT if fit.near_symmetry else 1)
    scaling = np.r_[of_prior * variance_doubt(fit), np.where(is_always_open, 1, allowances[owners])]
    free = np.flatnonzero(np.isfinite(fit.prior.base) & (scaling > 0))
    log_noise = fit.optimum.posterior.log_noise + np.log(noise_memory(fit) * widening**2)
    wider = WeightPosterior(fit.linearisation.system, scaling * fit.widths(), free, log_noise)
    of_field = int(np.sum(wider.free < problem.field_size))
    mixing = _mixing(of_field, of_field if exact else _MOST_FIELD_MODES)
    own = wider.error_modes(block_diag(mixing, np.eye(len(wider.free) - of_field)))
    tuning = np.c_[tuning_modes(fit, wider), unseen_modes(fit, wider)]
    by_flaw = np.array([flaw.cause for flaw in flaws], dtype="U32")
    causes: list[ArrayLike] = [
        [SAMPLING] * mixing.shape[1],
        by_flaw[owners[wider.free[of_field:] - problem.field_size]],
        [SAMPLING] * tuning.shape[1],
        [*by_flaw[(allowances > 0) & ~fit.present], SAMPLING][:1],
    ]
    modes = np.c_[own, tuning, wider.mean - problem.weights(fit.estimate)]
    return ErrorModes(modes, np.concatenate(causes), mixing.shape[1])


def flaw_allowances(fit: Solver) -> Array:
    """For each flaw, the share of its prior width that the error bars allow for."""
    flaws = fit.problem.flaw_model.flaws
    odds = np.where(
        [flaw.is_visible for flaw in flaws],
        fit.flaw_evidence.log_odds(fit.present),
        [flaw.log_odds for flaw in flaws],
    )
    shares = np.sqrt(np.minimum(2 * expit(odds), 1)) * (odds > [flaw.open_above for flaw in flaws])
    shares[fit.present | np.array([flaw.is_tolerated for flaw in flaws], dtype=bool)] = 1
    names = [flaw.name for flaw in flaws]
    return shares[np.array([names.index(flaw.open_with or flaw.name) for flaw in flaws], dtype=int)]


def variance_doubt(fit: Solver) -> Array:
    """(field weights,) factors on the prior widths.

    Poles and coils bring many loosely fixed variances. One whose logarithm has the variance s² has a mean of
    exp(s² / 2) times its likeliest value.
    """
    loadings = fit.prior.loadings[: fit.problem.field_size]
    if len(fit.problem.bases) == 1:
        return np.ones(len(loadings))
    doubt = np.sum((loadings @ fit.optimum.error_modes[:-1]) ** 2, axis=1)
    return np.exp(np.minimum(doubt, _LARGEST_DOUBT) / 4)


def tuning_modes(fit: Solver, posterior: WeightPosterior) -> Array:
    """(weights, k): how the mean moves with each error mode of the hyperparameters, Σ (m ∘ ℓ δθ)."""
    modes = fit.optimum.error_modes
    modes = modes @ _mixing(modes.shape[1], _MOST_TUNING_MODES)
    changes = fit.prior.loadings[posterior.free] @ modes[:-1] - modes[-1]
    return posterior.response(posterior.standardised[:, None] * changes)


def unseen_modes(fit: Solver, posterior: WeightPosterior) -> Array:
    """(weights, k) errors from fields that such readings cannot show, and from a magnet that is askew.

    The fitted prior says that the first are as small as the rest, and that a symmetry is about the stage's
    own axes. Nothing supports either, so each gets a prior of its own. With u for them in standardised
    weights and Q = (I + uᵀ(u − Σu))⁻¹, they add Σu Q uᵀΣ to Σ, and would move the mean m by Σu Q uᵀm.
    """
    problem, harmonics = fit.problem, fit.problem.bases[0]
    assert isinstance(harmonics, Harmonics)
    unseen, each = unseen_fields(problem, fit.estimate), []
    for own, share in zip(fit.estimate.coefficients.T, np.abs(problem.mix).max(axis=0), strict=True):
        askew = TYPICAL_TURN * harmonics.moved(own[: harmonics.size])
        each.append(np.pad(np.c_[unseen / share, askew], [(0, len(own) - harmonics.size), (0, 0)]))
    weights = np.pad(block_diag(*each), [(0, len(posterior.mean) - problem.field_size), (0, 0)])
    forces = weights[posterior.free] / posterior.widths[:, None]
    modes = posterior.response(forces)
    strengths, directions = np.linalg.eigh(
        forces.T @ (forces - modes[posterior.free] / posterior.widths[:, None])
    )
    root = directions / np.sqrt(1 + np.maximum(strengths, 0))
    return modes @ root @ np.c_[np.eye(len(root)), posterior.standardised @ forces @ root]


def noise_memory(fit: Solver) -> float:
    """By how much less the noise averages down because successive readings share it, as when a room wanders.

    For a correlation ρ between successive readings, that is (1 + ρ) / (1 − ρ).
    """
    if (t_s := fit.problem.readings.t_s) is None:
        return 1.0
    order = np.argsort(t_s, kind="stable")
    misses = fit.left_out.misses[order[~fit.noise.is_wild[order]]]
    # Directions alone, since misses at corners are far larger than the rest.
    directions = unit_vectors(misses)
    likeness = np.sum(directions[1:] * directions[:-1]) / len(misses) / _DIRECTION_LIKENESS
    memory = np.clip(likeness - misses.size**-0.5, 0, _LONGEST_MEMORY)
    return float((1 + memory) / (1 - memory))


def _mixing(count: int, most: int) -> Array:
    """(count, at most `most`) Q for which Q Qᵀ is the identity, exactly or on average."""
    if count <= most:
        return np.eye(count)
    return random_signs(count, most) / np.sqrt(most)
