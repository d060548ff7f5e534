"""Gaussian priors whose variances depend on a few hyperparameters.

Each weight wᵢ is independent and has zero mean and the variance

    vᵢ = exp(baseᵢ + Σₕ loadingsᵢₕ θₕ),    θₕ standard normal.

So a hyperparameter θₕ scales a whole family of weights, and the size of its loadings says by how many
e-folds the data may move that family's variance. A fit sets θ by the marginal likelihood.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from magmapper.physics.arrays import Array, absurd_rows

_LEAST_VARIATION = 1e-4
"""As a share of the strength, so that an exactly uniform field still has a scale of variation."""


@dataclass(frozen=True, eq=False)
class Prior:
    """The prior of some weights.

    Attributes:
        base: (weights,) log variances. −∞ fixes a weight at zero.
        loadings: (weights, hyperparameters).
        floor: (hyperparameters,) the least value that each may take.
        blocks: Those on the diagonal of the loadings, if it was joined from several.
    """

    base: Array
    loadings: Array
    floor: Array
    blocks: tuple[Array, ...] = ()

    @classmethod
    def of(cls, base: Array, *loadings: Array, floor: float = -np.inf) -> "Prior":
        """Each of `loadings` is one column, or a block of columns."""
        columns = np.column_stack([np.empty((len(base), 0)), *loadings])
        return cls(base, columns, np.full(columns.shape[1], floor))

    @classmethod
    def joined(cls, priors: list["Prior"]) -> "Prior":
        """The weights of each in turn, with no hyperparameter shared."""
        from scipy.linalg import block_diag

        return cls(
            np.concatenate([prior.base for prior in priors]),
            block_diag(*[prior.loadings for prior in priors]),
            np.concatenate([prior.floor for prior in priors]),
            tuple(prior.loadings for prior in priors),
        )

    def widths(self, hyperparameters: Array) -> Array:
        """(weights,) standard deviations."""
        return np.exp((self.base + self.loadings @ hyperparameters) / 2)


@dataclass(frozen=True)
class FieldScale:
    """Rough knowledge of a field, which only centres the wide priors of the bases.

    Attributes:
        strength: The rms of a component, in µT.
        variation: The rms of a component about its mean, in µT.
        currents_A: The current in each described coil.
        has_direction: One of the bases is a uniform field along a stated direction.
    """

    strength: float
    variation: float
    currents_A: Mapping[str, float] = field(default_factory=dict)
    has_direction: bool = False

    @classmethod
    def of(cls, values_uT: Array) -> "FieldScale":
        """From (n, channels) readings, with NaN where there are none."""
        values_uT = values_uT[~absurd_rows(values_uT)]
        values_uT = values_uT[:, ~np.isnan(values_uT).all(axis=0)]
        strength = float(np.sqrt(np.nanmean(values_uT**2))) or 1.0
        variation = float(np.sqrt(np.nanvar(values_uT, axis=0).mean()))
        return cls(strength, max(variation, _LEAST_VARIATION * strength))
