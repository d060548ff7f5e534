"""Standard errors at many points, from a small expansion of the error modes in each cell of the volume.

With Mᵢ(x) the row of all the modes' components i, σᵢ = |Mᵢ|. That takes members × modes operations at each
point, which is up to a million. But every mode is source-free, so within a small box

    Mᵢ(x) = Hᵢ(x) A + Eᵢ(x)

with one or two hundred solid harmonics H, their amplitudes A and a remainder E. Only A Aᵀ matters, and a few
dozen of its eigenvectors carry it. E is harmonic, so |Eᵢ| is largest on the box's surface. With εᵢ its size
there, the triangle inequality gives

    | σᵢ − |Hᵢ A| | ≤ εᵢ          and for the error along a unit vector u, Σᵢ |uᵢ| εᵢ.

A point takes a cell's value only if that bound is within TOLERANCE of it. Otherwise it passes to one half of
the cell, and in the end to the whole sum. E is mostly orthogonal to H A, so errors are far below the bound.

Limits: ε is measured at a sample of the surface, with errors drawn at random, so it is an estimate. Outside
the volume a cell could hold one of the map's poles, so points there take the whole sum.

Grids take `tabulation.py` on top of this, and neither can do the other's job. In CPU seconds: by cells alone,
a 200³ export of the simulated rig takes 13 in place of 3, and a slice of errors near a source 1.1 in place of
0.13. Without cells, the errors at 10⁶ scattered points near that source take 120 in place of 8.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from magmapper.maps.blocks import JOBS_AT_ONCE, in_blocks
from magmapper.maps.error_modes import ErrorModes
from magmapper.maps.local_harmonics import BoxFit
from magmapper.physics.arrays import Array, Indices, Mask, chunks
from magmapper.physics.cores import in_parallel, one_blas_thread
from magmapper.physics.fields.windows import Windowed
from magmapper.physics.geometry.volumes import Volume
from magmapper.progress import pulse, stage

TOLERANCE = 1e-2
"""Of each standard error. It would take 5,000 repeats to measure one as well."""
_WORTH_CELLS = 10_000
"""Points whose whole sums take longer than setting up cells."""
_ORDER_PER_ROOT, _LEAST_ORDER, _MOST_ORDER = 0.4, 8, 16
"""Higher orders allow larger cells. A point costs order⁴, so they follow the fourth root of a whole sum."""
_SMALL_SUM = 10_000
"""Members times modes, up to which the whole sum is as quick as a cell's."""
_LONGEST_SIDE = 6.0
"""In the lengths over which the bases change. On a larger cell, a peak could hide between the samples."""
_MOST_HALVINGS = 30
"""Points that coincide would never be parted."""
_DRAWS = 24
"""Enough to give ε to 15 %."""
_TRIAL_POINTS = 32
_DROPPED = 3.0
"""The size of the eigenvectors left out, in ε. They add in quadrature: at most 4.5 TOLERANCE² of σ."""
_ROUNDING = np.finfo(float).eps
_POINTS_IN_CACHE, _POINTS_PER_SUM = 256, 1024
"""Worked on at once in a cell, and in the whole sum, whose product wants longer blocks."""
_SLACK = 1e-3
"""Of the volume's size, so that points on its surface count as inside."""
_TITLE = "Evaluating the errors"


@dataclass(eq=False)
class _Cell:
    center_mm: Array
    fit: BoxFit
    halvings: int = 0
    seen: int = 0
    """The points that have reached it so far."""
    is_tried: bool = False
    local: "_Local | None" = None

    @cached_property
    def halves(self) -> list["_Cell"]:
        step = np.eye(3)[self.fit.longest] * self.fit.size_mm / 4
        return [_Cell(self.center_mm + side * step, self.fit.half, self.halvings + 1) for side in (-1, 1)]


@dataclass(frozen=True, eq=False)
class _Local:
    """The modes within one cell."""

    modes: Callable[[Array], Array]
    remainder_uT: Array
    """(3,): ε."""

    @classmethod
    def of(cls, cell: _Cell, amplitudes: Array, remainder_uT: Array) -> "_Local":
        center_mm, modes = cell.center_mm, cell.fit.summed(amplitudes)
        return cls(lambda points: modes(points - center_mm), remainder_uT)

    def errors(self, points: Array, along: Array | None) -> tuple[Array, Mask]:
        """The standard errors, and at which points they can be trusted."""
        errors = np.empty((len(points), 3 if along is None else 1))
        for part in chunks(len(points), _POINTS_IN_CACHE):
            errors[part] = _lengths(self.modes(points[part]), _rows(along, part))
            pulse()
        bound = self.remainder_uT if along is None else np.abs(along) @ self.remainder_uT[:, None]
        return errors, np.asarray((bound <= TOLERANCE * errors).all(axis=1))


