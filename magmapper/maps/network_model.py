"""A trained network as a field model. It needs numpy alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from magmapper.maps import network
from magmapper.maps.blocks import in_blocks
from magmapper.physics.arrays import Array

_VALUES_PER_CHUNK = 2**16  # small enough to stay in the processor's cache


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """The normalisation is folded into the first and last layer, which take mm and give µT."""

    kind: ClassVar[str] = "network"
    layers: tuple[tuple[Array, Array], ...]

    def field(self, points: Array) -> Array:
        """(n, 3) in µT at (n, 3) points in mm, both in the experiment frame."""

        def at(part: slice) -> Array:
            return network.field(self.layers, points[part], np)

        return in_blocks(at, (len(points), 3), self._chunk_size, "Evaluating the field")

    def gradient(self, points: Array) -> Array:
        """(n, 3, 3) in µT/mm: [:, i, j] is dB_i/dx_j."""

        def at(part: slice) -> Array:
            return network.field_with_slopes(self.layers, points[part], np)[1].transpose(1, 2, 0)

        return in_blocks(at, (len(points), 3, 3), self._chunk_size, "Evaluating the gradient")

    def to_arrays(self) -> dict[str, Array]:
        """`weights_0`, `bias_0`, `weights_1` and so on, for a map file."""
        return {
            f"{name}_{index}": values
            for index, layer in enumerate(self.layers)
            for name, values in zip(("weights", "bias"), layer, strict=True)
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "NetworkModel":
        """The reverse of `to_arrays`."""
        count = sum(name.startswith("weights_") for name in arrays)
        return cls(tuple((arrays[f"weights_{i}"], arrays[f"bias_{i}"]) for i in range(count)))

    @property
    def _chunk_size(self) -> int:
        return _VALUES_PER_CHUNK // max(len(bias) for _, bias in self.layers)
