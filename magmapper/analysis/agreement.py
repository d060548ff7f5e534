"""Whether a difference of two fields is more than their errors explain, by their covariance.

The errors of a map are a few smooth shapes of very different sizes: an unseen tilt may turn the whole field
by far more than anything can change its gradient. So the difference d is split into orthogonal parts
(uniform, gradient, curvature and the rest), and each is judged by its own covariance C:

    χ² = dᵀ C⁻¹ d

The rest has thousands of dimensions, and error bars are not to be trusted in their weakest directions. Its
leading principal components get a χ², and what they leave is compared with its expected square by
Satterthwaite's approximation. Each χ² is given as the normal deviate that is equally unlikely.
"""

from dataclasses import dataclass, field

import numpy as np

from magmapper.analysis.results import NOT_IN_JSON
from magmapper.physics.arrays import Array, as_triple
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.fields.harmonics import degrees_and_orders

AGREEING_SIGMAS = 4.0
"""There are five tests, and error bars may be a quarter too small: false alarms then stay at a few in 100."""
PARTS = ("uniform", "gradient", "curvature", "rest")
_LEADING = 12
"""Principal components, and the most degrees of freedom of any test: with more, a test would tell a slight
misjudgement of the error bars from chance."""
_ALLOWANCE_SHAPES = 3
"""An error of known size and unknown shape is taken to be made of so few."""
_FAINTEST = 1e-6
"""Shapes that are smaller at the points, as a gradient across their plane is, are left out."""


@dataclass(frozen=True)
class Part:
    """One part of a difference."""

    name: str
    rms_uT: float
    std_uT: float | None
    """The rms that the errors alone would give it."""
    sigmas: float | None
    """How unlikely it is by chance. None if there are no errors to judge by."""
    smooth: tuple[Harmonics, Array] = field(metadata=NOT_IN_JSON, compare=False)
    """The part as weights of harmonics. For the rest, these are to be added to the difference."""
    axes: Array = field(metadata=NOT_IN_JSON, compare=False)

    def significance(self, points: Array, difference: Array) -> Array:
        """(n,): its size at the points over the standard error of its shape, so that the rms is `sigmas`."""
        basis, weights = self.smooth
        own = basis.combine(points, weights[:, None])[..., 0] + (difference if self.name == "rest" else 0)
        return np.linalg.norm(own @ self.axes.T, axis=1) * (self.sigmas or 0.0) / (self.rms_uT or 1.0)


def parts_of(
    points: Array, difference: Array, errors: Array, allowance_uT: float | None, axes: Array
) -> tuple[Part, ...]:
    """
    Args:
        points: (n, 3) in mm, which fill the region evenly.
        difference: (n, 3) in µT.
        errors: (draws, n, 3) in µT: draws of its error, of which there may be none.
        allowance_uT: The rms of further errors, of unknown shape. None if nothing is known of any errors.
        axes: (k, 3): the components that count.
    """
    root, center, highest = np.sqrt(len(points)), points.mean(axis=0), len(PARTS) - 1
    left = (np.concatenate([difference[None], errors]) @ axes.T).reshape(1 + len(errors), -1) / root
    basis = Harmonics(as_triple(center), float(np.abs(points - center).max()), highest)
    members = (axes @ basis.fields(points)).reshape(-1, basis.size) / root
    weights, parts = np.eye(basis.size), []
    total = np.zeros(basis.size)
    for degree, name in enumerate(PARTS[:-1], 1):
        own = weights[:, degrees_and_orders(highest)[0][1:] == degree]
        shapes, sizes, mixes = np.linalg.svd(members @ own, full_matrices=False)
        shapes, to_weights = shapes[:, sizes > _FAINTEST], (own @ mixes.T / sizes.clip(_FAINTEST))
        to_weights = to_weights[:, sizes > _FAINTEST]
        amounts = left @ shapes
        left, weights = left - amounts @ shapes.T, weights - to_weights @ shapes.T @ members @ weights
        total += (smooth := to_weights @ amounts[0])
        parts.append(Part(name, *_judged(amounts[0], amounts[1:], allowance_uT), (basis, smooth), axes))
    return (*parts, Part(PARTS[-1], *_judged(left[0], left[1:], allowance_uT), (basis, -total), axes))


def _judged(
    found: Array, errors: Array, allowance_uT: float | None
) -> tuple[float, float | None, float | None]:
    """Its rms, the rms that is expected, and the significance."""
    size = float(np.linalg.norm(found))
    if allowance_uT is None:
        return size, None, None
    modes, spare = errors / np.sqrt(len(errors) or 1), allowance_uT**2 / _ALLOWANCE_SHAPES
    variances, mixes = np.linalg.eigh(modes @ modes.T)
    variances, mixes = np.maximum(variances[::-1], 0), mixes[:, ::-1]
    leading = min(_LEADING, *modes.shape)
    directions = np.linalg.qr(modes.T @ mixes[:, :leading]).Q
    along = found @ directions
    tests = [_sigmas(np.sum(along**2 / (variances[:leading] + spare)), leading)] if leading else []
    if leading < len(found):
        weak = np.r_[variances[leading:], [spare] * _ALLOWANCE_SHAPES]
        freedom = min(weak.sum() ** 2 / np.sum(weak**2), _LEADING)
        tests.append(_sigmas(freedom * np.sum((found - directions @ along) ** 2) / weak.sum(), freedom))
    return size, float(np.sqrt(variances.sum() + allowance_uT**2)), max(tests, default=0.0)


def _sigmas(chi_squared: float, freedom: float) -> float:
    from scipy.special import chdtrc, ndtri

    chance = chdtrc(freedom, chi_squared)
    return float(abs(ndtri(chance / 2)) if chance else np.sqrt(chi_squared))
