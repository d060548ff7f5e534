"""Pieces that were put in backwards or left out, from the maps before and after.

The change of the field, less that of the pieces as planned, is judged by χ² with the covariance of all that
may honestly differ: both maps' errors, the pieces' scatter, and a magnet that has warmed or been moved.
One piece at a time is given the fault, or relieved of it, that lowers χ² most, while that is worth its price.
"""

from typing import NamedTuple

import numpy as np

from magmapper.physics.arrays import Array, Indices

FAULTS = {"backwards": -1.0, "missing": 0.0}
"""What each makes of a piece's moment."""
_PRICE = 5.0**2
"""In χ². Chance gives so much to one of a thousand pieces in fewer than one build in a thousand."""
_FLOOR = 0.02
"""Of the rms error: white noise, which keeps the covariance from being trusted in its weakest directions."""
_UNEXPLAINED = 4.0
"""Times the expected χ²."""


class Verdict(NamedTuple):
    """`factors` multiply the moments: 1, or one of FAULTS."""

    factors: Array
    is_explained: bool


def find_faults(surprise: Array, pieces: Array, errors: Array, drifts: Array) -> Verdict:
    """
    Args:
        surprise: (n,): the change of the field, less the planned one.
        pieces: (k, n): each piece's planned field.
        errors: (m, n): modes of the errors, with standard normal weights.
        drifts: (d, n): shapes of which any amount may be there.
    """
    free = np.linalg.qr(drifts.T).Q
    errors = errors - errors @ free @ free.T
    variances, shapes = np.linalg.eigh(errors.T @ errors)
    floor = _FLOOR**2 * max(variances.mean(), _FLOOR**2 * np.mean(pieces**2))
    whiten = (shapes - free @ (free.T @ shapes)) / np.sqrt(variances + floor)
    surprise, pieces = surprise @ whiten, pieces @ whiten
    expected, sizes = max(np.sum(variances / (variances + floor)), 1.0), np.vecdot(pieces, pieces)[:, None]
    kinds, price = np.array([1.0, *FAULTS.values()]), _PRICE
    chosen: Indices = np.zeros(len(pieces), int)
    # The second pass raises the price by what the first could not explain.
    for _ in range(2):
        while True:
            left, steps = surprise - (kinds[chosen] - 1) @ pieces, kinds - kinds[chosen, None]
            gains = 2 * steps * (pieces @ left)[:, None] - steps**2 * sizes
            gains -= price * ((kinds != 1).astype(int) - (chosen[:, None] > 0))
            if gains.max() <= 0:
                break
            piece, kind = np.unravel_index(gains.argmax(), gains.shape)
            chosen[piece] = kind
        price = _PRICE * max(excess := left @ left / expected, 1.0)
    return Verdict(kinds[chosen], bool(excess < _UNEXPLAINED))
