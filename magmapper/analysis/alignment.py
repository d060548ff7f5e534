"""The shift, rotation and scale that bring a model closest to a map.

    measured(r) = scale · R · model(Rᵀ (r − shift)) + background

They minimise dᵀ (C + λ I)⁻¹ d by Gauss–Newton steps, where d is the difference at points that fill the
common region, C its covariance, and λ the mean square that a plain fit leaves. So a good model is placed by
what the map knows best, and one that misses by far more than the errors by plain least squares. The errors
are the linear response of that minimum to draws of the posterior.

A symmetry of the field, such as the axis of a round coil, makes a singular value of the Jacobian vanish. A
motion counts as open if, taken as far as the region's half-size or one radian, it changes the field no
more than what is unexplained anyway. Nothing is fitted along it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from magmapper.analysis.measured import Counted
from magmapper.analysis.moved_model import BACKGROUND, PARAMETERS, ROTATION, SCALE, SHIFT, MovedModel
from magmapper.analysis.results import Table, cells
from magmapper.errors import InputError
from magmapper.maps.posterior import Uncertain, sampled, with_errors
from magmapper.maps.summary import rms_length
from magmapper.physics.arrays import AXES, Array, rotation_matrix
from magmapper.physics.units import field_unit, vector_text
from magmapper.progress import pulse

_MOST_STEPS, _MOST_HALVINGS, _CONVERGED = 40, 8, 1e-9
_UNEXPLAINED, _RIPPLE = 3.0, 20.0
"""Times the misfit, and times a table's interpolation error, whose ripples are as short as its cells."""
_OPEN_SHARES = 1e-7, 0.1
"""Of the field: a motion that changes it by less is always open, and by more never."""
_OPEN_PARAMETER = 0.05
"""A parameter with more of its square in the open motions has no error to give."""
_CLEARLY_BETTER = 0.5
"""Another start replaces the model's own place only if its misfit is below this share of that one's."""
_OTHER_STARTS, _WORTH_FOLLOWING = 8, 10.0
"""Eight turns of a cube leave an axis in place. A start is followed unless it misses so many times more."""
Weighting = Callable[[Array], Array]
_START_POINTS, _FEWEST_START_POINTS, _START_STEPS = 128, 8, 6


@dataclass(frozen=True, eq=False, kw_only=True)
class Alignment:
    """Where the model lies in the map's frame. A parameter that is `open` has NaN as its error."""

    shift_mm: Array
    std_shift_mm: Array | None
    rotation_deg: Array
    """A rotation vector."""
    std_rotation_deg: Array | None
    scale: float
    std_scale: float | None
    background_uT: Array | None = None
    """A uniform field that the model lacks, if one was fitted."""
    std_background_uT: Array | None = None
    open: tuple[str, ...]
    """Such as shift_z: what the field's symmetry does not fix, wholly or in some combination."""
    open_motions: tuple[str, ...]
    """The same in words, one for each independent motion."""

    def table(self, unit: str | None) -> Table:
        """The parameters, with what is open."""
        texts = [
            *cells(self.shift_mm.round(9), self.std_shift_mm),
            *cells(self.rotation_deg.round(9), self.std_rotation_deg),
            *cells(self.scale, self.std_scale, digits=7),
        ]
        labels, added = ["Shift (mm)", "Rotation (°)"], ""
        if self.background_uT is not None:
            shown = field_unit(self.background_uT, unit)
            texts += cells(self.background_uT, self.std_background_uT, shown)
            labels, added = [*labels, f"Background ({shown.symbol})"], " + background"
        texts = [
            f"{text} (open)" if name in self.open else text
            for name, text in zip(PARAMETERS, texts, strict=False)
        ]
        vectors = texts[SHIFT], texts[ROTATION], texts[BACKGROUND]
        rows = [(label, *own) for label, own in zip(labels, vectors, strict=False)]
        note = f"measured(r) = scale · R · model(Rᵀ(r − shift)){added}, with R given as a rotation vector."
        if self.open_motions:
            note += (
                f" The field's symmetry leaves open {'; '.join(self.open_motions)}. None of that is fitted."
            )
        return Table("Alignment", ("", *AXES), [*rows, ("Scale", texts[SCALE], "", "")], note)


class Motions(NamedTuple):
    """The singular value decomposition of the Jacobian, split into what is fixed and what is open."""

    fields: Array
    """(3n, fixed), orthonormal."""
    solver: Array
    """(fixed, parameters): from amounts of those to changes of the parameters."""
    open: Array
    """(open, parameters), orthonormal."""


