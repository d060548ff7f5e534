"""The exact minimum of the loss over the last layer, in which the network is linear.

The unknowns w are the last layer's (width, 3) weights, ordered by field component. With weight decay λ the
objective is quadratic in them, once the residual of |B| has been linearised:

    Φ(w) = total(w) + λ |w|²          (D + P + λ I) w = r

D = JᵀJ and r come from the readings' weighted residuals, and P = JᵀJ from those of div and curl, J being
the Jacobian with respect to w.

λ is a hyperparameter. Take exp(−wᵀ (P + λ I) w / 2s²) as a Gaussian prior, which holds Maxwell's equations,
and exp(−data / 2s²) as the likelihood. With the noise level s at its most likely value, the marginal
likelihood of the m measured values is then

    log p = −(m / 2) log Φ_min − ½ log[ det(D + P + λ I) / det(P + λ I) ] + constant

Source: D. J. C. MacKay, "Bayesian interpolation", Neural Computation 4, 415 (1992).

Limits: normal equations square the condition number, so they need double precision and fail for λ near the
rounding error. The residual of |B| repeats what the components say, and is not counted in m.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement

import torch
from torch import Tensor

from magmapper.fit.pinn.dense import cholesky, gram
from magmapper.fit.pinn.loss import MAXWELL, Batch, DataBatch, terms_of
from magmapper.fit.pinn.waves import AllWaves, Waves
from magmapper.maps.network import Layer

_UPPER_BLOCKS = list(combinations_with_replacement(range(3), 2))
_LEAST_OBJECTIVE = 1e-300
"""Keeps the logarithm finite for an exact fit."""


@dataclass(frozen=True)
class Solution:
    """A network whose last layer minimises Φ for one weight decay."""

    layers: list[Layer]
    losses: dict[str, float]
    decay: float
    factor: Tensor
    """The lower Cholesky factor of D + P + λ I, in the lower triangle."""
    waves: AllWaves

    @property
    def objective(self) -> float:
        """The loss with the weight decay."""
        return self.losses["total"] + self.decay * self.layers[-1][0].square().sum().item()


class OutputEquations:
    """The normal equations under given sine layers.

    The magnitude term is linearised about the field of the network `near`, or else about the readings.
    """

    def __init__(
        self, batches: Sequence[Batch], hidden: Sequence[Layer], near: Sequence[Layer] | None = None
    ) -> None:
        self._waves, bias = AllWaves(batches, hidden, near), hidden[-1][1]
        width = len(bias)
        self._physics, self._right = bias.new_zeros(3 * width, 3 * width), bias.new_zeros(3, width)
        self._whole = torch.zeros_like(self._physics)
        for waves in self._waves:
            if isinstance(batch := waves.batch, DataBatch):
                self._add_readings(waves)
            else:
                # With G_jk the product of the slopes along j and k, div and curl together give the blocks
                # P_ik = δ_ik Σ_j G_jj + G_ik − G_ki, at a sixth of the cost of JᵀJ.
                slopes = waves.slopes
                _block(self._physics, 0, 0).add_(gram(slopes.flatten(0, 1)), alpha=batch.weight)
                for i, k in combinations(range(3), 2):
                    _block(self._physics, i, k).addmm_(slopes[i].T, slopes[k], alpha=batch.weight)
        for i, k in _UPPER_BLOCKS[1:]:
            block = _block(self._physics, i, k)
            block.copy_(block - block.T if i < k else _block(self._physics, 0, 0))
        self._whole += self._physics

    def solve(self, decay: float) -> Solution | None:
        """None if `decay` is too small for the precision of the arithmetic."""
        factor = cholesky(self._whole, decay)
        if factor is None:
            return None
        half = torch.linalg.solve_triangular(factor, self._right.view(-1, 1), upper=False)
        weights = torch.linalg.solve_triangular(factor.T, half, upper=True).view(3, -1).T
        output = weights, weights.new_zeros(3)
        losses = terms_of((one.batch, one.residuals(output).square().sum(dim=0)) for one in self._waves)
        return Solution([*self._waves.hidden, output], losses, decay, factor, self._waves)

    def log_marginal_likelihood(self, solution: Solution) -> float:
        """Of the readings given Maxwell's equations, with the noise at its most likely level."""
        prior_factor = cholesky(self._physics, solution.decay)
        if prior_factor is None:
            return -math.inf
        values = sum(batch.targets.numel() for batch in self._waves.batches if isinstance(batch, DataBatch))
        occam_penalty = (solution.factor.diagonal() / prior_factor.diagonal()).log().sum().item()
        return -values / 2 * math.log(solution.objective + _LEAST_OBJECTIVE) - occam_penalty

    def _add_readings(self, waves: Waves) -> None:
        (jacobian, target), values, weight = waves.tangent, waves.values, waves.batch.weight
        metric = weight * jacobian.mT @ jacobian
        for i, k in _UPPER_BLOCKS:
            _block(self._whole, i, k).addmm_(values.T * metric[:, i, k], values)
        self._right += weight * (jacobian.mT @ target)[..., 0].T @ values


def products_with_output(waves: Waves, columns: Tensor) -> Tensor:
    """Jᵀ `columns`, which are (n, 4, k). J is the residuals' Jacobian by the last layer's weights."""
    if isinstance(waves.batch, DataBatch):
        by_component = waves.tangent[0].mT @ columns
        return (waves.values.T @ by_component.transpose(0, 1)).flatten(0, 1)
    slopes = waves.slopes
    products = columns.new_zeros(3, slopes.shape[-1], columns.shape[-1])
    for residual, axis, component in zip(*MAXWELL.nonzero(), strict=True):
        sign = MAXWELL[residual, axis, component]
        products[component].addmm_(slopes[axis].T, columns[:, residual], alpha=sign)
    return products.flatten(0, 1)


def _block(matrix: Tensor, i: int, k: int) -> Tensor:
    """The part that joins the field's components i and k. Only those with i ≤ k are ever filled."""
    width = len(matrix) // 3
    return matrix[i * width : (i + 1) * width, k * width : (k + 1) * width]
