"""Products with a block-diagonal matrix, at the cost of its blocks alone."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from magmapper.physics.arrays import Array


@dataclass(frozen=True, eq=False)
class BlockDiagonal:
    """Any of the blocks may have no rows or no columns."""

    blocks: list[Array]

    def _split(self, values: Array) -> list[Array]:
        """Along their last axis, as its rows are."""
        return np.split(values, np.cumsum([len(block) for block in self.blocks])[:-1], axis=-1)

    def scaled(self, factors: Array) -> "BlockDiagonal":
        """Each row by its factor."""
        pairs = zip(self._split(factors), self.blocks, strict=True)
        return BlockDiagonal([own[:, None] * block for own, block in pairs])

    def after(self, left: Array) -> Array:
        """left @ self."""
        pairs = zip(self._split(left), self.blocks, strict=True)
        return np.concatenate([own @ block for own, block in pairs], axis=-1)

    def times(self, right: Array) -> Array:
        """self @ right, for a vector."""
        return BlockDiagonal([block.T for block in self.blocks]).after(right)

    def gram(self) -> Array:
        """selfᵀ self."""
        return block_diag(*[block.T @ block for block in self.blocks])
