"""What a shim aims for, and how far a field departs from it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from magmapper.analysis.measured import VECTOR, components_text, to_count
from magmapper.errors import InputError
from magmapper.maps.posterior import COMPONENTS, choice
from magmapper.physics.arrays import AXES, Array, as_vectors, unit_vectors
from magmapper.remedies import Remedy

GOALS = ("zero", "uniform", "gradient")
_MAXWELL_SLACK = 0.02
"""Of a stated gradient: what rounding its entries to two digits may leave of divergence or curl."""


@dataclass(frozen=True, eq=False)
class Goal:
    """The field `field_uT` + `gradient_uT_per_mm` · (r − the region's centre)."""

    name: str
    field_uT: Array | None
    """(3,). None leaves the mean field free."""
    gradient_uT_per_mm: Array
    """(3, 3): [i, j] is ∂Bᵢ/∂xⱼ."""
    components: tuple[str, ...]
    """All that counts: some of x, y and z, or strength. Empty until it is known what was measured."""

    @classmethod
    def of(
        cls,
        name: str,
        field_uT: ArrayLike | None = None,
        gradient_uT_per_mm: ArrayLike | None = None,
        component: str | None = None,
    ) -> "Goal":
        """From the arguments of `shim`, which it checks."""
        name = choice("goal", name, GOALS)
        if name == "gradient" and gradient_uT_per_mm is None:
            raise InputError(
                "This goal needs a gradient.", remedies=[Remedy("state it", gradient_uT_per_mm=None)]
            )
        if name != "gradient" and gradient_uT_per_mm is not None:
            raise InputError(
                f"The goal {name} has no gradient.", remedies=[Remedy("aim for one", goal="gradient")]
            )
        if name == "zero" and field_uT is not None:
            raise InputError("The goal zero has no field.", remedies=[Remedy("aim for one", goal="uniform")])
        field_uT = np.zeros(3) if name == "zero" else field_uT
        field = None if field_uT is None else as_vectors(field_uT, "field_uT")[0]
        counted = (choice("component", component, COMPONENTS),) if component else ()
        if counted == ("strength",) and name != "uniform":
            raise InputError("|B| can only be made uniform. Other goals need a component of the field.")
        return cls(name, field, _tensor(0.0 if gradient_uT_per_mm is None else gradient_uT_per_mm), counted)

    def counting(self, measured: tuple[str, ...]) -> "Goal":
        """With all that was `measured`, unless a component was chosen."""
        components = self.components or to_count(measured)
        if components == ("strength",) and self.name != "uniform":
            raise InputError(
                f"Only |B| was measured, and the goal {self.name} needs a component of the field.",
                remedies=[Remedy("rely on what the fit infers of one", component=None)],
            )
        return replace(self, components=components)

    @property
    def component(self) -> str | None:
        """The one that counts, if it is one."""
        return self.components[0] if len(self.components) == 1 else None

    def text(self) -> str:
        """What is minimised."""
        what = components_text(self.components)
        if self.name == "zero":
            return f"the rms of {what}"
        aim = "the stated gradient" if self.name == "gradient" else "a uniform value"
        mean = "free" if self.field_uT is None else "stated"
        return f"the rms departure of {what} from {aim}, with its mean {mean}"

    def wanted(self, offsets_mm: Array, along: Array) -> Array:
        """(n, 3) in µT, at these offsets from the region's centre. |B| is wanted `along` the (n, 3) field."""
        if self.component == "strength" and self.field_uT is not None:
            return float(np.linalg.norm(self.field_uT)) * unit_vectors(along)
        return offsets_mm @ self.gradient_uT_per_mm.T + (0 if self.field_uT is None else self.field_uT)

    def rows(self, fields: Array, weights: Array, along: Array) -> Array:
        """(draws, rows, k) from (draws, n, 3, k), whose sum of squares is the mean square that counts.

        |B| is taken as the component along the (n, 3) field `along`, which is exact at that field.
        """
        if self.component == "strength":
            fields = np.einsum("dnik,ni->dnk", fields, unit_vectors(along))[:, :, None]
        elif self.components != VECTOR:
            fields = fields[:, :, [AXES.index(name) for name in self.components]]
        if self.field_uT is None:
            fields = fields - np.einsum("n,dnik->dik", weights, fields)[:, None]
        return (fields * np.sqrt(weights)[:, None, None]).reshape(len(fields), -1, fields.shape[-1])


def _tensor(given: ArrayLike) -> Array:
    numbers = np.asarray(given, dtype=float).ravel()
    if numbers.size not in (1, 3, 9) or not np.isfinite(numbers).all():
        raise InputError("A gradient is one number (∂Bz/∂z, round about z), three (the diagonal) or nine.")
    if numbers.size == 1:
        numbers = numbers * [-0.5, -0.5, 1]
    tensor = np.diag(numbers) if numbers.size == 3 else numbers.reshape(3, 3)
    if max(abs(np.trace(tensor)), np.abs(tensor - tensor.T).max()) > _MAXWELL_SLACK * np.abs(tensor).max():
        raise InputError(
            "No field has that gradient: it must be symmetric, and its diagonal must sum to zero."
        )
    return tensor
