"""Where the inference starts: from a quick fit in harmonics alone.

The evidence has many peaks. If that fit's spectrum falls as that of far sources does, the poles start few and
faint. If not, they start with the whole field, and the harmonics keep only their low degrees. Few readings
also start from deep poles alone. If poles leave a small job noisy, harmonics with large flaws are tried too,
and the evidence chooses.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import isqrt

import numpy as np

from magmapper.fit.bayes.cells import Cell, Partition
from magmapper.fit.bayes.field_model import FieldModel
from magmapper.fit.bayes.flaw_sizes import Belief
from magmapper.fit.bayes.inference import FIRST_VALUES, MOST_DETAILS, WORTH_WEIGHING, Inference
from magmapper.fit.bayes.layers import Surroundings
from magmapper.fit.bayes.linearisation import Estimate, Problem
from magmapper.fit.bayes.noise import neighbour_correlation
from magmapper.fit.bayes.patch_size import divided
from magmapper.fit.bayes.patchwork import Patchwork
from magmapper.fit.bayes.solution import QUIET, SHOWN, SLACK, Solution, best_of
from magmapper.fit.extent import Extent
from magmapper.physics.arrays import Array, Vector, as_triple, nodes_of, unit_vectors
from magmapper.physics.fields.bases import Basis, Harmonics
from magmapper.physics.fields.sums import combined
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.model import MAGNITUDE
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.priors import FieldScale
from magmapper.physics.readings import Readings
from magmapper.progress import stage

_LOW_ORDER, _ORDERS, _MOST_TERMS = 6, (11, 15), 800
"""Beside strong poles; and alone, a little above what the readings can fix, within so many for all the
fields."""
_VALUES, _ROUNDS = 900, 4
_FAR = 1.5
"""The distance of far sources from the centre, in the volume's reach."""
_ENCLOSED, _PAIRS = 10.0, 60
"""An error is greatest on the boundary. So if it grows this much between pairs of readings, these leave a
gap, such as a tube's end, and harmonics are free to put a source in it."""
_MANY, _MUCH = 110, 0.5
"""Degrees of freedom, or their share of few values. Poles may follow so much detail with fewer."""
_SIGNIFICANT = 4.0
"""In the scatter that noise gives a correlation. Pairs that count twice make that up to √2 times larger."""
_HOPELESS = 0.1
"""A share of the field's variation that harmonics leave unexplained."""
_CLEARLY = 20.0
"""More log evidence than harmonics could still gain."""
_FEW_POLES, _POLES_PER_VALUE, _FIRST_POLES, _PIECE_POLES = 80, 3, 800, 1050
_FEW_VALUES, _DEEP_START = 500, 8.0
"""With so few, the start matters and a second is cheap. Its variances grow as this power of the depth."""
_PATCH_ORDER, _PATCH_LEVEL = 4, 2.0
_WORTH_PATCHES = 2500
"""With fewer values, one piece is quick whatever their detail."""


