"""Levenberg–Marquardt steps for the trunk, with the last layer eliminated (variable projection).

Let ρ be the weighted residuals, J_θ their Jacobian with respect to the trunk's weights θ, and J_w that with
respect to the last layer's, w. As w follows θ to its optimum, the Gauss–Newton Hessian of θ is a Schur
complement:

    S = J_θᵀ J_θ − Cᵀ A⁻¹ C          C = J_wᵀ J_θ,   A = J_wᵀ J_w + λ I   (see `output_layer`)
    δθ = −(S + μ s̄ I)⁻¹ J_θᵀ ρ

μ is the damping and s̄ the mean eigenvalue of S. One eigendecomposition of S serves every μ that is tried.

S is a small difference of large terms, and the gradient holds only where J_wᵀ ρ + λ w = 0. So ρ, J_θ and J_w
must all come from the very linearisation of |B| for which w was solved.

Source: G. H. Golub and V. Pereyra, SIAM J. Numer. Anal. 10, 413 (1973), with the simpler Jacobian of
L. Kaufman, BIT 15, 49 (1975).

Limits: S is dense, so the trunk can have some hundreds of weights, not thousands. w must be at its optimum.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from magmapper.fit.pinn.dense import gram
from magmapper.fit.pinn.loss import MAXWELL, DataBatch
from magmapper.fit.pinn.output_layer import Solution, products_with_output
from magmapper.fit.pinn.waves import Waves
from magmapper.maps.network import Layer, skips


class TrunkEquations:
    """The Gauss–Newton equations for all sine layers but the last. The output layer follows exactly."""

    def __init__(self, solution: Solution) -> None:
        self._hidden = solution.layers[:-1]
        self.size = size = sum(weights.numel() + len(bias) for weights, bias in self._hidden[:-1])
        factor, output = solution.factor, solution.layers[-1]
        hessian, coupling = factor.new_zeros(size, size), factor.new_zeros(len(factor), size)
        gradient = factor.new_zeros(size)
        for waves in solution.waves:
            jacobian, weight = trunk_jacobian(waves, solution.layers), waves.batch.weight
            rows = jacobian.flatten(0, 1)
            hessian.add_(gram(rows), alpha=weight)
            gradient.addmv_(rows.T, waves.linear_residuals(output).flatten(), alpha=weight)
            coupling.add_(products_with_output(waves, jacobian), alpha=weight)
        whitened = torch.linalg.solve_triangular(factor, coupling, upper=False)
        values, self._eigenvectors = torch.linalg.eigh(hessian - gram(whitened))
        self._eigenvalues = values.clamp(min=0)
        self._gradient = gradient @ self._eigenvectors

    def stepped(self, damping: float) -> list[Layer]:
        """The sine layers after one step. `damping` is relative to the mean eigenvalue."""
        step = self._eigenvectors @ (-self._gradient / self._damped(damping))
        *trunk, wide = self._hidden
        moved = []
        for (weights, bias), part in zip(
            trunk, step.split([w.numel() + len(b) for w, b in trunk]), strict=True
        ):
            change = part.view(-1, len(bias))
            moved.append((weights + change[:-1], bias + change[-1]))
        return [*moved, wide]

    def expected_gain(self, damping: float) -> float:
        """By how much that step lowers the objective, if the linearisation holds."""
        damped = self._damped(damping)
        return (self._gradient**2 * (2 * damped - self._eigenvalues) / damped**2).sum().item()

    def _damped(self, damping: float) -> Tensor:
        return self._eigenvalues + damping * self._eigenvalues.mean()


def trunk_jacobian(waves: Waves, layers: Sequence[Layer]) -> Tensor:
    """The (n, 4, k) Jacobian of the residuals: by each trunk layer's weights and then its bias.

    A residual depends on its own point alone, so one backward pass serves them all. With u and v_j its
    derivatives by a layer's output and by that output's slopes, those by the phase φ and its slopes φ_j are

        u cos φ − Σ_j v_j φ_j sin φ          and          v_j cos φ.

    Those by the weights are their outer products with the layer's inputs.
    """
    by_output = _by_trunk_output(waves, layers[-2][0], layers[-1])
    blocks: list[Tensor] = []
    for index, layer in reversed(list(enumerate(waves.trunk))):
        by_phase = by_output * layer.cosine[:, None]
        by_phase[0] -= (by_output[1:] * (layer.phase_slopes * layer.sine)[:, :, None]).sum(dim=0)
        inputs = torch.cat([layer.values[None], layer.slopes])
        blocks[:0] = torch.einsum("sni,snco->ncio", inputs, by_phase).flatten(2), by_phase[0]
        by_input = by_phase @ (weights := layers[index][0]).T
        by_output = by_input + by_output if skips(index, weights) else by_input
    return torch.cat(blocks, dim=2)


def _by_trunk_output(waves: Waves, wide: Tensor, output: Layer) -> Tensor:
    """(4, n, 4, trunk width): the residuals' derivatives by the trunk's output h, then by its three slopes.

    With K the wide layer's weights and W the last's, ∂B_i/∂h_a = Σ_w K_aw W_wi cos φ_w. A slope of B has the
    same derivative by that slope of h, and by h itself it has −Σ_w K_aw W_wi φ_jw sin φ_w.
    """
    count, through = len(waves.values), (output[0][:, :, None] * wide.T[:, None]).flatten(1)
    direct = (waves.cosine @ through).view(count, 3, -1)
    derivatives = direct.new_zeros(4, count, 4, len(wide))
    if isinstance(waves.batch, DataBatch):
        derivatives[0] = waves.tangent[0] @ direct
        return derivatives
    maxwell = direct.new_tensor(MAXWELL)
    bent = (waves.phase_slopes().mul_(waves.values) @ through).view(3, count, 3, -1)
    derivatives[0] = -torch.einsum("cji,jnia->nca", maxwell, bent)
    derivatives[1:] = torch.einsum("cji,nia->jnca", maxwell, direct)
    return derivatives
