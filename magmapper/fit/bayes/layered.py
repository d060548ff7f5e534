"""The fit in harmonics and layers of poles, which can follow any source-free field."""

from dataclasses import replace

import numpy as np

from magmapper.fit.bayes.challenge import first_rounds
from magmapper.fit.bayes.layers import Surroundings, layer_widths
from magmapper.fit.bayes.linearisation import Problem
from magmapper.fit.bayes.noise import Noise
from magmapper.fit.bayes.smooth import has_converged
from magmapper.fit.bayes.solver import HOPELESS, Solver
from magmapper.fit.bayes.task import Task, is_quiet, judged_residuals, leaves_only_noise
from magmapper.physics.arrays import Array
from magmapper.physics.fields.poles import PoleLayer, PoleLines
from magmapper.progress import stage

WORTH_A_LAYER = 10.0
"""The log evidence that a layer beyond the readings' spacing must add."""
_MOST_LAYERS, _MOST_FURTHER_LAYERS = 7, 2
"""Down to the readings' spacing, and beyond it where they are closer together in places."""
_WORTH_PER_VALUE = 0.02
"""A layer that adds less to the log evidence lowers the noise by under 2 %."""
_AMPLE, _AMPLE_FOR_LAST = 8.0, 2.5
"""Rows per resolved weight at which finer layers could add nothing that the residuals would not show. Fewer
do for a costly layer that is finer than the readings' spacing, since it has only the last detail to add."""
_FAINT, FAINT_SO_FAR = 0.3, 0.01
"""A pole is dropped if what it adds to the others, over all readings, is below this share of the noise. Until
the last layer is there, most of that noise is still field."""
_MOST_FOR_LARGE = 3000
"""Up to so many values, a step's cost grows only in proportion to the poles, so a layer may be large."""
FIRST_STEPS = 4
"""Enough to show where a layer's sources are."""
_LARGEST_START = 4.0
"""Flaw weights from a model that was not yet enough are cut to this many standard deviations."""


@stage("Adding near sources")
def fit_layers(
    task: Task, problem: Problem, smooth: Solver, surroundings: Surroundings, to_beat: float
) -> Solver:
    """Add layers until the readings are explained or can tell no more, with a white noise.

    Args:
        task: What is fitted.
        problem: Its readings, or a sample.
        smooth: The fit in harmonics, to start from.
        surroundings: Where poles may be.
        to_beat: A log evidence. The rounds end early if it is out of reach.
    """
    others, count = (task.harmonics(), *smooth.problem.bases[1:]), int(problem.is_measured.sum())
    noise = Noise.white(problem, smooth.noise.variance**0.5)
    if len(problem.readings) == len(smooth.problem.readings):
        noise = replace(
            noise, wild=np.maximum(smooth.noise.isolated_wild(problem.readings.positions_mm), noise.wild)
        )

    def begun(layers: list[PoleLayer], last: Solver, steps: int | None = None) -> Solver:
        """Each set of layers starts from no hyperparameters: those of the last would keep its faults."""
        is_credible = last.has_layers or has_converged(last)
        flaw_weights = np.clip(last.estimate.flaw_weights, -_LARGEST_START, _LARGEST_START) * is_credible
        estimate = replace(last.estimate, flaw_weights=flaw_weights)
        fit = task.solver(problem, (*others, *layers), estimate, noise)
        fit.noise = fit.low_noise()
        fit.improve(may_flag=False, may_choose=False, most_steps=steps)
        return fit

    layers = surroundings.lines()
    last, depth_mm = smooth, surroundings.deepest_mm
    while depth_mm > surroundings.shallowest_mm and depth_mm > surroundings.deepest_mm / 2**_MOST_LAYERS:
        interest = None
        if depth_mm < surroundings.deepest_mm and not surroundings.has_room(depth_mm, count):
            before, last = last, begun(layers, last, FIRST_STEPS)
            is_last = last.is_costly and depth_mm / 2 <= surroundings.shallowest_mm
            if _is_enough(last, before, _AMPLE_FOR_LAST if is_last else _AMPLE):
                return first_rounds(_thinned(last, surroundings), to_beat)
            interest, layers = layer_widths(last)[-1], _layers_of(_thinned(last, surroundings, FAINT_SO_FAR))
        is_wanted = last.is_costly and count <= _MOST_FOR_LARGE and last.has_spare_rows()
        layers.append(surroundings.layer(depth_mm, count, interest, may_be_large=is_wanted))
        depth_mm /= 2
    last = first_rounds(_thinned(begun(layers, last), surroundings), to_beat)
    if (coarser := _without_idle_layers(last, to_beat)) is not last:
        return coarser
    for _ in range(_MOST_FURTHER_LAYERS):
        if not (last.has_spare_rows() and judged_residuals(last).have_fine_pattern()):
            break
        layers, worth_it = _layers_of(last), last.log_evidence + max(WORTH_A_LAYER, _WORTH_PER_VALUE * count)
        layers.append(surroundings.layer(depth_mm, count, layer_widths(last)[-1] if layers else None))
        finer, depth_mm = first_rounds(_thinned(begun(layers, last), surroundings), worth_it), depth_mm / 2
        if finer.log_evidence < worth_it:
            break
        last = finer
    return last


