"""Working out a map's summary."""

import numpy as np

from magmapper.fit.bayes.result import BayesFit
from magmapper.maps.field_map import FieldMap
from magmapper.maps.models import Expansion
from magmapper.maps.regions import averaging_points
from magmapper.maps.summary import CHANNEL_NAMES, rms_length
from magmapper.maps.summary_types import HeldOut, Summary
from magmapper.physics.arrays import Array, spread_sample, unit_vectors
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.fields.coil_modes import CoilModes
from magmapper.physics.fields.misalignment import Moved
from magmapper.physics.fields.poles import PoleLayer
from magmapper.physics.fields.windows import Windowed
from magmapper.physics.measurement.instrument import Instrument
from magmapper.physics.measurement.model import Rows, at_places, channel_values, measured_channels
from magmapper.physics.measurement.placement import Placement

_POINTS_PER_AXIS = 7


def summarise(field_map: FieldMap) -> Summary:
    """What can be said of any map, whichever method made it."""
    readings, center = field_map.readings, np.array([field_map.volume.center_mm])
    is_check, has_center = readings.roles == "check", field_map.covers(center)[0]
    return {
        "method": field_map.method,
        "simulated": field_map.simulated,
        "points": int(np.sum(readings.roles == "map")),
        "measured": [CHANNEL_NAMES[channel] for channel in measured_channels(readings)],
        "symmetry": list(readings.context.symmetry),
        "volume": field_map.volume.to_dict(),
        "volume_text": field_map.volume.describe(),
        "covers_whole_volume": field_map.coverage.is_whole,
        "reference_t_s": field_map.reference_t_s,
        "center_uT": field_map.field(center)[0].tolist() if has_center else None,
        "std_center_uT": field_map.std(center)[0].tolist() if has_center and field_map.has_std else None,
        "held_out": _held_out(field_map) if is_check.any() else None,
        "cross_validated_uT": None,
        "self_test": None,
        "error_budget_uT": None,
    }


def summarise_bayes(fit: BayesFit, field_map: FieldMap) -> Summary:
    """What only the Bayesian fit can say."""
    model, test = field_map.model, fit.validation
    assert isinstance(model, Expansion)
    bases = [one for own in model.bases for one in (own.bases if isinstance(own, Windowed) else [own])]
    unmoved = (one.basis if isinstance(one, Moved) else one for one in bases)
    layers = [basis for basis in unmoved if isinstance(basis, PoleLayer)]
    # A position that was read twice is not left out by leaving out one reading.
    which, counts = np.unique(fit.readings.positions_mm, axis=0, return_inverse=True, return_counts=True)[1:]
    alone = (counts[which] == 1) & ~fit.is_outlier
    return {
        "cross_validated_uT": rms_length(fit.misses_uT[alone]) if alone.any() else None,
        "self_test": None
        if test is None
        else {"points": test.count, "rms_uT": test.rms_uT, "cover": test.cover, "widening": test.widening},
        "noise_uT": fit.noise_uT,
        **_errors_over_volume(fit, field_map, model),
        "details": {
            "order": max(basis.order for basis in bases if isinstance(basis, Harmonics)),
            "models_averaged": 1,
            "sources": sum(basis.size for basis in layers),
            "source_depth_mm": min((basis.depth_mm for basis in layers), default=None),
            "coils": list(dict.fromkeys(one.coil.name for one in bases if isinstance(one, CoilModes))),
        },
    }


def _held_out(field_map: FieldMap) -> HeldOut:
    checks = field_map.readings.select(field_map.readings.roles == "check")
    channels = measured_channels(checks)
    values, misses = channel_values(checks)[:, channels], np.nan_to_num(field_map.misses(checks))
    ideal = Rows(Instrument(), Placement.of(checks), channels, at_places(field_map.model.field)).predicted
    vectors = checks.field_uT if np.isfinite(checks.field_uT).all() else values
    variation = rms_length(np.nan_to_num(vectors - np.nanmean(vectors, axis=0)))
    lengths = np.linalg.norm(misses, axis=1)
    return {
        "points": len(checks),
        "rms_uT": rms_length(misses),
        "largest_uT": float(lengths.max()),
        "median_uT": float(np.median(lengths)),
        "worst_mm": checks.positions_mm[lengths.argmax()].tolist(),
        "percent_of_variation": 100 * rms_length(misses) / variation if variation else None,
        "uncorrected_rms_uT": rms_length(np.nan_to_num(values - ideal)),
    }


def _errors_over_volume(fit: BayesFit, field_map: FieldMap, model: Expansion) -> Summary:
    """The rms error in what was measured: by cause, and split into that of the frame and that of the field's
    shape."""
    assert model.error_modes is not None
    points, weights = averaging_points(field_map, per_axis=_POINTS_PER_AXIS)
    if len(fit.extent.across):  # the slab round a plane or line ends where its errors grow
        points = fit.readings.positions_mm[spread_sample(len(fit.readings), _POINTS_PER_AXIS**3)]
        weights = np.full(len(points), 1 / len(points))
    field, gradient, common = (
        model.field(points),
        model.gradient(points),
        field_map.readings.context.common_errors,
    )
    along, roots = unit_vectors(field), np.sqrt(weights)[:, None, None]

    def measured(vectors: Array) -> Array:
        """(points, c, m) from (points, 3, m). |B| counts only where a component is missing."""
        return np.concatenate([vectors, along[:, None] @ vectors], axis=1)[:, fit.channels[:3]]

    modes = measured(roots * model.combine(points, model.error_modes))
    squares = np.sum(modes**2, axis=(0, 1))
    budget: dict[str, float | None] = {
        cause: float(np.sqrt(squares[own].sum())) for cause, own in fit.error_causes().items()
    }
    sensitivities = (
        ("sensor gain", common.gain, field[:, :, None]),
        ("sensor offset", common.offset_uT, np.broadcast_to(np.eye(3), gradient.shape)),
        ("sensor position", common.shift_mm, gradient),
    )
    if not field_map.readings.context.computed:
        budget |= {
            cause: None if error is None else error * float(np.linalg.norm(measured(roots * change)))
            for cause, error, change in sensitivities
        }
    frames = measured(roots * _frame_changes(points - field_map.volume.center_mm, field, gradient))
    frames, flat = frames.reshape(-1, frames.shape[2]), modes.reshape(-1, modes.shape[2])
    directions, sizes, _ = np.linalg.svd(
        frames / np.maximum(np.linalg.norm(frames, axis=0), 1e-300), full_matrices=False
    )
    of_frame = float(np.sum((directions[:, sizes > 1e-6].T @ flat) ** 2))
    return {
        "error_budget_uT": budget,
        "frame_error_uT": of_frame**0.5,
        "shape_error_uT": float(max(squares.sum() - of_frame, 0) ** 0.5),
        "measured_error_uT": float(np.linalg.norm([size or 0.0 for size in budget.values()])),
    }


def _frame_changes(offsets: Array, field: Array, gradient: Array) -> Array:
    """(n, 3, 12): per axis a uniform field, a turn of the vectors, and a turn and shift of their places."""
    turned = np.stack([np.cross(axis, field) for axis in np.eye(3)], axis=2)
    moved = gradient @ np.stack([np.cross(axis, offsets) for axis in np.eye(3)], axis=2)
    return np.concatenate([np.broadcast_to(np.eye(3), turned.shape), turned, moved, gradient], axis=2)