class Aligner:
    """Fits at the (n, 3) `points` that the model covers, by the components that are `counted`."""

    def __init__(self, measured: Uncertain, points: Array, background: bool, counted: Counted) -> None:
        self._measured, self._points, self._counted = measured, points, counted
        self._fields = counted.part(measured.field(points))
        self._count = len(PARAMETERS) if background else SCALE + 1
        self._typical_uT = rms_length(self._fields)

    def fit(self, model: Uncertain) -> tuple[MovedModel, Alignment]:
        """The model where it agrees best, and that place with its errors."""
        moved = self._start(model)
        # Moving the model changes what it covers.
        for _ in range(2):
            if not (covered := moved.covers(self._points)).any():
                raise InputError("The model matches the map nowhere: aligning it moved it off the map.")
            points, wanted = self._points[covered], self._fields[covered]
            moved = self._descend(moved, points, wanted, lambda vectors: vectors)
        misfit = wanted - moved.field(points)
        weigh = _weighting(self._errors(moved, points, seed=1), float(np.mean(misfit**2)))
        moved = self._descend(moved, points, wanted, weigh)
        motions = self.motions(moved, points, wanted - moved.field(points))
        # Other draws than made the weights, which would flatter themselves.
        return moved, self._alignment(
            moved, motions, _steps(motions, self._errors(moved, points, seed=2), weigh)
        )

    def _errors(self, moved: MovedModel, points: Array, seed: int) -> Array:
        """(draws, 3n) errors of the misfit."""
        drawn = sampled(self._measured, points, seed=2 * seed)
        drawn = self._counted.part(drawn, drawn[0]) - sampled(moved, points, seed=2 * seed + 1)
        return (drawn[1:] - drawn[0]).reshape(-1, points.size)

    def motions(self, moved: MovedModel, points: Array, misfit: Array) -> Motions:
        """At `points`, where the (n, 3) `misfit` is the map less the model."""
        fields, sizes, ways = np.linalg.svd(moved.jacobian(points, self._count), full_matrices=False)
        left = misfit.ravel() - fields @ (misfit.ravel() @ fields)
        unexplained = _UNEXPLAINED * rms_length(left.reshape(-1, 3)) + _RIPPLE * moved.error_uT(points)
        least = np.clip(unexplained, *np.multiply(_OPEN_SHARES, self._typical_uT))
        fixed = sizes / np.sqrt(len(points)) > least
        ways = np.pad(ways, ((0, 0), (0, len(PARAMETERS) - self._count)))
        return Motions(fields[:, fixed], ways[fixed] / sizes[fixed, None], ways[~fixed])

    def _alignment(self, moved: MovedModel, motions: Motions, errors: Array) -> Alignment:
        """From (draws, parameters) errors."""
        drawn = moved.parameters + np.concatenate([np.zeros((1, len(PARAMETERS))), errors])
        is_open = np.sum(motions.open**2, axis=0) > _OPEN_PARAMETER
        values = np.c_[
            [moved.placed(own).shift_mm() for own in drawn],
            np.degrees(drawn[:, ROTATION]),
            drawn[:, SCALE],
            moved.typical_uT * drawn[:, BACKGROUND],
        ]
        values[1:, is_open] = np.nan
        named: dict[str, slice | int] = {"shift_mm": SHIFT, "rotation_deg": ROTATION, "scale": SCALE}
        if self._count == len(PARAMETERS):
            named["background_uT"] = BACKGROUND
        return Alignment(
            **with_errors(**{name: values[:, part] for name, part in named.items()}),
            open=tuple(name for name, own in zip(PARAMETERS, is_open, strict=True) if own),
            open_motions=tuple(map(_motion_text, _simplest(motions.open))),
        )

    def _start(self, model: Uncertain) -> MovedModel:
        """Where the model is, unless it was drawn along other axes or about another origin."""
        from scipy.spatial.transform import Rotation

        volume, center = self._measured.volume, np.array(self._measured.volume.center_mm)
        origin = MovedModel(model, volume, self._typical_uT, np.eye(len(PARAMETERS))[SCALE], self._counted)
        starts = []
        for turn in sorted(Rotation.create_group("O").as_rotvec(), key=np.linalg.norm):
            turned = rotation_matrix(turn)
            # The model's origin on the map's, or its middle on the map's.
            for shift in np.unique(
                [turned @ center - center, turned @ (center - model.volume.center_mm)], axis=0
            ):
                starts.append(self._scaled(origin.placed(np.r_[shift / origin.size_mm, turn, 1, 0, 0, 0])))
        own_place = self._scaled(origin)
        # A nearly uniform field looks alike from several starts, until each has been followed downhill.
        # Ties, to rounding, go to the smaller turn.
        starts.sort(key=lambda start: float(f"{start[1]:.3g}"))
        best, least = None, np.inf
        for trial, misfit in [own_place, *starts[:_OTHER_STARTS]]:
            if misfit < _WORTH_FOLLOWING * least:
                covered = trial.covers(self._points[:_START_POINTS])
                points, wanted = self._points[:_START_POINTS][covered], self._fields[:_START_POINTS][covered]
                trial = self._descend(trial, points, wanted, lambda vectors: vectors, _START_STEPS)
                if (left := rms_length(wanted - trial.field(points))) < _CLEARLY_BETTER * least:
                    best, least = trial, left
        if best is None:
            raise InputError("The model has no field in the map's volume, wherever it is placed.")
        return best

    def _scaled(self, trial: MovedModel) -> tuple[MovedModel, float]:
        """With its best scale, and the misfit that this leaves."""
        points = self._points[:_START_POINTS]
        if (covered := trial.covers(points)).sum() < _FEWEST_START_POINTS:
            return trial, np.inf
        fields, wanted = trial.field(points[covered]), self._fields[:_START_POINTS][covered]
        if self._count == len(PARAMETERS):
            fields, wanted = fields - fields.mean(axis=0), wanted - wanted.mean(axis=0)
        if not fields.any():
            return trial, np.inf
        scale = np.sum(fields * wanted) / np.sum(fields**2)
        return trial.placed(np.r_[trial.parameters[:SCALE], scale, 0, 0, 0]), rms_length(
            wanted - scale * fields
        )

    def _descend(
        self, moved: MovedModel, points: Array, wanted: Array, weigh: Weighting, most_steps: int = _MOST_STEPS
    ) -> MovedModel:
        misfit = wanted - moved.field(points)
        for _ in range(most_steps):
            pulse()
            step = _steps(self.motions(moved, points, misfit), misfit.reshape(1, -1), weigh)[0]
            if np.abs(step).max() < _CONVERGED:
                break
            for halvings in range(_MOST_HALVINGS):
                trial = moved.placed(
                    moved.parameters + step / max(np.abs(step[:SCALE]).max(), 1) / 2**halvings
                )
                left = wanted - trial.field(points)
                if np.linalg.norm(weigh(left.ravel())) < np.linalg.norm(weigh(misfit.ravel())):
                    moved, misfit = trial, left
                    break
            else:
                break
        return moved