def _without_idle_layers(fit: Solver, to_beat: float) -> Solver:
    """A layer that is finer than the field follows the noise, and cautious steps are slow to give that up."""
    while len(pole_widths(fit)) > 1 and fit.log_evidence > to_beat - HOPELESS:
        bases = fit.problem.bases[:-1]
        coarser = fit.restricted(bases, np.arange(sum(basis.size for basis in bases)))
        coarser.improve(may_flag=False, may_choose=False)
        if (
            coarser.log_evidence < fit.log_evidence - HOPELESS
            or first_rounds(coarser).log_evidence < fit.log_evidence
        ):
            break
        if coarser.residuals.have_pattern():
            break
        fit = coarser
    return fit


def _is_enough(fit: Solver, before: Solver, ample: float) -> bool:
    """Whether readings that are many show that a further layer would have nothing to follow."""
    if not (fit.has_spare_rows() and is_quiet(fit)):
        return False
    count = fit.optimum.posterior.system.count
    gained_little = before.has_layers and fit.log_evidence - before.log_evidence < _WORTH_PER_VALUE * count
    if gained_little:
        # Misses that the last layer did nothing for are the long tails of the noise.
        suspects = fit.residuals.suspects
        if not fit.residuals.have_fine_pattern(suspects if suspects >= before.residuals.suspects else 1):
            return True
    return fit.has_spare_rows(ample) and leaves_only_noise(fit)


def _layers_of(fit: Solver) -> list[PoleLayer]:
    return [basis for basis in fit.problem.bases if isinstance(basis, PoleLayer)]


def pole_widths(fit: Solver) -> list[tuple[PoleLayer, Array]]:
    """`layer_widths`, but for lines."""
    return [(layer, widths) for layer, widths in layer_widths(fit) if not isinstance(layer, PoleLines)]


def _thinned(fit: Solver, surroundings: Surroundings, faint: float = _FAINT) -> Solver:
    """Without the poles that others can stand in for."""
    return without_spare_poles(fit, surroundings, faint) if fit.is_costly else fit


def without_spare_poles(fit: Solver, surroundings: Surroundings, faint: float = _FAINT) -> Solver:
    """The same estimate, ready to be fitted to more readings."""
    each, bases, members, start = iter(surroundings.distinct_poles(fit, faint)), [], [], 0
    for basis in fit.problem.bases:
        kept = next(each) if isinstance(basis, PoleLayer) else np.arange(basis.size)
        if len(kept):
            bases.append(basis.select(kept) if isinstance(basis, PoleLayer) else basis)
            members.append(start + kept)
        start += basis.size
    return fit.restricted(tuple(bases), np.concatenate(members))
