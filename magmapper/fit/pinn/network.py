"""The residual sine network, written once for numpy arrays and torch tensors.

A network is a list of (weights, bias) pairs, weights being (inputs, outputs). Every layer but the last takes
a sine, and a hidden layer that keeps the width adds its input to its output. Spatial derivatives are carried
forward beside the values, so they are exact and need no second pass.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

Layer = tuple[Any, Any]


def hidden_values(layers: Sequence[Layer], points: Any, xp: ModuleType) -> Any:
    """(n, width): the output of the sine layers `layers` at (n, 3) points."""
    values = points
    for index, (weights, bias) in enumerate(layers):
        sine = xp.sin(values @ weights + bias)
        values = values + sine if _skips(index, weights) else sine
    return values


def hidden_with_slopes(layers: Sequence[Layer], points: Any, xp: ModuleType) -> tuple[Any, Any]:
    """Those values, and their (3, n, width) derivatives along x, y and z."""
    values, slopes = points, None
    for index, (weights, bias) in enumerate(layers):
        phase = values @ weights + bias
        sine = xp.sin(phase)
        sine_slopes = xp.cos(phase) * (weights[:, None] if slopes is None else slopes @ weights)
        if _skips(index, weights):
            values, slopes = values + sine, slopes + sine_slopes
        else:
            values, slopes = sine, sine_slopes
    return values, slopes


def field(layers: Sequence[Layer], points: Any, xp: ModuleType) -> Any:
    """(n, 3)."""
    weights, bias = layers[-1]
    return hidden_values(layers[:-1], points, xp) @ weights + bias


def field_with_slopes(layers: Sequence[Layer], points: Any, xp: ModuleType) -> tuple[Any, Any]:
    """The (n, 3) field and its (3, n, 3) derivatives: [j, :, i] is dB_i/dx_j."""
    weights, bias = layers[-1]
    values, slopes = hidden_with_slopes(layers[:-1], points, xp)
    return values @ weights + bias, slopes @ weights


def _skips(index: int, weights: Any) -> bool:
    return index > 0 and weights.shape[0] == weights.shape[1]
