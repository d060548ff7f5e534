"""The record of a training run. Held-out readings are seen here only, where they can steer nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from magmapper.fit.pinn.loss import Batch, evaluate
from magmapper.fit.pinn.normalisation import Normalisation
from magmapper.fit.pinn.settings import TrainingStep
from magmapper.maps.network import Layer
from magmapper.physics.arrays import Array
from magmapper.progress import pulse

STEP_LIMIT = "reached the step limit"
NO_DESCENT = "no step lowered the loss"


class History:
    """The losses against the step, stage by stage. It also tells `progress` of each record."""

    def __init__(
        self, units: Normalisation, held_out: Sequence[Batch], progress: Callable[[TrainingStep], None] | None
    ) -> None:
        self.stages: list[dict[str, Any]] = []
        self._units, self._held_out, self._progress = units, held_out, progress
        self._rows: list[dict[str, float]] = []

    def begin(self, stage: str) -> None:
        self.stages.append({"name": stage, "steps": 0})

    def record(self, steps: int, layers: Sequence[Layer], losses: dict[str, float]) -> None:
        """Note the state `steps` steps after the last one."""
        self.stages[-1]["steps"] += steps
        step = sum(stage["steps"] for stage in self.stages)
        copy = [(w.detach().double().clone(), b.detach().double().clone()) for w, b in layers]
        if self._held_out:
            losses = losses | {"held_out": evaluate(self._held_out, copy)["data"]}
        self._rows.append({"step": step, "stage": len(self.stages) - 1, **losses})
        pulse()
        if self._progress is not None:
            self._progress(
                TrainingStep(step, self.stages[-1]["name"], losses, lambda: self._units.model(copy))
            )

    def end(self, reason: str) -> None:
        self.stages[-1]["reason"] = reason

    def columns(self) -> dict[str, Array]:
        """A loss is NaN in the stages that do not have it."""
        names = dict.fromkeys(name for row in self._rows for name in row)
        return {name: np.array([row.get(name, np.nan) for row in self._rows]) for name in names}