def _weighting(errors: Array, floor: float) -> Weighting:
    """Multiplies by (C / `floor` + I)^(−½), where C is the covariance of the (draws, 3n) `errors`."""
    _, sizes, shapes = np.linalg.svd(errors / np.sqrt(len(errors) or 1), full_matrices=False)
    removed = 1 - np.sqrt(floor / (floor + sizes**2)) if floor else 0 * sizes
    return lambda vectors: vectors - (vectors @ shapes.T * removed) @ shapes


def _steps(motions: Motions, misfits: Array, weigh: Weighting) -> Array:
    """(k, parameters): the changes that best take up (k, 3n) misfits."""
    return weigh(misfits) @ np.linalg.pinv(weigh(motions.fields.T)) @ motions.solver


def _simplest(motions: Array) -> Array:
    """The same span, with each row led by a parameter that the others lack."""
    from scipy.linalg import qr

    if not len(motions):
        return motions
    leading = np.sort(qr(motions, pivoting=True)[2][: len(motions)])
    return np.linalg.solve(motions[:, leading], motions).astype(float)


def _motion_text(motion: Array) -> str:
    kinds = {"a shift along": SHIFT, "a rotation about": ROTATION, "a background along": BACKGROUND}
    least = _OPEN_PARAMETER * motion @ motion
    words = ["the scale"] if motion[SCALE] ** 2 > least else []
    for kind, part in kinds.items():
        if (square := motion[part] @ motion[part]) > least:
            way = (motion[part] / np.sqrt(square)).round(2)
            words.append(
                f"{kind} {AXES[np.abs(way).argmax()] if np.abs(way).max() == 1 else vector_text(way)}"
            )
    return " with ".join(words)