class ErrorBars:
    """It keeps its cells, so points may come in blocks. Cells fill the volume's bounding box."""

    def __init__(self, modes: ErrorModes, volume: Volume) -> None:
        self._modes, self._volume, self._seen = modes, volume, 0
        # A lone member, such as a uniform field, has no length to speak of.
        lengths_mm = [basis.length_mm for basis in modes.model.bases if basis.size > 1]
        self._longest_side_mm = _LONGEST_SIDE * min(lengths_mm, default=np.inf)

    def at(self, points: Array, along: Array | None = None) -> Array:
        """(n, 3) in µT, or (n, 1) along (n, 3) unit vectors."""
        self._seen += len(points)
        # A point in patches costs only its own, and their seams are not quite source-free.
        is_local = any(isinstance(basis, Windowed) for basis in self._modes.model.bases)
        if is_local or self._seen < _WORTH_CELLS or self._modes.weights.size <= _SMALL_SUM:
            return self._whole_sums(points, along)
        errors = np.full((len(points), 3 if along is None else 1), np.nan)
        self._fill(errors, points, along)
        left = np.flatnonzero(np.isnan(errors[:, 0]))
        errors[left] = self._whole_sums(points[left], _rows(along, left))
        return errors

    def _whole_sums(self, points: Array, along: Array | None) -> Array:
        return in_blocks(
            lambda part: _lengths(self._modes.at(points[part]), _rows(along, part)),
            (len(points), 3 if along is None else 1),
            _POINTS_PER_SUM,
            _TITLE,
        )

    @cached_property
    def _root(self) -> _Cell:
        low, high = self._volume.bounds_mm
        order = np.clip(_ORDER_PER_ROOT * self._modes.weights.size**0.25, _LEAST_ORDER, _MOST_ORDER)
        return _Cell((low + high) / 2, BoxFit(high - low, round(order)))

    @cached_property
    def _drawn(self) -> Array:
        """(size, draws): weights of the members, scaled so that lengths are on average the modes' own."""
        weights = self._modes.weights
        return weights @ np.random.default_rng(0).normal(0, _DRAWS**-0.5, (weights.shape[1], _DRAWS))

    @one_blas_thread()
    def _fill(self, errors: Array, points: Array, along: Array | None) -> None:
        """Set the rows that some cell can give. No cell depends on another, so the order does not matter."""
        inside = np.flatnonzero(self._volume.contains(points, slack=_SLACK))
        waiting = [(self._root, inside)]

        def visit(job: tuple[_Cell, Indices]) -> None:
            cell, own = job
            cell.seen += len(own)
            # A cell takes about as long as the whole sums at its places.
            if not len(own) or cell.seen < len(cell.fit.places_mm) or cell.halvings > _MOST_HALVINGS:
                return
            if not cell.is_tried and cell.fit.size_mm.max() <= self._longest_side_mm:
                trial = own[:: len(own) // _TRIAL_POINTS + 1]
                cell.is_tried, cell.local = True, self._expanded(cell, points[trial], _rows(along, trial))
            if cell.local is not None:
                found, is_trusted = cell.local.errors(points[own], _rows(along, own))
                errors[own[is_trusted]], own = found[is_trusted], own[~is_trusted]
            if len(own):
                is_upper = points[own, cell.fit.longest] > cell.center_mm[cell.fit.longest]
                waiting.extend(zip(cell.halves, (own[~is_upper], own[is_upper]), strict=True))

        with stage(_TITLE, count := len(inside)) as advance:
            while jobs := waiting[-JOBS_AT_ONCE:]:
                del waiting[-JOBS_AT_ONCE:]
                in_parallel(visit, jobs)
                before, count = count, sum(len(own) for _, own in waiting)
                advance(before - count)

    def _expanded(self, cell: _Cell, trial: Array, along: Array | None) -> _Local | None:
        """None if most of the `trial` points would not trust it, which the drawn errors tell cheaply."""
        fit = cell.fit
        with np.errstate(all="ignore"):  # the corner of a cell may reach out of a round volume to a source
            members = self._modes.members(cell.center_mm + fit.places_mm)
        if not np.isfinite(members).all():
            return None
        drawn = np.tensordot(members, self._drawn, 1)
        amplitudes = fit.amplitudes(drawn)
        remainder_uT = np.linalg.norm(drawn - fit.fields(amplitudes), axis=2).max(axis=0)
        if _Local.of(cell, amplitudes, remainder_uT).errors(trial, along)[1].mean() < 0.5:
            return None
        amplitudes = fit.amplitudes(members) @ self._modes.weights
        variances, directions = np.linalg.eigh(amplitudes @ amplitudes.T)
        sizes = np.sqrt(np.maximum(variances, 0))
        # The squares lose a measured component beside an unmeasured one whose error is far larger.
        if _ROUNDING * variances[-1] > remainder_uT.min() ** 2:
            directions, sizes = (one[..., ::-1] for one in np.linalg.svd(amplitudes, full_matrices=False)[:2])
        faintest_first = directions * sizes
        dropped = np.cumsum(fit.fields(faintest_first) ** 2, axis=2).max(axis=0)
        is_kept = ((_DROPPED * remainder_uT) ** 2 < dropped.T).any(axis=1)
        return _Local.of(cell, faintest_first[:, is_kept], remainder_uT)


def _lengths(modes: Array, along: Array | None) -> Array:
    """Of each row of the (n, 3, m) `modes`, or of their part along each unit vector."""
    rows = modes if along is None else along[:, None] @ modes
    return np.sqrt(np.vecdot(rows, rows))


def _rows(along: Array | None, rows: Indices | slice) -> Array | None:
    return None if along is None else along[rows]
