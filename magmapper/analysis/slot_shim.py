"""Shimming with magnets in slots: from a map and trays to a placement and its predicted evenness."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from magmapper.analysis.measured import components_text, measured_components, onto_readings, require_direction
from magmapper.analysis.slot_choice import Trays, best_placement
from magmapper.analysis.slot_faults import FAULTS, find_faults
from magmapper.analysis.slot_pieces import Piece, Scatter, options_of
from magmapper.analysis.slot_result import Misplaced, SlotShim, WithPieces, ring_axis
from magmapper.analysis.slot_search import Limit
from magmapper.errors import InputError
from magmapper.files.slots import Slots, SlotSource, load_slots
from magmapper.maps.field_map import load_map
from magmapper.maps.posterior import (
    DRAWS,
    Uncertain,
    chosen_component,
    component_name,
    component_of,
    drawn_component,
    origin_of,
    ppm_warning,
    sampled,
    with_errors,
)
from magmapper.maps.regions import Region, region_in, region_text
from magmapper.physics.arrays import AXES, Array, Indices, unit_vectors
from magmapper.physics.cores import one_blas_thread
from magmapper.physics.differences import central_gradient
from magmapper.physics.fields.coils import dipole_fields
from magmapper.physics.geometry.volumes import Volume
from magmapper.progress import stage
from magmapper.remedies import Remedy

_SEARCH_POINTS, _JUDGING_POINTS = 900, 3600
_MOST_OPTIONS = 50_000
"""Of all slots together. Each takes some 40 kB."""
_BATCH_SCATTER = 5
_SAME_PLACE_MM, _SAME_MOMENT = 0.1, 1e-3
"""The second is a share. Both allow for a table that was rounded."""


@stage("Placing the pieces")
@one_blas_thread()
def shim_slots(
    field_map: Uncertain,
    slots: SlotSource | None = None,
    *,
    states: Sequence[float] | str | None = None,
    turn: str | None = None,
    steps: int | None = None,
    region: Region = None,
    component: str | None = None,
    most_pieces: int | None = None,
    piece: str | None = None,
    scatter_percent: float = 1.0,
    scatter_deg: float = 1.0,
    placed: SlotSource | None = None,
    before: Uncertain | str | PathLike[str] | None = None,
) -> SlotShim:
    """What to put in each slot, for the least peak-to-peak variation over a region.

    Args:
        field_map: The magnet as it is now.
        slots: A table with `x_mm,y_mm,z_mm,mx_Am2,my_Am2,mz_Am2`, or rings such as
            "radius=138,count=48,z=-150:150:13,moment=0.22,along=radial".
        states: What may multiply a slot's moment. By default −1, 0 and 1, or with `turn` 0 and 1.
        turn: The axis about which pieces can be turned: "x", "y" or "z".
        steps: The number of angles in a whole turn.
        region: A volume, or text such as "r=90". By default all that the map covers.
        component: "strength" for |B|, or "x", "y" or "z". By default |B|, unless one alone was measured.
        most_pieces: The most that may be in the magnet.
        piece: Their shape, in mm: "cube=6", "cuboid=6x6x3" or "cylinder=6x3". By default dipoles.
        scatter_percent: The standard deviation of their strength.
        scatter_deg: That of their direction, about each axis.
        placed: For a second round, the placement that was in the magnet when `field_map` was made.
        before: With `placed`, the map without any piece, to find those that were put in wrongly.
    """
    if slots is None:
        raise InputError("Shim magnets need slots.", remedies=[Remedy("give a table or rings", slots=None)])
    if before is not None and placed is None:
        raise InputError(
            "An earlier map is for a second round.",
            remedies=[Remedy("say what was put in since", placed=None)],
        )
    if not (0 <= scatter_percent < 100 and 0 <= scatter_deg < 90):
        raise InputError("The pieces' scatter must be from 0 to 100 % and from 0 to 90°.")
    trays, turn = load_slots(slots), turn and turn.lower()
    options, at = options_of(trays.moments_Am2, states, turn, steps), trays.positions_mm
    if options[..., 0].size > _MOST_OPTIONS:
        raise InputError(
            f"Slots times options must be at most {_MOST_OPTIONS:,}, not {options[..., 0].size:,}."
        )
    volume, component = region_in(field_map, region), _component(field_map, component)
    if (is_inside := (volume or field_map.volume).contains(at) & field_map.covers(at)).any():
        raise InputError(
            f"The {trays.name(int(is_inside.argmax()))} lies in {region_text(field_map, volume)}, which "
            "is to be made even. Slots are in mm, in the map's frame.",
            remedies=[Remedy("shim a smaller region", region=None)],
        )
    shape = Piece.of(piece, AXES.index(turn) if turn else ring_axis(at))
    view = _View(
        field_map, volume, component, at, shape, Scatter(scatter_percent / 100, np.radians(scatter_deg))
    )
    earlier = None if placed is None else load_slots(placed)
    planned = np.zeros_like(at) if earlier is None else _moments_in(trays, earlier)
    factors, warnings = view.faults(
        planned, load_map(before) if isinstance(before, str | PathLike) else before
    )
    misplaced = tuple(
        Misplaced(int(slot) + 1, trays.name(int(slot)), at[slot], fault)
        for fault, factor in FAULTS.items()
        for slot in np.flatnonzero(factors == factor)
    )
    present = factors[:, None] * planned
    options = np.concatenate([present[:, None], options], axis=1)
    chosen = best_placement(view.trays(options, most_pieces), fewest_changes=earlier is not None)
    moments = options[np.arange(len(at)), chosen]
    (was, will_be), mean_uT = view.predicted(present, moments)
    if not chosen.any():
        warnings.append("No change of a piece makes this field clearly more even.")
    warnings.append(ppm_warning(component, mean_uT, 1e-6 * will_be[0] * abs(mean_uT)) or "")
    has_errors = len(will_be) > 1
    if not field_map.has_std:
        warnings.append("The map has no error bars, so the prediction's error is that of the pieces alone.")
    return SlotShim(
        **with_errors(before_ppm=was if field_map.has_std else was[:1], after_ppm=will_be),
        interval_ppm=np.quantile(will_be[1:], [0.025, 0.975]) if has_errors else None,
        mean_uT=mean_uT,
        component=component,
        region=volume or field_map.volume,
        region_text=(view.within and f"the readings' {view.within} in ") + region_text(field_map, volume),
        scatter_percent=scatter_percent,
        scatter_deg=scatter_deg,
        pieces=int(moments.any(axis=1).sum()),
        changes=int(np.count_nonzero(chosen)),
        misplaced=misplaced,
        positions_mm=at,
        moments_Am2=moments,
        present_Am2=present,
        turn=turn,
        slots=trays,
        inputs=tuple(Path(one) for one in (trays.path, earlier and earlier.path) if one),
        before=field_map,
        after=WithPieces(field_map, shape, at, present, moments),
        **origin_of(field_map, *(one.text() for one in misplaced), *warnings),
    )


def _component(field_map: Uncertain, given: str | None) -> str:
    require_direction(field_map, "shim magnets")
    component, measured = chosen_component(field_map, given), measured_components(field_map)
    if component not in measured and (component != "strength" or given is None):
        raise InputError(
            f"The map measured {components_text(measured)}, which leaves {component_name(component)} open.",
            remedies=[Remedy("shim what it measured", component=name) for name in measured],
        )
    return component


def _moments_in(trays: Slots, placed: Slots) -> Array:
    """(slots, 3). Rows are matched by place, so they may be sorted, and empty ones left out."""
    from scipy.spatial import KDTree

    distances, slots = KDTree(trays.positions_mm).query(placed.positions_mm)
    if distances.max() > _SAME_PLACE_MM:
        raise InputError(
            f"The placement's {placed.name(int(distances.argmax()))} is not at any of the slots."
        )
    moments = np.zeros_like(trays.moments_Am2)
    moments[slots] = placed.moments_Am2
    return moments


class _View:
    """The map and the pieces, in the component that counts, at points where its extremes can lie."""

    def __init__(
        self,
        field_map: Uncertain,
        volume: Volume | None,
        component: str,
        at: Array,
        piece: Piece,
        scatter: Scatter,
    ) -> None:
        self._map, self._volume, self._component = field_map, volume, component
        self._at, self._piece, self._scatter = at, piece, scatter
        self._points, self.within = self._spread(_SEARCH_POINTS)
        self._drawn = sampled(field_map, self._points)
        self._along = self._direction(self._drawn[0])
        self._couplings = dipole_fields(at, self._along, self._points)

    def _spread(self, count: int) -> tuple[Array, str]:
        """A component has its extremes on the surface. |B| may have its least value inside."""
        volume = self._volume or self._map.volume
        rim = volume.surface_points(count)
        rim = rim[self._map.covers(rim)]
        points = np.concatenate([rim, volume.even_points(count // 10 + max(count - len(rim), 0))])
        points, within = (points, "") if self._volume else onto_readings(self._map, points)
        return points[self._map.covers(points)], within

    def _direction(self, fields: Array) -> Array:
        if self._component == "strength":
            return unit_vectors(fields)
        return np.broadcast_to(np.eye(3)[AXES.index(self._component)], fields.shape)

    def _fields(self, moments: Array) -> Array:
        """(slots, options, n) from (slots, options, 3). Sizes and signs of one direction share their work."""
        if not self._piece.size_mm:
            return moments @ self._couplings.mT
        fields = np.zeros((*moments.shape[:2], len(self._points)))
        for option, own in enumerate(moments.swapaxes(0, 1)):
            for known, other in enumerate(moments.swapaxes(0, 1)[:option]):
                if other.any() and np.allclose(
                    own, (factor := np.sum(own * other) / np.sum(other**2)) * other
                ):
                    fields[:, option] = factor * fields[:, known]
                    break
            else:
                fields[:, option] = np.vecdot(self._piece.fields(self._at, own, self._points), self._along)
        return fields

    def trays(self, options: Array, most_pieces: int | None) -> Trays:
        """From (slots, options, 3) moments, of which the first is what is there."""
        values, is_filled = drawn_component(self._drawn, self._component), np.abs(options).max(axis=2) > 0
        errors = values[1:] - values[0]
        errors -= errors.mean(axis=1, keepdims=True)
        fields, variances = self._fields(options), self._scatter.variance(self._couplings, options)
        fields -= fields[:, :1].copy()
        # The map has measured a piece that stays. One that comes out takes its unknown error with it.
        variances[:, 1:] += variances[:, :1]
        variances[:, 0] = 0
        sizes = np.linalg.norm(options, axis=2).max(axis=1, keepdims=True)
        is_barred = np.linalg.norm(options - options[:, :1], axis=2) <= _SAME_MOMENT * sizes
        is_barred[:, 0] = ~is_filled[:, 0] & is_filled[:, 1:].all(axis=1)
        fewest = int(is_filled[:, 1:].all(axis=1).sum())
        if most_pieces is not None and most_pieces < max(fewest, 1):
            raise InputError(f"With these states, the limit on the pieces must be {max(fewest, 1)} or more.")

        def bend(chosen: Indices) -> Array:
            if self._component != "strength":
                return 0 * values[0]
            added = options[np.arange(len(chosen)), chosen] - options[:, 0]
            total = self._drawn[0] + Piece().fields(self._at, added, self._points).sum(axis=0)
            return np.linalg.norm(total, axis=1) - np.vecdot(total, self._along)

        variance = np.sum(errors**2, axis=0) / max(len(errors), 1)
        limits = [] if most_pieces is None else [Limit(is_filled, most_pieces)]
        return Trays(values[0], variance, fields, variances, is_barred, limits, bend)

    def faults(self, planned: Array, before: Uncertain | None) -> tuple[Array, list[str]]:
        """(slots,) factors of the planned moments, and warnings."""
        factors, filled, points = np.ones(len(planned)), planned.any(axis=1), self._points
        if not filled.any():
            return factors, []
        if before is None:
            return factors, ["Without the map from before, no piece was checked for being in backwards."]
        if not before.covers(points).all() or _component(before, self._component) != self._component:
            raise InputError(
                "The earlier map does not cover the region.",
                remedies=[Remedy("choose one that both cover", region=None)],
            )
        earlier = sampled(before, points, seed=1)
        pieces = self._piece.fields(self._at[filled], planned[filled], points)
        along = self._direction(expected := earlier[0] + pieces.sum(axis=0))
        now, then = drawn_component(self._drawn, self._component), np.vecdot(earlier, along)
        scatter = self._scatter.modes(planned[filled]) @ self._couplings[filled].mT
        errors = [(own[1:] - own[0]) / np.sqrt(len(own)) for own in (now, then)]
        slopes = central_gradient(lambda at: before.field(at, extrapolate=True), points, 1e-3)
        pieces = np.vecdot(pieces, along)
        drifts = np.array([np.ones(len(points)), then[0], *np.einsum("ni,nij->jn", along, slopes)])
        surprise = now[0] - component_of(expected, self._component)
        # Pieces of one batch may all be stronger or weaker than stated.
        batch = _BATCH_SCATTER * self._scatter.strength * pieces.sum(axis=0, keepdims=True)
        errors += [scatter.reshape(-1, len(points)), batch]
        factors[filled], is_explained = find_faults(surprise, pieces, np.concatenate(errors), drifts)
        doubt = (
            "The field changed in a way that the pieces do not explain. Check the slots' places and "
            "moments, and that both maps have one frame."
        )
        return factors, [] if is_explained else [doubt]

    def predicted(self, present: Array, moments: Array) -> tuple[list[Array], float]:
        """The ppm before and after, each (1 + draws,) with the map's own field first; and the mean after."""
        points, changed = self._spread(_JUDGING_POINTS)[0], (present != moments).any(axis=1)
        drawn, at = sampled(self._map, points), self._at[changed]
        added = WithPieces(self._map, self._piece, self._at, present, moments).added
        after = drawn + added(points)
        values = [drawn_component(own, self._component) for own in (drawn, after)]
        modes = np.concatenate([self._scatter.modes(own[changed]) for own in (present, moments)], axis=1)
        if modes.any():
            errors = np.einsum(
                "dkm,kmi->dki", np.random.default_rng(0).standard_normal((DRAWS, *modes.shape[:2])), modes
            )
            couplings = dipole_fields(at, self._direction(after[0]), points)
            scattered = np.tensordot(errors, couplings, ((1, 2), (0, 2)))
            values[1] = values[1] + np.concatenate([0 * scattered[:1], scattered])
        inside = (self._volume or self._map.volume).even_points(_SEARCH_POINTS)
        inside = inside[self._map.covers(inside)]
        inside = inside if self._volume else onto_readings(self._map, inside)[0]
        fields = self._map.field(inside, extrapolate=True)
        means = [float(component_of(own, self._component).mean()) for own in (fields, fields + added(inside))]
        return [
            1e6 * np.ptp(own, axis=1) / abs(mean) for own, mean in zip(values, means, strict=True)
        ], means[1]
