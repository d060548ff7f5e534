"""The paper's loss (its equations 4 to 8) as weighted sums of squared residuals, for both recipes.

    total = data + div + curl + rar

    data = ⟨ |B − b|² + (|B| − |b|)² ⟩      over the readings b
    div  = ⟨ (∇·B)² ⟩                       over the collocation points and the readings' positions together
    curl = ⟨ |∇×B|² ⟩                       likewise
    rar  = ⟨ (∇·B)² + |∇×B|² ⟩              over the points added by residual-based adaptive refinement

B is the network's field and ⟨ ⟩ a mean. Every point has four residuals. Positions and fields are
dimensionless (see `normalisation`), so the terms are added with equal weights.

Limits: all readings weigh alike, whatever their stated errors, and each needs all three components.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from magmapper.fit.pinn.normalisation import Normalisation
from magmapper.maps import network
from magmapper.maps.network import Layer
from magmapper.physics.arrays import Array, chunks, cross_matrix
from magmapper.physics.readings import Readings

MAXWELL = np.concatenate([np.eye(3)[None], np.stack([cross_matrix(axis) for axis in np.eye(3)], axis=1)])
"""[c, j, i] is the factor of dB_i/dx_j in div B (c = 0) and in the components of curl B (c = 1, 2, 3)."""

_POINTS_PER_BATCH = 1024
"""Keeps a batch's slopes and Jacobian to some tens of megabytes."""
_LEAST_LENGTH = 1e-12
"""Keeps the magnitude's residual finite where the field and the reading are both zero."""


@dataclass(frozen=True)
class DataBatch:
    """Readings. Their residuals are the three components of the error, and the error of the magnitude."""

    points: Tensor
    """(n, 3), normalised."""
    weight: float
    """Of each squared residual in the loss."""
    targets: Tensor
    """(n, 3) normalised readings."""
    mean: Tensor
    """(3,): what normalisation took off the field. Magnitudes need it back."""

    def residuals(self, layers: Sequence[Layer]) -> Tensor:
        """(n, 4)."""
        return self.residuals_of(network.field(layers, self.points, torch))

    def residuals_of(self, field: Tensor) -> Tensor:
        """(n, 4) for the (n, 3) normalised `field`."""
        error, whole, measured = field - self.targets, field + self.mean, self.targets + self.mean
        # |a| − |b| as (a − b)·(a + b) / (|a| + |b|), which loses no digits in a nearly uniform field
        lengths = whole.norm(dim=1, keepdim=True) + measured.norm(dim=1, keepdim=True)
        magnitude = (error * (whole + measured)).sum(dim=1, keepdim=True) / lengths.clamp(min=_LEAST_LENGTH)
        return torch.cat([error, magnitude], dim=1)

    def jacobian(self, field: Tensor) -> Tensor:
        """(n, 4, 3): the Jacobian of the residuals with respect to the field, at the (n, 3) `field`."""
        direction = torch.nn.functional.normalize(field + self.mean, dim=1)
        return torch.cat([torch.eye(3).to(field).expand(len(field), 3, 3), direction[:, None]], dim=1)

    def terms(self, squares: Tensor) -> dict[str, Tensor]:
        """This batch's part of each named term, from the (4,) sums of its squared residuals."""
        return {"data": self.weight * squares.sum()}


@dataclass(frozen=True)
class MaxwellBatch:
    """Points whose residuals are div B and the three components of curl B."""

    points: Tensor
    weight: float
    kind: str
    """collocation, sensor or rar."""
    count: int
    """Of all the points of this kind."""

    def residuals(self, layers: Sequence[Layer]) -> Tensor:
        """(n, 4)."""
        return self.residuals_of(network.field_with_slopes(layers, self.points, torch)[1])

    @staticmethod
    def residuals_of(slopes: Tensor) -> Tensor:
        """(n, 4) from (3, n, 3) slopes, in which [j, :, i] is dB_i/dx_j."""
        return torch.einsum("cji,jni->nc", slopes.new_tensor(MAXWELL), slopes)

    def terms(self, squares: Tensor) -> dict[str, Tensor]:
        """As for readings. The terms at the sensors (equations 6 and 7) are only recorded."""
        div, curl = squares[0], squares[1:].sum()
        if self.kind == "rar":
            return {"rar": self.weight * (div + curl)}
        terms = {"div": self.weight * div, "curl": self.weight * curl}
        if self.kind == "sensor":
            terms |= {"sensor_div": div / self.count, "sensor_curl": curl / self.count}
        return terms


Batch = DataBatch | MaxwellBatch


@dataclass(frozen=True)
class Loss:
    """Its points come in batches, which bounds the memory whatever the number of readings."""

    units: Normalisation
    readings: Readings
    device: torch.device
    collocation_mm: Array | None = None
    """Without them there are no Maxwell terms."""
    sensor_terms: bool = True
    rar_mm: Array | None = None
    dtype: torch.dtype = torch.float64

    def tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=self.dtype, device=self.device)

    def on(self, readings: Readings) -> "Loss":
        """The data term alone, for other readings."""
        return replace(self, readings=readings, collocation_mm=None, rar_mm=None)

    def batches(self) -> list[Batch]:
        return [*self._data_batches(), *self._maxwell_batches()]

    def points(self, positions_mm: Array) -> Tensor:
        """(n, 3) positions in mm as a normalised tensor."""
        return self.tensor(self.units.positions(positions_mm))

    def _data_batches(self) -> Iterator[DataBatch]:
        count, mean = len(self.readings), self.tensor(self.units.mean_uT / self.units.scale_uT)
        for part in chunks(count, _POINTS_PER_BATCH):
            targets = self.tensor(self.units.fields(self.readings.field_uT[part]))
            yield DataBatch(self.points(self.readings.positions_mm[part]), 1 / count, targets, mean)

    def _maxwell_batches(self) -> Iterator[MaxwellBatch]:
        if self.collocation_mm is None:
            return
        sensors = self.readings.positions_mm if self.sensor_terms else np.empty((0, 3))
        shared = 1 / (len(self.collocation_mm) + len(sensors))
        groups = [("collocation", self.collocation_mm, shared), ("sensor", sensors, shared)]
        if self.rar_mm is not None:
            groups.append(("rar", self.rar_mm, 1 / len(self.rar_mm)))
        for kind, positions, weight in groups:
            for part in chunks(len(positions), _POINTS_PER_BATCH):
                yield MaxwellBatch(self.points(positions[part]), weight, kind, len(positions))


def evaluate(
    batches: Sequence[Batch], layers: Sequence[Layer], *, gradient_scale: float | None = None
) -> dict[str, float]:
    """Each term of the loss. With `gradient_scale`, that multiple of the total is also back-propagated."""

    def squares_of(batch: Batch) -> Tensor:
        with torch.set_grad_enabled(gradient_scale is not None):
            squares = batch.residuals(layers).square().sum(dim=0)
            if gradient_scale is not None:
                (gradient_scale * (batch.weight * squares.sum())).backward(retain_graph=True)
        return squares.detach()

    return terms_of((batch, squares_of(batch)) for batch in batches)


def terms_of(parts: Iterable[tuple[Batch, Tensor]]) -> dict[str, float]:
    """Each term of the loss, from the batches and the (4,) sums of their squared residuals."""
    sums: dict[str, float] = defaultdict(float)
    for batch, squares in parts:
        for name, value in {"total": batch.weight * squares.sum(), **batch.terms(squares)}.items():
            sums[name] += value.item()
    return dict(sums)
