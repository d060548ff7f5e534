"""The default recipe: an exact solve for the last layer, then Levenberg–Marquardt until only noise is left.

Two narrow residual sine layers, the trunk, feed one wide sine layer. The trunk starts out passing the
position x on, so that the wide layer holds plane waves of evenly spread directions and frequencies:

    B(x) ≈ Σ_i w_i sin(k_i · x + φ_i)          i = 1 … width

That is enough for a smooth field. `output_layer` solves for the amplitudes w_i, and its marginal likelihood
chooses the hyperparameters: the weight decay, and for few readings the waves' directions. `trunk_step` then
bends the waves to where the field has detail. After each step the damping μ follows the gain ratio g, the
fall of the objective over the fall that was expected:

    μ ← μ max(1/3, 1 − (2g − 1)³)

The marginal likelihood also ends the training. The loss cannot: with few readings it goes on falling while
the map gets no better, since the trunk has more weights than there are values to fit.

Source of the damping rule: H. B. Nielsen, "Damping Parameter in Marquardt's Method", IMM-REP-1999-05. The
recipe itself is not the paper's; only the loss is.

Limits: the width is capped, so detail much finer than the volume is resolved in a few places at most. The
sizes below are empirical, and trade time against error.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from magmapper.errors import MagmapperError
from magmapper.fit.pinn.history import NO_DESCENT, STEP_LIMIT, History
from magmapper.fit.pinn.loss import Batch, Loss
from magmapper.fit.pinn.output_layer import OutputEquations, Solution
from magmapper.fit.pinn.settings import PinnSettings
from magmapper.fit.pinn.trunk_step import TrunkEquations
from magmapper.maps import network
from magmapper.maps.network import Layer
from magmapper.physics.arrays import Array
from magmapper.physics.geometry.volumes import Sphere, Volume

_TRUNK_WIDTH = 12
"""Four triads of axes. The trunk's Jacobian, which is most of a step's time, grows with its square."""
_WIDTH_PER_FOURTH_ROOT, _LEAST_WIDTH, _MOST_WIDTH = 105, 200, 600
"""The wide layer grows slowly with the number of readings, since its solve takes the cube of the width."""
_POINTS_PER_WAVE = 1.1
"""Collocation points inside, and as many on the surface, where a fitted function strays most. At four
residuals a point and three weights a wave, that is nearly three equations per unknown."""
_TRUNK_PHASE = 0.5
"""The size in radians of the trunk's first phases and biases: where a sine is still nearly linear."""
_HIGHEST_FREQUENCY = 0.4
"""In radians per unit length, times the cube root of the width: the number of waves that a volume can tell
apart grows as the cube of the highest frequency."""
_FEW_READINGS = 64
"""Below this the prior decides much of the map, so the marginal likelihood chooses between two: waves in all
directions alike, or waves that favour the axes, as do coils and magnets lined up with the stage."""
_ISOTROPIC, _ALONG_AXES = 1, 3
"""Powers of a direction's components. An odd one above 1 keeps the signs and turns it towards an axis."""
_FIRST_DECAY, _LEAST_DECAY, _MOST_DECAY = 1e-10, 1e-14, 1.0
"""Below the least, rounding errors outweigh the decay. Above the most, the decay outweighs the readings."""
_STEPS_PER_DECAY_CHOICE = 4
"""The best decay moves slowly, and each choice takes several factorisations."""
_FIRST_DAMPING, _DAMPING_GROWTH, _TRIES_PER_STEP = 2.0, 5, 5
"""A cautious first step. One that fails when some hundreds of times shorter has no descent to find."""
_MOST_STEPS = 40
"""Bounds the time, where no other rule ends the training."""
_EXACT = 1e-12
"""A loss that stands for residuals of a millionth of the field's variation."""
_LEAST_GAIN = 0.1
"""In the log marginal likelihood, per step and measured value: a tenth off the error of prediction."""
_ROUGH, _LEAST_GAIN_IF_ROUGH = 1e-4, 0.05
"""While the residuals exceed a hundredth of the field's variation, smaller gains are worth their time."""
_JUDGED_SHARE = 0.5
"""Of the steps so far, and two at least. A long descent has slow stretches, and one must not end it."""
_NOISE_GAIN_PER_WEIGHT = 0.25
"""A weight fitted to pure noise adds ½ to the log likelihood, and a damped step frees half at most."""
_STEPS_AT_NOISE = 3
"""So many in a row must gain no more than noise would, since one short step proves nothing."""


def fit(loss: Loss, volume: Volume, settings: PinnSettings, history: History) -> tuple[list[Layer], Loss]:
    """The trained layers, and the loss that they were trained on."""
    width = int(np.clip(_WIDTH_PER_FOURTH_ROOT * len(loss.readings) ** 0.25, _LEAST_WIDTH, _MOST_WIDTH))
    half = round(_POINTS_PER_WAVE * width)
    collocation = np.concatenate([volume.surface_points(half), volume.even_points(half)])
    if settings.physics:
        loss = replace(loss, collocation_mm=collocation)
    batches = loss.batches()

    history.begin("output layer")
    log_likelihood = -math.inf
    solution: Solution | None = None
    for alignment in (_ISOTROPIC, _ALONG_AXES) if len(loss.readings) < _FEW_READINGS else (_ISOTROPIC,):
        waves = _plane_waves(loss.units.positions(collocation), width, alignment, settings.seed)
        equations = OutputEquations(batches, [(loss.tensor(w), loss.tensor(b)) for w, b in waves])
        trial = _with_best_decay(equations, _FIRST_DECAY if solution is None else solution.decay)
        if trial[0] > log_likelihood:
            log_likelihood, solution = trial
    if solution is None:
        raise MagmapperError("The network's equations have no finite solution for these readings.")
    history.record(1, solution.layers, solution.losses)
    history.end("solved exactly")

    history.begin("Levenberg–Marquardt")
    solution, reason = _train_trunk(batches, 3 * len(loss.readings), solution, log_likelihood, history)
    history.end(reason)
    return solution.layers, loss


