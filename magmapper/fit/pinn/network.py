"""The residual sine network, written once for numpy arrays and torch tensors.

A network is a list of (weights, bias) pairs, weights being (inputs, outputs). Every layer but the last takes
a sine, and a hidden layer that keeps the width adds its input to its output. Spatial derivatives are carried
forward beside the values, so they are exact and need no second pass.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

Layer = tuple[Any, Any]


class LayerTrace(NamedTuple):
    """What enters a sine layer, before and after its weights."""

    values: Any
    slopes: Any
    phase: Any
    phase_slopes: Any


def hidden_values(layers: Sequence[Layer], points: Any, xp: ModuleType) -> Any:
    """(n, width): the output of the sine layers `layers` at (n, 3) points."""
    values = points
    for index, (weights, bias) in enumerate(layers):
        sine = xp.sin(values @ weights + bias)
        values = values + sine if _skips(index, weights) else sine
    return values


def hidden_with_slopes(
    layers: Sequence[Layer], points: Any, xp: ModuleType, trace: list[LayerTrace] | None = None
) -> tuple[Any, Any]:
    """Those values, and their (3, n, width) derivatives along x, y and z. Each layer adds to `trace`."""
    values = points
    slopes = xp.eye(3, dtype=points.dtype, device=points.device)[:, None] + xp.zeros_like(points)
    for index, (weights, bias) in enumerate(layers):
        phase, phase_slopes = values @ weights + bias, slopes @ weights
        if trace is not None:
            trace.append(LayerTrace(values, slopes, phase, phase_slopes))
        sine, sine_slopes = xp.sin(phase), xp.cos(phase) * phase_slopes
        if _skips(index, weights):
            values, slopes = values + sine, slopes + sine_slopes
        else:
            values, slopes = sine, sine_slopes
    return values, slopes


def field(layers: Sequence[Layer], points: Any, xp: ModuleType) -> Any:
    """(n, 3)."""
    weights, bias = layers[-1]
    return hidden_values(layers[:-1], points, xp) @ weights + bias


def field_with_slopes(
    layers: Sequence[Layer], points: Any, xp: ModuleType, trace: list[LayerTrace] | None = None
) -> tuple[Any, Any]:
    """The (n, 3) field and its (3, n, 3) derivatives: [j, :, i] is dB_i/dx_j."""
    weights, bias = layers[-1]
    values, slopes = hidden_with_slopes(layers[:-1], points, xp, trace)
    return values @ weights + bias, slopes @ weights


def _skips(index: int, weights: Any) -> bool:
    return index > 0 and weights.shape[0] == weights.shape[1]
