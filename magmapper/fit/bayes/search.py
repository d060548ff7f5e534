"""The search for the field models that explain the readings best.

Harmonics come first. Unless they plainly suffice, layers of poles are added. The two are compared with a
white noise, since a noise that follows the field could stand in for what harmonics lack. Only then is
anything blamed on the instrument, and each such claim is challenged.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from magmapper.fit.bayes.challenge import (
    MOST_ROUNDS,
    challenged,
    first_rounds,
    needed_flaws,
    overstates_probe,
)
from magmapper.fit.bayes.layered import WORTH_A_LAYER, fit_layers, without_spare_poles
from magmapper.fit.bayes.layers import Surroundings
from magmapper.fit.bayes.smooth import fit_harmonics, has_converged, has_far_sources
from magmapper.fit.bayes.solver import HOPELESS, Solver
from magmapper.fit.bayes.task import Task, extended_to, leaves_only_noise
from magmapper.fit.bayes.twins import with_twins
from magmapper.physics.measurement.model import MAGNITUDE

_READINGS_FOR_HARMONICS, _VALUES_FOR_LAYERS = 500, 7500
"""The most that choose the bases. All the readings are then fitted in those."""
_SHARE_OF_SWEEP, _FEWEST_OF_SWEEP = 0.4, 200
"""A sweep's readings crowd along lines, so this share of them resolves as much as the gaps between allow."""
_UNEVEN_NOISE = 0.1
"""Log evidence per value. A noise whose make-up gains more may be detail of the field."""
_COST_OF_LAYERS = 4.0
"""In log evidence. Their Occam factor is only approximate, and they make a map slow to evaluate."""
_TEMPERATURE, _LEAST_SHARE = 3.0, 0.15
"""Neither model is true, so their evidence is tempered before it weighs them; a lesser share is dropped."""
_MOST_IF_UNSOUND = 2 / 3
_FEW_FLAWS, _MANY_WEIGHTS = 3, 2000
"""Each flaw costs a fresh fit. With more of both, spare poles are shed first, at some loss of accuracy."""


class Found(NamedTuple):
    """The outcome of a search."""

    fits: list[tuple[float, Solver]]
    """Each model's share and its fit to all the readings, the best first."""
    on_sample: Solver
    """The best, on the readings that chose it."""
    surroundings: Surroundings | None
    """Where its poles are, if there are any."""


def search(task: Task, surroundings: Sequence[Surroundings]) -> Found:
    """`surroundings` says where poles may be, each way in turn. A later way must be clearly better."""
    smooth = fit_harmonics(task, task.sample(_READINGS_FOR_HARMONICS))
    if (found := _by_harmonics_alone(task, smooth)) is not None:
        return found
    most = _VALUES_FOR_LAYERS // len(task.problem.channels)
    is_sweep = task.problem.readings.is_sweep
    if is_sweep:
        most = min(most, max(round(_SHARE_OF_SWEEP * len(task.problem.readings)), _FEWEST_OF_SWEEP))
        surroundings = [replace(one, spacing_mm=one.spacing_mm / _SHARE_OF_SWEEP) for one in surroundings]
    problem, to_beat = task.sample(most), -np.inf
    if has_converged(smooth):
        smooth = extended_to(smooth, problem)
        to_beat = (
            -np.inf if smooth.residuals.have_pattern() or overstates_probe(smooth) else smooth.log_evidence
        )
    layered, where = fit_layers(task, problem, smooth, surroundings[0], to_beat), surroundings[0]
    for other in surroundings[1:]:
        rival = fit_layers(task, problem, smooth, other, max(to_beat, layered.log_evidence))
        if rival.log_evidence > max(to_beat, layered.log_evidence) + WORTH_A_LAYER:
            layered, where = rival, other
    shares = _shares(_contest(task, smooth, layered, where))
    complete = []
    for share, fit in shares:
        is_thinned = is_sweep and fit.has_layers and problem is not task.problem
        complete.append(
            (share, extended_to(without_spare_poles(fit, where) if is_thinned else fit, task.problem))
        )
    return Found(complete, shares[0][1], where if any(fit.has_layers for _, fit in shares) else None)