def _plane_waves(points: Array, width: int, alignment: int, seed: int) -> list[Layer]:
    """Sine layers that give nearly plane waves over the (n, 3) normalised `points`."""
    rng = np.random.default_rng(seed)
    axes = np.hstack([np.linalg.qr(rng.normal(size=(3, 3)))[0] for _ in range(_TRUNK_WIDTH // 3)])
    first = _TRUNK_PHASE * axes / np.abs(points).max(axis=0)[:, None]
    second = rng.normal(0, _TRUNK_PHASE / math.sqrt(_TRUNK_WIDTH), (_TRUNK_WIDTH, _TRUNK_WIDTH))
    trunk = [(weights, rng.uniform(-_TRUNK_PHASE, _TRUNK_PHASE, _TRUNK_WIDTH)) for weights in (first, second)]
    features = network.hidden_values(trunk, points, np)
    to_position = np.linalg.lstsq(features - features.mean(axis=0), points - points.mean(axis=0))[0]
    directions = Sphere((0.0, 0.0, 0.0), 1.0).surface_points(width).T ** alignment
    directions /= np.linalg.norm(directions, axis=0)
    frequencies = _HIGHEST_FREQUENCY * np.cbrt(width) * np.sqrt((rng.permutation(width) + 0.5) / width)
    return [*trunk, (to_position @ directions * frequencies, rng.uniform(-np.pi, np.pi, width))]


def _with_best_decay(
    equations: OutputEquations, start: float, at_start: tuple[float, Solution] | None = None
) -> tuple[float, Solution | None]:
    """The log marginal likelihood and the solution, after moving the decay by tens while the first grows.

    `at_start` is that pair at `start`, if it is known.
    """

    def scored(decay: float) -> tuple[float, Solution | None]:
        solution = equations.solve(decay) if _LEAST_DECAY / 2 < decay < 2 * _MOST_DECAY else None
        return (equations.log_marginal_likelihood(solution) if solution else -math.inf), solution

    log_likelihood, best = at_start or scored(start)
    for factor in (10.0, 0.1):
        decay = start * factor
        while (trial := scored(decay))[0] > log_likelihood:
            (log_likelihood, best), decay = trial, decay * factor
        if best is not None and best.decay != start:
            break
    return log_likelihood, best


def _train_trunk(
    batches: Sequence[Batch], values: int, solution: Solution, log_likelihood: float, history: History
) -> tuple[Solution, str]:
    """The last solution, and why the training ended. The readings hold `values` numbers."""
    damping, log_likelihoods = _FIRST_DAMPING, [log_likelihood]
    for step in range(1, _MOST_STEPS + 1):
        if solution.objective < _EXACT:
            return solution, "the fit is exact"
        equations = TrunkEquations(solution)
        for _ in range(_TRIES_PER_STEP):
            output = OutputEquations(batches, equations.stepped(damping), near=solution.layers)
            trial = output.solve(solution.decay)
            if trial is not None and trial.objective < solution.objective:
                break
            damping *= _DAMPING_GROWTH
        else:
            return solution, NO_DESCENT
        gain_ratio = (solution.objective - trial.objective) / equations.expected_gain(damping)
        damping *= max(1 / 3, 1 - (2 * gain_ratio - 1) ** 3)
        solution, log_likelihood = trial, output.log_marginal_likelihood(trial)
        if step % _STEPS_PER_DECAY_CHOICE == 0 or log_likelihood == -math.inf:
            log_likelihood, chosen = _with_best_decay(output, trial.decay, (log_likelihood, trial))
            solution = chosen or trial
        log_likelihoods.append(log_likelihood)
        history.record(1, solution.layers, solution.losses)
        if reason := _reason_to_end(np.diff(log_likelihoods), solution, values, equations.size):
            return solution, reason
    return solution, STEP_LIMIT


def _reason_to_end(gains: Array, solution: Solution, values: int, weights: int) -> str | None:
    """`gains` are each step's, in the log marginal likelihood, from moving the trunk's `weights`."""
    # Only values to spare can tell noise from field, and the Maxwell terms have no noise.
    shows_noise = values > weights and 2 * solution.losses["data"] >= solution.losses["total"]
    if shows_noise and gains[-_STEPS_AT_NOISE:].max() < _NOISE_GAIN_PER_WEIGHT * weights:
        return "reached the noise level"
    judged = max(2, int(_JUDGED_SHARE * len(gains)))
    least_gain = _LEAST_GAIN_IF_ROUGH if solution.objective > _ROUGH else _LEAST_GAIN
    if len(gains) >= judged and gains[-judged:].mean() < least_gain * values:
        return "the fit stopped improving"
    return None
