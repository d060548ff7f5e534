"""The paper's three stages: AdamW, L-BFGS with strong Wolfe search, and refinement on |div B| (RAR).

Each stage minimises `loss` over all the weights. A round of residual-based adaptive refinement draws random
points, adds those with the largest |∇·B| to the term `rar`, and runs L-BFGS again.

Source: the paper's section III.2, "Three-Stage Training Strategy".

Limits: the paper states no sizes, rates or initial weights, so those here and in `PaperSizes` are ours.
Stages end by their step counts, not at the noise level, so a long run can fit noise.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from magmapper.errors import MagmapperError
from magmapper.fit.pinn.history import NO_DESCENT, STEP_LIMIT, History
from magmapper.fit.pinn.loss import Loss, evaluate
from magmapper.fit.pinn.settings import PaperSizes, PinnSettings
from magmapper.maps.network import Layer
from magmapper.physics.arrays import Array, chunks
from magmapper.physics.geometry.volumes import Volume
from magmapper.progress import each

_STEPS_PER_RECORD = 25
"""Often enough for a smooth curve and a prompt cancel. Each record copies the network."""
_RAR_CANDIDATES = 10_000
"""Ten times the collocation points, so that they reach into the gaps between those."""
_LEAST_OUTPUT_SCALE = 0.1
"""Of the field's variation. A component that is constant at the readings need not be so between them."""
_FIRST_LEARNING_RATE, _LAST_LEARNING_RATE = 1e-2, 1e-4
"""AdamW's, on a cosine: long strides first, and a quiet end from which L-BFGS can start."""
_WEIGHT_DECAY = 1e-4
"""Slight, since the Maxwell terms already hold the network back."""
_LBFGS_LOSS, _LEAST_LOSS = 1e3, 1e-30
"""torch drops curvature pairs below a fixed 1e-10, so the loss is scaled to start at the first of these."""
_LBFGS_MEMORY = 50
"""Curvature pairs kept. Each costs time in every step."""
_EVALUATIONS_PER_STEP = 25
"""The most that torch's line search takes, so that this limit never cuts a stage short."""


def fit(loss: Loss, volume: Volume, settings: PinnSettings, history: History) -> tuple[list[Layer], Loss]:
    """The trained layers, and the loss that they were last trained on."""
    sizes, rng = settings.sizes, np.random.default_rng(settings.seed)
    # Single precision is twice as fast, and these optimisers end far above its rounding errors.
    loss = replace(loss, dtype=torch.float32)
    siren = Siren(loss, volume, sizes, rng)
    if settings.physics:
        loss = replace(loss, collocation_mm=volume.random_points(sizes.collocation_points, rng))

    def stage(name: str, optimise: Callable[[Descent, int, History], str], loss: Loss, steps: int) -> None:
        descent = Descent(siren, loss)
        history.begin(name)
        try:
            descent.with_gradient()
            history.end(optimise(descent, steps, history))
        except FloatingPointError:
            history.end("the loss stopped being finite")
        descent.restore_best()

    stage("AdamW", _adamw, loss, sizes.adamw_steps)
    if settings.three_stages:
        stage("L-BFGS", _lbfgs, loss, sizes.lbfgs_steps)
    if settings.three_stages and settings.physics:
        added = np.empty((0, 3))
        for index in range(sizes.rar_rounds):
            candidates = volume.random_points(_RAR_CANDIDATES, rng)
            added = np.concatenate([added, most_divergent(siren, loss, candidates, sizes.rar_points)])
            loss = replace(loss, rar_mm=added)
            stage(f"RAR {index + 1}", _lbfgs, loss, sizes.rar_steps)
    return siren.frozen(), loss


