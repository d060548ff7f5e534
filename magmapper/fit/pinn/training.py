"""Train a network on readings. Importing this module does not import torch."""

from collections.abc import Callable
from contextlib import nullcontext
from importlib import import_module
from types import ModuleType

import numpy as np

from magmapper.errors import InputError, require_extra
from magmapper.fit.pinn.normalisation import Normalisation
from magmapper.fit.pinn.settings import PinnSettings, Trained, TrainingStep
from magmapper.physics.cores import one_blas_thread
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.readings import Readings
from magmapper.progress import stage

MOST_READINGS = 100_000
"""Time grows in proportion to the readings, and a network of this size gains nothing from more."""
_DEFAULTS = PinnSettings()
_MANY_READINGS = 300
"""An estimate of where a default fit gets long enough to gain from a GPU or from several threads."""


def load_trainer(recipe: str = "fast") -> ModuleType:
    """Import torch and the recipe. That takes longer than a small fit, so call this before timing one."""
    require_extra("pinn", "torch")
    return import_module(f"magmapper.fit.pinn.{recipe}_recipe")


@stage("Training the network")
@one_blas_thread()  # or its idle threads would spin on the cores that torch needs
def train(
    readings: Readings,
    volume: Volume,
    settings: PinnSettings = _DEFAULTS,
    *,
    held_out: Readings | None = None,
    progress: Callable[[TrainingStep], None] | None = None,
) -> Trained:
    """Fit all of `readings`, with Maxwell's equations enforced throughout `volume`.

    The loss at `held_out` is recorded and has no effect. An exception raised by `progress` ends the training.
    """
    require_trainable(readings)
    if np.isnan(readings.field_uT).any():
        raise InputError("A network is trained on whole vectors, and these readings lack components.")
    recipe = load_trainer(settings.recipe)
    import torch

    from magmapper.fit.pinn.dense import one_torch_thread
    from magmapper.fit.pinn.history import History
    from magmapper.fit.pinn.loss import Loss

    device = choose_device(settings, len(readings), has_gpu=torch.cuda.is_available())
    units = Normalisation.of(volume, readings.field_uT)
    loss = Loss(units, readings, torch.device(device), sensor_terms=settings.sensor_terms)
    history = History(units, loss.on(held_out).batches() if held_out else [], progress)
    with nullcontext() if _is_long(settings, len(readings)) else one_torch_thread():
        layers, loss = recipe.fit(loss, volume, settings, history)
    details = {
        "recipe": settings.recipe,
        "seed": settings.seed,
        "device": device,
        "stages": history.stages,
        "sizes": {
            "widths": [len(bias) for _, bias in layers[:-1]],
            "weights": sum(weights.numel() + len(bias) for weights, bias in layers),
            "collocation_points": 0 if loss.collocation_mm is None else len(loss.collocation_mm),
            "rar_points": 0 if loss.rar_mm is None else len(loss.rar_mm),
        },
        "field_scale_uT": units.scale_uT,
        "length_scale_mm": units.length_mm,
    }
    return Trained(units.model(layers), history.columns(), details)


def choose_device(settings: PinnSettings, readings: int, *, has_gpu: bool) -> str:
    """`auto` leaves a small default fit on the CPU, where it ends before a GPU would have started up."""
    if settings.device == "cuda" and not has_gpu:
        raise InputError("torch finds no CUDA GPU on this computer. Use the device auto or cpu.")
    if settings.device != "auto":
        return settings.device
    return "cuda" if has_gpu and _is_long(settings, readings) else "cpu"


def _is_long(settings: PinnSettings, readings: int) -> bool:
    return settings.recipe == "paper" or readings >= _MANY_READINGS


def require_trainable(readings: Readings) -> None:
    """Refuse too many readings, before any work is done on them."""
    if len(readings) > MOST_READINGS:
        raise InputError(
            f"A network takes up to {MOST_READINGS} readings, not {len(readings)}. "
            "Use the method bayes, or a smaller region."
        )
