"""The sine layers at the points of the loss: worked out once for the solve, the loss and the next step."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from magmapper.fit.pinn.loss import Batch, DataBatch
from magmapper.maps import network
from magmapper.maps.network import Layer, LayerTrace
from magmapper.progress import pulse

_MOST_POINTS_KEPT = 4000
"""They take up to 100 MB. The waves of further batches are worked out afresh at each use."""


class Waves:
    """The last sine layer, the wide one, at one batch's n points. It has no residual connection.

    The residual of |B| is linearised about the field of the network `near`, or else about the readings.
    """

    def __init__(self, batch: Batch, hidden: Sequence[Layer], near: Sequence[Layer] | None) -> None:
        self.batch, self._near, (self._weights, bias) = batch, near, hidden[-1]
        self.trunk: list[LayerTrace] = []
        inputs, self._input_slopes = network.hidden_with_slopes(hidden[:-1], batch.points, torch, self.trunk)
        self._phase = torch.addmm(bias, inputs, self._weights)

    @cached_property
    def values(self) -> Tensor:
        """(n, width)."""
        return self._phase.sin()

    @cached_property
    def cosine(self) -> Tensor:
        """(n, width)."""
        return self._phase.cos()

    @cached_property
    def slopes(self) -> Tensor:
        """(3, n, width): the derivatives of `values` along x, y and z."""
        return self.phase_slopes().mul_(self.cosine)

    @cached_property
    def tangent(self) -> tuple[Tensor, Tensor]:
        """For readings: the (n, 4, 3) T and (n, 4, 1) t with which their residuals are nearly T B − t."""
        batch = self.batch
        assert isinstance(batch, DataBatch)
        field = batch.targets if self._near is None else network.field(self._near, batch.points, torch)
        jacobian = batch.jacobian(field)
        return jacobian, jacobian @ field[..., None] - batch.residuals_of(field)[..., None]

    def phase_slopes(self) -> Tensor:
        """(3, n, width)."""
        return self._input_slopes @ self._weights

    def field(self, output: Layer) -> Tensor:
        """(n, 3) under the last layer `output`."""
        return torch.addmm(output[1], self.values, output[0])

    def residuals(self, output: Layer) -> Tensor:
        """(n, 4) likewise."""
        is_data = isinstance(self.batch, DataBatch)
        return self.batch.residuals_of(self.field(output) if is_data else self.slopes @ output[0])

    def linear_residuals(self, output: Layer) -> Tensor:
        """(n, 4): those that the last layer is solved for."""
        if not isinstance(self.batch, DataBatch):
            return self.residuals(output)
        jacobian, target = self.tangent
        return (jacobian @ self.field(output)[..., None] - target)[..., 0]


class AllWaves:
    """Those of every batch in turn, under the sine layers `hidden`."""

    def __init__(
        self, batches: Sequence[Batch], hidden: Sequence[Layer], near: Sequence[Layer] | None
    ) -> None:
        self.batches, self.hidden, self._near = batches, hidden, near
        self._kept: dict[int, Waves] = {}

    def __iter__(self) -> Iterator[Waves]:
        points = 0
        for index, batch in enumerate(self.batches):
            pulse()
            waves = self._kept.get(index) or Waves(batch, self.hidden, self._near)
            points += len(batch.points)
            if points <= _MOST_POINTS_KEPT:
                self._kept[index] = waves
            yield waves
