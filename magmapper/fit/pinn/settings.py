"""What can be chosen about a training run, and what it tells its caller."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from magmapper.errors import InputError
from magmapper.maps.network_model import NetworkModel
from magmapper.physics.arrays import Array

RECIPES = ("fast", "paper")
DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class PaperSizes:
    """The sizes of the paper's recipe. The paper states none, so these are ours."""

    width: int = 64
    layers: int = 4
    collocation_points: int = 1000
    adamw_steps: int = 3000
    lbfgs_steps: int = 1500
    rar_rounds: int = 3
    rar_points: int = 50
    rar_steps: int = 500


@dataclass(frozen=True)
class PinnSettings:
    """How a network is sized and trained."""

    recipe: str = "fast"
    """`fast` chooses its own sizes. `paper` is AdamW, then L-BFGS, then residual-based refinement (RAR)."""
    seed: int = 0
    device: str = "auto"
    physics: bool = True
    """Whether the loss has any Maxwell terms."""
    sensor_terms: bool = True
    """Whether the Maxwell terms also cover the positions of the training readings."""
    three_stages: bool = True
    """Whether the paper's recipe goes on after AdamW."""
    sizes: PaperSizes = PaperSizes()

    def __post_init__(self) -> None:
        for name, allowed in (("recipe", RECIPES), ("device", DEVICES)):
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} must be one of {', '.join(allowed)}, not {getattr(self, name)!r}.")
        if self.seed < 0:
            raise InputError(f"seed must not be negative, but is {self.seed}.")

    @classmethod
    def data_only(cls, **others: Any) -> "PinnSettings":
        """The paper's plain network: the same training without the Maxwell terms."""
        return cls(physics=False, **others)


ABLATIONS = {
    "collocation": PinnSettings("paper", sensor_terms=False, three_stages=False),
    "collocation + three stages": PinnSettings("paper", sensor_terms=False),
    "collocation + sensor terms": PinnSettings("paper", three_stages=False),
    "all": PinnSettings("paper"),
}
"""The four settings that the paper's Figure 6 compares."""


@dataclass(frozen=True)
class TrainingStep:
    """Where a training run stands."""

    step: int
    stage: str
    losses: Mapping[str, float]
    """By name, as in `Trained.history`."""
    model: Callable[[], NetworkModel]
    """Gives the network as it was at this step. It may be called later, from any thread."""


@dataclass(frozen=True)
class Trained:
    """The outcome of a training run."""

    model: NetworkModel
    history: dict[str, Array]
    """Columns of equal length: `step`, `stage` (an index into `details["stages"]`) and each loss."""
    details: dict[str, Any]
    """JSON values: recipe, seed, device, sizes, and `stages`, a list of {name, steps, reason}."""