def infer(
    problem: Problem,
    volume: Volume,
    extent: Extent,
    described: Sequence[Basis],
    scales: Sequence[FieldScale],
    direction: Vector | None,
) -> Solution:
    """The finished inference."""
    surroundings = Surroundings.of(extent, volume)

    def model(order: int) -> FieldModel:
        harmonics = Harmonics.around(volume, order, axial=True, symmetry=surroundings.symmetry)
        return FieldModel.of([harmonics, *described], scales, surroundings)

    values, some = problem.values.size, problem.select(problem.sample(_VALUES))
    order = int(np.clip(min(isqrt(values) - 2, isqrt(_MOST_TERMS // len(scales)) - 1), *_ORDERS))
    smooth = Inference(
        some,
        model(order),
        _first_estimate(some, model(_LOW_ORDER), volume, direction),
        QUIET * FieldScale.of(some.values).variation,
    )
    smooth.beliefs |= {flaw: Belief.beforehand(flaw, True) for flaw in smooth.beliefs if flaw.family}
    with stage("Fitting harmonics"):
        smooth.advance([])  # what a flaw does depends on the field
        for _ in range(_ROUNDS):
            smooth.advance(smooth.present)
            if (
                _decay(smooth) > 1
                or smooth.noise.variance > (_HOPELESS * smooth.variation) ** 2
                or smooth.gain < WORTH_WEIGHING
            ):
                break
    # A large noise may be the detail of near sources.
    is_open, found = _error_growth(smooth) > _ENCLOSED, list[Solution]()
    if is_open or _decay(smooth) >= 1 / _FAR or not smooth.is_quiet:
        near = best_of(found := _near(problem, extent, model(_LOW_ORDER), smooth))
        if values > _VALUES or (is_open and near.is_quiet):
            return near
        # What spoilt the quick fit may be a large flaw, and no detail at all.
        for _ in range(0 if near.is_quiet else 2 * _ROUNDS):
            smooth.advance(list(smooth.beliefs), weigh=True)
        if near.log_evidence > smooth.log_evidence + _CLEARLY:
            return near
    noise_uT = smooth.noise.variance**0.5
    faint = smooth.model.with_layers(_FEW_POLES, 2 * np.log(noise_uT / smooth.variation))
    far = Inference(problem, faint, smooth.estimate, noise_uT).knowing(smooth).run()
    if not found and _may_miss_detail(far, smooth):
        found = _near(problem, extent, model(_LOW_ORDER), far)
    return best_of([*found, far])


def _may_miss_detail(far: Inference, smooth: Inference) -> bool:
    """Whether poles are worth trying too. A spectrum can fall and rise again, as in a ring of magnets."""
    values = far.problem.values.size
    has_many_terms = smooth.details > (_MUCH * values if values <= _FEW_VALUES else _MANY)
    # Outliers, or a flaw that gains little, may stand in for detail that only poles can follow.
    odds = [far.beliefs[flaw].log_odds for flaw in far.present if not flaw.family]
    has_weak_flaw = min(odds, default=np.inf) < SHOWN + SLACK * far.details
    if values <= FIRST_VALUES and (has_many_terms or has_weak_flaw or far.noise.is_outlier.any()):
        return True
    residuals, positions_mm = far.seen.residuals / far.noise.sigmas, far.problem.readings.positions_mm
    return neighbour_correlation(residuals, positions_mm) > _SIGNIFICANT * (far.redundancy / values) ** 0.5


def _near(problem: Problem, extent: Extent, model: FieldModel, smooth: Inference) -> list[Solution]:
    """Fits from poles that could make all of the field, in one piece or in patches."""
    start = replace(smooth.estimate, flaws={})
    described, variation = model.bases[1:], FieldScale.of(problem.values).variation

    def poles(own: Problem, most: int) -> int:
        return max(
            min(most, _POLES_PER_VALUE * own.values.size + _FEW_POLES) // len(model.scales), _FEW_POLES
        )

    def patch(partition: Partition, cell: Cell) -> Inference:
        own = problem.select(partition.patch(cell))
        around = model.surroundings.part(own.readings.positions_mm, partial(partition.reaches, cell))
        low, high = around.body.points.min(axis=0), around.body.points.max(axis=0)
        local = Harmonics(
            as_triple((low + high) / 2), np.linalg.norm(high - low) / 2, _PATCH_ORDER, False, around.symmetry
        )
        share = FieldScale.of(own.values).variation / variation
        scales = [replace(one, variation=share * one.variation) for one in model.scales]
        first = FieldModel.of([local, *described], scales, around)
        return Inference(own, first.with_layers(poles(own, _FIRST_POLES), _PATCH_LEVEL, close=True), start)

    is_large = problem.values.size > FIRST_VALUES
    first = model.with_layers(poles(problem, _PIECE_POLES), _PATCH_LEVEL * is_large, close=is_large)
    piece = Inference(problem, first, start)
    if problem.values.size <= _FEW_VALUES:
        # Shallow poles could take up an outlier or a flaw for good. Deep ones cannot, but may miss a source.
        deep = Inference(problem, model.with_layers(poles(problem, _PIECE_POLES), power=_DEEP_START), start)
        deep.noise = replace(deep.noise, factors=smooth.noise.factors)
        return [piece.trusting().run(), deep.run()]
    if smooth.is_quiet and len(smooth.problem.readings) == len(piece.problem.readings):
        piece.noise = replace(piece.noise, factors=smooth.noise.factors)
    whole = Partition.whole(problem.readings.positions_mm, len(problem.channels), extent)
    # |B| leaves each patch a direction of its own, and such vectors blend to a weaker one.
    can_blend = not np.array_equal(problem.channels, [MAGNITUDE])
    # A sample of many readings may miss their detail altogether, and take it for noise.
    if (
        problem.values.size > _WORTH_PATCHES
        and whole.is_divisible
        and can_blend
        and (
            piece.find(MOST_DETAILS).details > MOST_DETAILS / (1 + is_large)
            or (is_large and not piece.is_quiet)
        )
    ):
        misses = problem.compare(piece.estimate, np.zeros((*problem.values.shape, 3))).residuals
        if found := divided(whole, patch, piece, misses):
            return [Patchwork(problem, found[0], patch, found[1])]
    return [piece.run()]


def _decay(fit: Inference) -> float:
    """The spectrum's ratio from one degree to the next: the reach over the sources' distance."""
    harmonics, model = fit.problem.bases[0], fit.model
    assert isinstance(harmonics, Harmonics)
    widths = fit.problem.by_field(model.prior.widths(model.hyperparameters))[: harmonics.size]
    power = np.sum((widths * np.abs(fit.problem.mix).max(axis=0)) ** 2, axis=1)
    power = np.bincount(harmonics.degrees.astype(int), power)[2 : _ORDERS[0]]
    # Pairs of degrees, since symmetry can empty every other one.
    return float((power[-2:].sum() / power[:2].sum()) ** (0.5 / (len(power) - 2)))


def _error_growth(fit: Inference) -> float:
    """The rms error of what the probe would read halfway between two readings, over that at one."""
    problem = fit.problem
    one, other = np.random.default_rng(0).integers(len(problem.readings), size=(2, _PAIRS))
    some = problem.select(one)
    halfway_mm = (some.readings.positions_mm + problem.readings.positions_mm[other]) / 2

    def error(readings: Readings) -> float:
        jacobian = some.tangent(fit.estimate, Placement.of(readings), some.mix).jacobian
        return float(fit.point.posterior.variances(jacobian[some.is_measured]).mean()) ** 0.5

    return error(replace(some.readings, positions_mm=halfway_mm)) / error(some.readings)


def _first_estimate(
    problem: Problem, model: FieldModel, volume: Volume, direction: Vector | None
) -> Estimate:
    """|B| is linear only about some direction, so each that may be right is tried."""
    uniform, fields = Harmonics.around(volume, 1), len(model.scales)
    if MAGNITUDE not in problem.channels:
        return Estimate((uniform,), np.zeros((3, fields)))
    trials = []
    for start in np.nanmedian(problem.values[:, -1]) * _directions(problem.readings, direction):
        coefficients = np.outer(start @ uniform.fields(np.zeros((1, 3)))[0], np.eye(fields)[0])
        trials.append(Inference(problem, model, Estimate((uniform,), coefficients)))
    if len(trials) == 1:
        return trials[0].estimate
    for trial in trials * _ROUNDS:
        trial.advance([])
    best = max(trials, key=lambda trial: trial.log_evidence).estimate
    if len(problem.channels) > 1:
        return best
    # |B| cannot tell a field from its opposite, so its largest component is taken to be positive.
    central = combined(best.bases, np.array([volume.center_mm]), best.coefficients)[0] @ problem.mix[0]
    return replace(best, coefficients=best.coefficients * np.sign(central[np.abs(central).argmax()] or 1))


def _directions(readings: Readings, stated: Vector | None) -> Array:
    """(k, 3) unit vectors. Of two opposite directions, only one is tried."""
    known = readings.field_uT
    has_value = ~np.isnan(known).all(axis=0)
    if stated is not None or has_value.all():
        return unit_vectors(
            np.array([np.nanmedian(known, axis=0) if stated is None else stated], dtype=float)
        )
    # The axes, and the diagonals of a cube's faces and body, with the signs that components show.
    directions = nodes_of([np.array([0.0, 1, -1])] * 3)[1:]
    leading = directions[np.arange(len(directions)), (directions != 0).argmax(axis=1)]
    agreement = directions[:, has_value] @ np.nanmedian(known[:, has_value], axis=0)
    return unit_vectors(directions[(agreement > 0) | (agreement == 0) & (leading > 0)])