class Siren:
    """The trainable network. It sees each coordinate in [−1, 1] and gives z-scores, as in the paper."""

    def __init__(self, loss: Loss, volume: Volume, sizes: PaperSizes, rng: np.random.Generator) -> None:
        self._input_scale = loss.tensor(loss.units.length_mm / volume.half_size_mm[:, None])
        spread = loss.units.fields(loss.readings.field_uT).std(axis=0)
        self._output_scale = loss.tensor(spread.clip(min=_LEAST_OUTPUT_SCALE))
        # Phases over the whole circle give each layer even and odd functions from the start, which trains
        # several times faster than the usual small biases.
        width, bound = sizes.width, 1 / math.sqrt(sizes.width)
        bounds = [((3, width), 1.0), ((width,), math.pi)]
        bounds += [((width, width), bound), ((width,), math.pi)] * (sizes.layers - 1)
        bounds += [((width, 3), bound / 3), ((3,), 0.0)]
        self.parameters = [loss.tensor(rng.uniform(-b, b, shape)).requires_grad_() for shape, b in bounds]

    def layers(self) -> list[Layer]:
        """In the units of the loss, which brings in the chain-rule factors of both scalings."""
        first, *middle, weights, bias = self.parameters
        scaled = [first * self._input_scale, *middle, weights * self._output_scale, bias * self._output_scale]
        return list(zip(scaled[::2], scaled[1::2], strict=True))

    def frozen(self) -> list[Layer]:
        """A copy of `layers` that further training leaves alone."""
        return [(weights.detach().clone(), bias.detach().clone()) for weights, bias in self.layers()]


class Descent:
    """Evaluates one loss for an optimiser, and remembers the best finite state that it has seen."""

    def __init__(self, siren: Siren, loss: Loss) -> None:
        self.siren, self._batches = siren, loss.batches()
        self.latest: dict[str, float] = {}
        self.best = {"total": math.inf}
        self._best_parameters: list[Tensor] = []

    def with_gradient(self, scale: float = 1.0) -> float:
        """`scale` times the loss, whose gradient is left on the parameters."""
        for parameter in self.siren.parameters:
            parameter.grad = None
        self.latest = evaluate(self._batches, self.siren.layers(), gradient_scale=scale)
        if not math.isfinite(self.latest["total"]):
            raise FloatingPointError
        if self.latest["total"] < self.best["total"]:
            self.best = self.latest
            self._best_parameters = [parameter.detach().clone() for parameter in self.siren.parameters]
        return scale * self.latest["total"]

    def restore_best(self) -> None:
        if not self._best_parameters:
            raise MagmapperError("The network's loss is not finite for these readings.")
        for parameter, best in zip(self.siren.parameters, self._best_parameters, strict=True):
            parameter.detach().copy_(best)


def most_divergent(siren: Siren, loss: Loss, candidates_mm: Array, count: int) -> Array:
    """(count, 3): those of the (n, 3) candidates, in mm, at which |div B| is largest."""
    divergence = np.trace(loss.units.model(siren.frozen()).gradient(candidates_mm), axis1=1, axis2=2)
    return candidates_mm[np.argsort(-np.abs(divergence))[:count]]


def _adamw(descent: Descent, steps: int, history: History) -> str:
    optimiser = torch.optim.AdamW(
        descent.siren.parameters, lr=_FIRST_LEARNING_RATE, weight_decay=_WEIGHT_DECAY, foreach=True
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps, eta_min=_LAST_LEARNING_RATE)
    history.record(0, descent.siren.layers(), descent.best)
    for count in each(_strides(steps), history.stages[-1]["name"]):
        for _ in range(count):
            optimiser.step()
            schedule.step()
            descent.with_gradient()
        history.record(count, descent.siren.layers(), descent.latest)
    return STEP_LIMIT


def _lbfgs(descent: Descent, steps: int, history: History) -> str:
    scale = _LBFGS_LOSS / max(descent.best["total"], _LEAST_LOSS)
    optimiser = torch.optim.LBFGS(
        descent.siren.parameters, history_size=_LBFGS_MEMORY, line_search_fn="strong_wolfe"
    )
    for count in each(_strides(steps), history.stages[-1]["name"]):
        before = descent.best["total"]
        optimiser.param_groups[0].update(max_iter=count, max_eval=_EVALUATIONS_PER_STEP * count)
        optimiser.step(lambda: descent.with_gradient(scale))
        descent.restore_best()
        history.record(count, descent.siren.layers(), descent.best)
        if descent.best["total"] >= before:
            return NO_DESCENT
    return STEP_LIMIT


def _strides(steps: int) -> list[int]:
    """The steps between one record and the next."""
    return [part.stop - part.start for part in chunks(steps, _STEPS_PER_RECORD)]
