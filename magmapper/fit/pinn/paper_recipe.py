"""The paper's three stages: AdamW, L-BFGS with strong Wolfe search, and refinement on |div B| (RAR)."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from magmapper.errors import MagmapperError
from magmapper.fit.pinn.history import NO_DESCENT, STEP_LIMIT, History
from magmapper.fit.pinn.loss import Loss, evaluate
from magmapper.fit.pinn.network import Layer
from magmapper.fit.pinn.settings import PaperSizes, PinnSettings
from magmapper.physics.arrays import Array
from magmapper.physics.volumes import Volume

_STEPS_PER_RECORD = 25
_RAR_CANDIDATES = 10_000
_NOT_FINITE = "the loss stopped being finite"


def fit(loss: Loss, volume: Volume, settings: PinnSettings, history: History) -> tuple[list[Layer], Loss]:
    """The trained layers, and the loss that they were last trained on."""
    sizes, rng = settings.sizes, np.random.default_rng(settings.seed)
    siren = Siren(loss, volume, sizes, rng)
    if settings.physics:
        loss = replace(loss, collocation_mm=volume.random_points(sizes.collocation_points, rng))

    history.begin("AdamW")
    # Single precision is twice as fast, and AdamW ends far above its rounding errors.
    history.end(_adamw(Descent(siren, replace(loss, dtype=torch.float32)), sizes.adamw_steps, history))
    if settings.three_stages:
        history.begin("L-BFGS")
        history.end(_lbfgs(Descent(siren, loss), sizes.lbfgs_steps, history))
    if settings.three_stages and settings.physics:
        added = np.empty((0, 3))
        for index in range(sizes.rar_rounds):
            candidates = volume.random_points(_RAR_CANDIDATES, rng)
            added = np.concatenate([added, most_divergent(siren, loss, candidates, sizes.rar_points)])
            loss = replace(loss, rar_mm=added)
            history.begin(f"RAR {index + 1}")
            history.end(_lbfgs(Descent(siren, loss), sizes.rar_steps, history))
    return siren.frozen(), loss


class Siren:
    """The trainable network. It sees each coordinate in [−1, 1] and gives z-scores, as in the paper."""

    def __init__(self, loss: Loss, volume: Volume, sizes: PaperSizes, rng: np.random.Generator) -> None:
        self._input_scale = loss.tensor(loss.units.length_mm / volume.half_size_mm[:, None])
        # A component that is constant at the readings need not be so between them.
        self._output_scale = loss.tensor(loss.units.fields(loss.readings.field_uT).std(axis=0).clip(min=0.1))
        widths = [3, *[sizes.width] * sizes.layers, 3]
        self.parameters: list[Tensor] = []
        for inputs, outputs in pairwise(widths):
            for shape in ((inputs, outputs), (outputs,)):
                self.parameters.append(loss.tensor(rng.uniform(-1, 1, shape) / math.sqrt(inputs)))
                self.parameters[-1].requires_grad_()

    def layers(self, dtype: torch.dtype = torch.float64) -> list[Layer]:
        """In the units of the loss, which brings in the chain-rule factors of both scalings."""
        first, *middle, weights, bias = self.parameters
        scaled = [first * self._input_scale, *middle, weights * self._output_scale, bias * self._output_scale]
        return [(w.to(dtype), b.to(dtype)) for w, b in zip(scaled[::2], scaled[1::2], strict=True)]

    def frozen(self) -> list[Layer]:
        return [(weights.detach().clone(), bias.detach().clone()) for weights, bias in self.layers()]


class Descent:
    """Evaluates one loss for an optimiser, and remembers the best finite state that it has seen."""

    def __init__(self, siren: Siren, loss: Loss) -> None:
        self.siren, self._dtype, self._batches = siren, loss.dtype, loss.batches()
        self.latest: dict[str, float] = {}
        self.best = {"total": math.inf}
        self._best_parameters: list[Tensor] = []
        if not math.isfinite(self.with_gradient()):
            raise MagmapperError("The network's loss is not finite for these readings.")

    def with_gradient(self, scale: float = 1.0) -> float:
        for parameter in self.siren.parameters:
            parameter.grad = None
        self.latest = evaluate(self._batches, self.siren.layers(self._dtype), gradient_scale=scale)
        if self.latest["total"] < self.best["total"]:
            self.best = self.latest
            self._best_parameters = [parameter.detach().clone() for parameter in self.siren.parameters]
        return scale * self.latest["total"]

    def restore_best(self) -> None:
        for parameter, best in zip(self.siren.parameters, self._best_parameters, strict=True):
            parameter.detach().copy_(best)


def most_divergent(siren: Siren, loss: Loss, candidates_mm: Array, count: int) -> Array:
    divergence = np.trace(loss.units.model(siren.frozen()).gradient(candidates_mm), axis1=1, axis2=2)
    return candidates_mm[np.argsort(-np.abs(divergence))[:count]]


def _adamw(descent: Descent, steps: int, history: History) -> str:
    optimiser = torch.optim.AdamW(descent.siren.parameters, lr=3e-3, weight_decay=1e-4, foreach=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps, eta_min=1e-4)
    history.record(0, descent.siren.layers(), descent.latest)
    reason, recorded = STEP_LIMIT, 0
    for step in range(1, steps + 1):
        optimiser.step()
        schedule.step()
        if not math.isfinite(descent.with_gradient()):
            reason = _NOT_FINITE
            break
        if step % _STEPS_PER_RECORD == 0 or step == steps:
            history.record(step - recorded, descent.siren.layers(), descent.latest)
            recorded = step
    descent.restore_best()
    return reason


def _lbfgs(descent: Descent, steps: int, history: History) -> str:
    # torch drops curvature pairs below a fixed 1e-10, so the loss is scaled up to stay clear of that.
    scale = 1e3 / max(descent.best["total"], 1e-30)
    optimiser = torch.optim.LBFGS(descent.siren.parameters, history_size=50, line_search_fn="strong_wolfe")
    for done in range(0, steps, _STEPS_PER_RECORD):
        count, before = min(_STEPS_PER_RECORD, steps - done), descent.best["total"]
        optimiser.param_groups[0].update(max_iter=count, max_eval=25 * count)
        optimiser.step(lambda: descent.with_gradient(scale))
        is_finite = math.isfinite(descent.latest["total"])
        descent.restore_best()
        history.record(count, descent.siren.layers(), descent.best)
        if not is_finite:
            return _NOT_FINITE
        if descent.best["total"] >= before:
            return NO_DESCENT
    return STEP_LIMIT
