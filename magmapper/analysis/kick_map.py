"""An undulator's second-order kicks, as the tracking codes read them.

After Elleaume, "A New Approach to the Electron Beam Dynamics in Undulators and Wigglers", a particle of
rigidity Bρ that enters at (x, y) is turned by

    (Δx′, Δy′) = −∇Φ / (2 (Bρ)²)        Φ(x, y) = ∫((∫Bx dz)² + (∫By dz)²) dz

The files hold those kicks times (Bρ)², in T²m², so they serve for any energy.
"""

from pathlib import Path

import numpy as np

from magmapper.analysis.beam_pipe import Pipe
from magmapper.analysis.beam_terms import TM
from magmapper.errors import InputError
from magmapper.files.atomic import replacing
from magmapper.files.outputs import Content, require_output
from magmapper.maps.posterior import Uncertain
from magmapper.maps.regions import largest_radius
from magmapper.physics.arrays import Array
from magmapper.progress import each
from magmapper.version import VERSION

_NODES, _STEPS_PER_PERIOD = (21, 11), 12
_MOST_ERROR = 0.05
"""Of the rms field, at the corners of the grid."""


def write_kick_map(source: Uncertain, pipe: Pipe, period_mm: float, path: Path, overwrite: bool) -> None:
    """On a grid over the widest rectangle about the pipe's axis that the map covers."""
    readings = getattr(source, "readings", None)
    require_output(path, Content.EXPORT, source=readings and readings.context.source, overwrite=overwrite)
    at_mm = np.linspace(*pipe.range_mm, int(np.ptp(pipe.range_mm) / period_mm * _STEPS_PER_PERIOD) + 1)
    x, y = _grid_mm(source, pipe, at_mm)
    kicks, x, y = _kicks(source, pipe, at_mm, x, y), x / 1e3, y / 1e3
    title = f"Kick map of a magmapper {VERSION} {'SIMULATED' if source.simulated else 'field'} map"
    lines = (_sdds if path.suffix.lower() == ".sdds" else _radia)(title, np.ptp(at_mm) / 1e3, x, y, kicks)
    with replacing(path) as draft:
        draft.write_text("\n".join([*lines, ""]), encoding="ascii")


def _grid_mm(source: Uncertain, pipe: Pipe, at_mm: Array) -> tuple[Array, Array]:
    def corners(half: complex) -> Array:
        return pipe.points(at_mm[1:-1], np.array([half, -half, half.conjugate(), -half.conjugate()]))

    def covered(half: complex) -> bool:
        return bool(source.covers(corners(half)).all())

    most = source.volume.half_size_mm[list(pipe.axes[:2])]
    shape = complex(largest_radius(covered, most[0]), largest_radius(lambda mm: covered(1j * mm), most[1]))
    half = shape * largest_radius(lambda share: covered(share * shape), 1.0)
    is_known = bool(half.real and half.imag)
    if (readings := getattr(source, "readings", None)) is not None:
        is_known &= bool(np.ptp(readings.positions_mm[:, list(pipe.axes[:2])], axis=0).max() > abs(half) / 2)
        if is_known and source.has_std:
            points = corners(half)
            is_known = np.linalg.norm(source.std(points)) < _MOST_ERROR * np.linalg.norm(source.field(points))
    if not is_known:
        raise InputError(
            "A kick map needs the field beside and above the axis. Map a volume, or a midplane with its "
            "symmetry stated."
        )
    return np.linspace(-half.real, half.real, _NODES[0]), np.linspace(-half.imag, half.imag, _NODES[1])


def _kicks(source: Uncertain, pipe: Pipe, at_mm: Array, x: Array, y: Array) -> Array:
    """(2, len(y), len(x)) in T²m²."""
    from scipy.integrate import simpson
    from scipy.interpolate import make_interp_spline

    potential = np.empty((len(y), len(x)))
    for row in each(range(len(y)), "Working out the kicks"):
        fields = source.field(pipe.points(at_mm, x + 1j * y[row]), extrapolate=True)[:, list(pipe.axes[:2])]
        first = make_interp_spline(at_mm, fields.reshape(len(at_mm), -1, 2), k=5).antiderivative()
        potential[row] = simpson(
            np.sum(((first(at_mm) - first(at_mm[0])) / TM) ** 2, axis=2), x=at_mm, axis=0
        )
    slopes = [make_interp_spline(at, potential, k=5, axis=axis)(at, 1) for at, axis in ((x, 1), (y, 0))]
    return -np.array(slopes) / 2


def _radia(title: str, length_m: float, x: Array, y: Array, kicks: Array) -> list[str]:
    """Ten lines come before the first table, since some readers count them."""
    lines = [f"# {title}", "#", "# Undulator Length [m]", f"{length_m:.9g}"]
    lines += ["# Number of Horizontal Points", str(len(x)), "# Number of Vertical Points", str(len(y))]
    for name, table in zip(("Horizontal", "Vertical"), kicks, strict=True):
        lines += [f"# Total {name} 2nd Order Kick [T2m2]", "START", _numbers(*x)]
        lines += [_numbers(at, *row) for at, row in zip(y[::-1], table[::-1], strict=True)]
    return lines


def _sdds(title: str, length_m: float, x: Array, y: Array, kicks: Array) -> list[str]:
    """For elegant's UKICKMAP, which wants x to change fastest and these very units."""
    units = {"x": "m", "y": "m", "xpFactor": "(T*m)$a2$n", "ypFactor": "(T*m)$a2$n"}
    rows = np.reshape([*np.meshgrid(x, y), *kicks], (4, -1)).T
    return [
        "SDDS1",
        f'&description text="{title}" &end',
        f"&parameter name=Length, type=double, units=m, fixed_value={length_m:.9g} &end",
        *(f'&column name={name}, type=double, units="{unit}" &end' for name, unit in units.items()),
        "&data mode=ascii &end",
        str(len(rows)),
        *(_numbers(*row) for row in rows),
    ]


def _numbers(*values: float) -> str:
    return " ".join(f"{value:z.8e}" for value in values)