def _by_harmonics_alone(task: Task, smooth: Solver) -> Found | None:
    """None unless they plainly suffice."""
    if (
        smooth.residuals.are_exact()
        and not smooth.present.any()
        and (complete := extended_to(smooth, task.problem)).residuals.are_exact()
    ):
        return Found([(1.0, complete)], smooth, None)
    if not (has_converged(smooth) and has_far_sources(smooth) and leaves_only_noise(smooth)):
        return None
    if overstates_probe(smooth):
        return None
    refined = challenged(copy(smooth).refined(MOST_ROUNDS))
    is_uneven = refined.log_evidence - smooth.log_evidence > _UNEVEN_NOISE * smooth.problem.is_measured.sum()
    if is_uneven or overstates_probe(refined) or (refined.present & refined.is_unexpected).any():
        return None
    complete = extended_to(refined, task.problem)
    return (
        Found([(1.0, complete)], refined, None)
        if complete is refined or not complete.residuals.have_pattern()
        else None
    )


def _contest(task: Task, smooth: Solver, layered: Solver, surroundings: Surroundings) -> list[Solver]:
    """Those that have a chance with a white noise, each settled with any noise and challenged."""
    is_sound = has_converged(smooth)
    is_comparable = len(smooth.problem.readings) == len(layered.problem.readings)
    if is_sound and layered.log_evidence < smooth.log_evidence - HOPELESS:
        _keep_needed_flaws(smooth, layered)
        is_doubtful = smooth.residuals.have_pattern() or overstates_probe(smooth, layered)
        if layered.log_evidence < smooth.log_evidence - HOPELESS and not is_doubtful:
            return [challenged(smooth.refined(MOST_ROUNDS))]
    white = layered.log_evidence
    is_large = layered.problem.field_size > _MANY_WEIGHTS and not layered.is_costly  # or it has shed them
    if is_large and layered.present.sum() > _FEW_FLAWS:
        layered = first_rounds(without_spare_poles(layered, surroundings))
    layered = challenged(layered.refined(MOST_ROUNDS))
    if not task.is_quick and (twinned := with_twins(task, layered, surroundings)) is not None:
        white = max(white, twinned.log_evidence)
        layered = max(layered, twinned.refined(MOST_ROUNDS), key=lambda fit: fit.log_evidence)
    to_beat = white + (-HOPELESS if is_sound else HOPELESS)
    if not is_comparable or smooth.log_evidence < to_beat:
        return [layered]
    _keep_needed_flaws(smooth, layered)
    if smooth.log_evidence < to_beat or (
        smooth.residuals.have_pattern() and not layered.residuals.have_pattern()
    ):
        return [layered]
    smooth = challenged(smooth.refined(MOST_ROUNDS))
    return [layered] if overstates_probe(smooth, layered) else [layered, smooth]


def _keep_needed_flaws(smooth: Solver, layered: Solver) -> None:
    needed = needed_flaws(layered, smooth.present)
    has_lost_flaws = (smooth.present & ~needed).any()
    smooth.bar(~needed)
    smooth.settle(MOST_ROUNDS if has_lost_flaws else 0)


def _shares(fits: list[Solver]) -> list[tuple[float, Solver]]:
    """Where the data cannot choose between models that agree on the instrument, each has a share.

    A series that has not converged can have the better evidence and yet be worse between the readings, so it
    never has the map to itself.
    """
    scores = np.array([fit.log_evidence - _COST_OF_LAYERS * fit.has_layers for fit in fits])
    best, shares = fits[int(scores.argmax())], softmax(scores / _TEMPERATURE)
    is_unsound = len(fits) > 1 and not best.has_layers and not has_converged(best)
    if is_unsound:
        shares = np.clip(shares, 1 - _MOST_IF_UNSOUND, _MOST_IF_UNSOUND)
    agree = all(
        not (fit.present & ~best.present).any() and np.array_equal(fit.noise.is_wild, best.noise.is_wild)
        for fit in fits
    )
    # The mean of two fields that point different ways is weaker than either.
    if not agree or MAGNITUDE in best.problem.channels or shares.min() < _LEAST_SHARE:
        return [(1.0, fits[0] if is_unsound else best)]
    return [(float(shares[index]), fits[index]) for index in np.argsort(-shares)]
