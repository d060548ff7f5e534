"""The residual sine network, written once for numpy arrays and torch tensors (`xp` is their module).

With h₀ the position as a row, and W_k (inputs, outputs) and b_k the weights and bias of layer k:

    φ_k = h_(k−1) W_k + b_k                            the phase
    h_k = sin φ_k + s_k h_(k−1)                        k = 1 … K
    B   = h_K W_(K+1) + b_(K+1)

s_k is 1 for a layer after the first that keeps the width (a residual connection), and otherwise 0. Spatial
derivatives, here called slopes, are carried forward beside the values, so they are exact in one pass:

    ∂h_k/∂x_j = cos φ_k ⊙ (∂h_(k−1)/∂x_j W_k) + s_k ∂h_(k−1)/∂x_j

Source: the paper's section III.2, after V. Sitzmann et al., "Implicit Neural Representations with Periodic
Activation Functions" (SIREN), NeurIPS 2020.

Limits: nothing in this form obeys Maxwell's equations; only the loss brings them in. Points and fields are in
the units of the first and last layer: dimensionless in training, mm and µT in a `NetworkModel`.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

Layer = tuple[Any, Any]
"""(inputs, outputs) weights and (outputs,) bias."""


class LayerTrace(NamedTuple):
    """A sine layer's input h (n, inputs) with its slopes, and the sine, cosine and slopes of its phase."""

    values: Any
    slopes: Any
    sine: Any
    cosine: Any
    phase_slopes: Any


def hidden_values(layers: Sequence[Layer], points: Any, xp: ModuleType) -> Any:
    """(n, width): the output of the sine layers `layers` at (n, 3) points."""
    values = points
    for index, (weights, bias) in enumerate(layers):
        sine = xp.sin(values @ weights + bias)
        values = values + sine if skips(index, weights) else sine
    return values


def hidden_with_slopes(
    layers: Sequence[Layer], points: Any, xp: ModuleType, trace: list[LayerTrace] | None = None
) -> tuple[Any, Any]:
    """Those values, and their (3, n, width) derivatives along x, y and z. Each layer adds to `trace`."""
    values = points
    slopes = xp.eye(3, dtype=points.dtype, device=points.device)[:, None] + xp.zeros_like(points)
    for index, (weights, bias) in enumerate(layers):
        phase, phase_slopes = values @ weights + bias, slopes @ weights
        sine, cosine = xp.sin(phase), xp.cos(phase)
        if trace is not None:
            trace.append(LayerTrace(values, slopes, sine, cosine, phase_slopes))
        sine_slopes = cosine * phase_slopes
        if skips(index, weights):
            values, slopes = values + sine, slopes + sine_slopes
        else:
            values, slopes = sine, sine_slopes
    return values, slopes


def field(layers: Sequence[Layer], points: Any, xp: ModuleType) -> Any:
    """The (n, 3) field at (n, 3) points."""
    weights, bias = layers[-1]
    return hidden_values(layers[:-1], points, xp) @ weights + bias


def field_with_slopes(layers: Sequence[Layer], points: Any, xp: ModuleType) -> tuple[Any, Any]:
    """The (n, 3) field and its (3, n, 3) derivatives: [j, :, i] is dB_i/dx_j."""
    weights, bias = layers[-1]
    values, slopes = hidden_with_slopes(layers[:-1], points, xp)
    return values @ weights + bias, slopes @ weights


def skips(index: int, weights: Any) -> bool:
    """Whether the sine layer at `index` has a residual connection."""
    return index > 0 and weights.shape[0] == weights.shape[1]
