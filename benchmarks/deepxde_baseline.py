"""The peer that the PINN is timed against: the same problem, set up in DeepXDE in its usual way.

PyTorch back end; 3-64-64-64-64-3 with sine; div and curl at 1,000 points; centred and scaled data;
3,000 Adam steps at 1e-3, then up to 3,000 of L-BFGS with the loss weighted by 1e4.
"""

import contextlib
import io
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from magmapper.physics.arrays import Array
from tests.harness.cases import Case

STEPS = 3000
SCORE_EVERY = 100


@dataclass(frozen=True)
class Run:
    """The error against time of one fit. The clock stops while the error is measured."""

    times_s: list[float]
    errors_uT: list[float]

    @property
    def seconds(self) -> float:
        return self.times_s[-1]

    @property
    def error_uT(self) -> float:
        return self.errors_uT[-1]

    def seconds_to(self, error_uT: float) -> float:
        """When the error fell to `error_uT` for good; infinite if it did not."""
        above = [index for index, error in enumerate(self.errors_uT) if error > error_uT]
        return [*self.times_s, np.inf][above[-1] + 1 if above else 0]


class Stopwatch:
    """Builds a `Run` from the maps that a fit passes through."""

    def __init__(self, case: Case, clock: Callable[[], float]) -> None:
        self.run = Run([], [])
        self._case, self._clock, self._start = case, clock, clock()

    def score(self, predict: Callable[[Array], Array]) -> None:
        now = self._clock()
        self.run.times_s.append(now - self._start)
        self.run.errors_uT.append(self._case.error_uT(predict))
        self._start += self._clock() - now


def run_deepxde(case: Case, seed: int = 0, clock: Callable[[], float] = time.perf_counter) -> Run:
    """Fit `case`, whose volume is a box. Imports are not timed."""
    os.environ["DDE_BACKEND"] = "pytorch"
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        import deepxde as dde
        import torch._dynamo  # noqa: F401  torch's optimisers load it on first use

        return _fit(dde, case, seed, Stopwatch(case, clock))


def _fit(dde: Any, case: Case, seed: int, stopwatch: Stopwatch) -> Run:
    dde.config.set_random_seed(seed)
    vectors, length = case.readings.field_uT, case.volume.half_size_mm.max()
    mean = vectors.mean(axis=0)
    scale = (vectors - mean).std()

    def scaled(points: Array) -> Any:
        return ((points - case.volume.center_mm) / length).astype(np.float32)

    def maxwell(x: Any, b: Any) -> list[Any]:
        d = [[dde.grad.jacobian(b, x, i=i, j=j) for j in range(3)] for i in range(3)]
        return [d[0][0] + d[1][1] + d[2][2], d[2][1] - d[1][2], d[0][2] - d[2][0], d[1][0] - d[0][1]]

    def predict(points: Array) -> Array:
        return model.predict(scaled(points)) * scale + mean

    class Score(dde.callbacks.Callback):
        def on_epoch_end(self) -> None:
            if model.train_state.step % SCORE_EVERY == 0 or model.opt_name == "L-BFGS":
                stopwatch.score(predict)

    positions, targets = scaled(case.readings.positions_mm), (vectors - mean) / scale
    readings = [dde.icbc.PointSetBC(positions, targets[:, [i]], component=i) for i in range(3)]
    box = dde.geometry.Cuboid(*scaled(case.volume.bounds_mm))
    data = dde.data.PDE(box, maxwell, readings, num_domain=1000)
    model = dde.Model(data, dde.nn.FNN([3, 64, 64, 64, 64, 3], "sin", "Glorot uniform"))
    model.compile("adam", lr=1e-3)
    model.train(iterations=STEPS, callbacks=[Score()])
    dde.optimizers.set_LBFGS_options(maxiter=STEPS)
    model.compile("L-BFGS", loss_weights=[1e4] * 7)
    model.train(callbacks=[Score()])
    stopwatch.score(predict)
    return stopwatch.run
