"""The readings of several files as the runs of one measurement."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from functools import partial
from itertools import combinations, pairwise
from pathlib import PurePath
from typing import Any, TypeVar

import numpy as np

from magmapper.errors import InputError
from magmapper.files.overlap import require_no_repeats, require_one_field
from magmapper.files.sources import seconds_between
from magmapper.files.tables.meaning.currents import with_settings
from magmapper.files.tables.options import ReadOptions
from magmapper.physics.arrays import Array, Indices
from magmapper.physics.measurement.probe import CommonErrors, ProbeSheet
from magmapper.physics.readings import Context, Readings, Setting

Value = TypeVar("Value")
_ZERO_AT_REST = ("velocity_mm_s", "acceleration_mm_s2", "approach")
"""A file that lacks these was taken standing still, as far as is known."""
_SAME_CURRENT = 2e-3


def joined(parts: Sequence[Readings], options: ReadOptions) -> Readings:
    """Probes of the same name are one probe. What only some files state is dropped, with a note."""
    names = _run_names(parts)
    parts = _with_one_spelling(parts)
    require_no_repeats(parts, names)
    notes = _notes(parts, names)
    parts = _under_one_calibration(parts, notes)
    shifts_s, started = _shifts(parts, notes)
    sheets, probe = _probes(parts)
    sizes, t_s = [len(part) for part in parts], _filled(parts, "t_s", np.nan)
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("positions_mm", "values_uT", "roles", "segment", "rows")
    }
    readings = Readings(
        **columns,
        sigma_uT=_errors(parts, "sigma_uT", "values_uT", notes),
        magnitude_uT=_filled(parts, "magnitude_uT", np.nan),
        sigma_magnitude_uT=_errors(parts, "sigma_magnitude_uT", "magnitude_uT", notes),
        orientation=_filled(parts, "orientation", np.eye(3)),
        t_s=t_s + np.repeat(shifts_s, sizes) if t_s is not None and shifts_s else None,
        probe=probe,
        run=np.repeat(np.arange(len(parts)), sizes),
        logged=_logged(parts, notes),
    )
    contexts = [part.context for part in parts]
    context = Context(
        volume=_shared([one.volume for one in contexts]),
        simulated=any(one.simulated for one in contexts),
        coils=_shared([one.coils for one in contexts]) or (),
        tolerances=_shared([one.tolerances for one in contexts]),
        computed=all(one.computed for one in contexts),
        probes=sheets,
        runs=names,
        symmetry=_shared([one.symmetry for one in contexts]) or (),
        probe_calibration=contexts[0].probe_calibration,
        common_errors=_worst([one.common_errors for one in contexts]),
        notes=tuple(notes),
        source=_source(contexts, shifts_s, started),
    )
    readings = _with_joined_settings(replace(readings, context=context), parts, options.columns)
    if not options.one_field:
        require_one_field(readings)
    return readings


def _shared(values: Sequence[Value]) -> Value | None:
    return values[0] if all(value == values[0] for value in values) else None


def _run_names(parts: Sequence[Readings]) -> tuple[str, ...]:
    paths = [part.context.source.get("path") or f"DataFrame {n}" for n, part in enumerate(parts, 1)]
    short = tuple(PurePath(path).name for path in paths)
    return short if len(set(short)) == len(short) else tuple(paths)


def _with_one_spelling(parts: Sequence[Readings]) -> list[Readings]:
    """Probes and logged coils take the letter case that they have first."""
    spellings: dict[str, str] = {}

    def first(name: str) -> str:
        return spellings.setdefault(name.casefold(), name)

    return [
        replace(part, logged={first(name): values for name, values in part.logged.items()}).with_context(
            probes=tuple(replace(sheet, name=first(sheet.name)) for sheet in part.context.probes)
        )
        for part in parts
    ]


def _notes(parts: Sequence[Readings], names: Sequence[str]) -> list[str]:
    common = [note for note in parts[0].context.notes if all(note in part.context.notes for part in parts)]
    own = [(name, note) for part, name in zip(parts, names, strict=True) for note in part.context.notes]
    return common + [f"{name}: {note}" for name, note in own if note not in common]


def _under_one_calibration(parts: Sequence[Readings], notes: list[str]) -> Sequence[Readings]:
    calibrations = [part.context.probe_calibration for part in parts]
    if _shared(
        [[one and (one.probe.matrix.tolist(), one.probe.offsets_mm.tolist())] for one in calibrations]
    ):
        return parts
    notes.append(
        "The files have different probe calibrations. None is used, and the fit finds the probe anew."
    )
    return [part.with_probe_calibration(None) for part in parts]


def _shifts(parts: Sequence[Readings], notes: list[str]) -> tuple[list[float], str | None]:
    """What puts each file's times on one clock, and the moment at which that is zero. Empty for no clock."""
    times = [part.t_s for part in parts if part.t_s is not None]
    if len(times) < len(parts):
        if times:
            notes.append("Only some of the files have times, so none are used.")
        return [], None
    # A simulated scan's clock outruns the one that dates it.
    starts = [part.context.source.get("started") for part in parts if not part.context.simulated]
    if len(dated := list(filter(None, starts))) == len(parts):
        earliest = min(dated, key=lambda start: seconds_between(dated[0], start))
        return [seconds_between(earliest, start) for start in dated], earliest
    spans = sorted((t_s.min(), t_s.max()) for t_s in times)
    if not dated and all(before[1] < after[0] for before, after in pairwise(spans)):
        return [0.0] * len(parts), None
    notes.append("The files share no clock, so each is taken to follow the one before, without a pause.")
    shifts_s = [0.0]
    for before, after in pairwise(times):
        step_s = np.ptp(before) / max(len(before) - 1, 1)
        shifts_s.append(float(shifts_s[-1] + before.max() + step_s - after.min()))
    return shifts_s, None


def _probes(parts: Sequence[Readings]) -> tuple[tuple[ProbeSheet, ...], Indices]:
    sheets: list[ProbeSheet] = []
    indices = [
        _merged(sheets, part.context.probes or (ProbeSheet(),), operator.eq)[part.probe] for part in parts
    ]
    return (() if sheets == [ProbeSheet()] else tuple(sheets)), np.concatenate(indices)


def _merged(known: list[Value], own: Sequence[Value], is_same: Callable[[Value, Value], bool]) -> Indices:
    """The place of each of `own` in `known`, which takes those that are new."""
    places = []
    for value in own:
        places.append(next((index for index, one in enumerate(known) if is_same(one, value)), len(known)))
        if places[-1] == len(known):
            known.append(value)
    return np.array(places)


def _filled(parts: Sequence[Readings], name: str, filler: Any) -> Array | None:
    arrays = [getattr(part, name) for part in parts]
    if not (given := [array for array in arrays if array is not None]):
        return None
    return np.concatenate(
        [
            np.broadcast_to(filler, (len(part), *given[0].shape[1:])) if array is None else array
            for part, array in zip(parts, arrays, strict=True)
        ]
    )


def _errors(parts: Sequence[Readings], name: str, of: str, notes: list[str]) -> Array | None:
    errors, values = _filled(parts, name, np.nan), _filled(parts, of, np.nan)
    if errors is not None and values is not None and (np.isnan(errors) & ~np.isnan(values)).any():
        notes.append("Only some of the files state errors, so none are used.")
        return None
    return errors


def _logged(parts: Sequence[Readings], notes: list[str]) -> dict[str, Array]:
    logged = {}
    for name in dict.fromkeys(name for part in parts for name in part.logged):
        arrays = [part.logged[name] for part in parts if name in part.logged]
        if len(arrays) == len(parts) and len({array.shape[1:] for array in arrays}) == 1:
            logged[name] = np.concatenate(arrays)
        elif name in _ZERO_AT_REST:
            rest = [part.logged.get(name, np.zeros((len(part), 3))) for part in parts]
            logged[name] = np.concatenate(rest)
        else:
            notes.append(f"Not all of the files hold {name}, so it is not used.")
    return logged


def _worst(errors: Sequence[CommonErrors]) -> CommonErrors:
    each = zip(*map(astuple, errors), strict=True)
    return CommonErrors(*(None if None in sizes else max(sizes) for sizes in each))


def _source(contexts: Sequence[Context], shifts_s: Sequence[float], started: str | None) -> dict[str, Any]:
    """`path` and `sha256` are the first file's."""
    files = [dict(one.source) for one in contexts]
    for source, shift_s in zip(files, shifts_s, strict=False):
        source["shift_s"] = shift_s
    source = {key: files[0][key] for key in ("path", "sha256") if key in files[0]}
    source |= {"kind": "scan" if all(one["kind"] == "scan" for one in files) else "table"}
    source = source | {"files": files} if all("path" in one for one in files) else {"kind": "table"}
    for key in ("columns", "units", "length_units_mm", "calibrations", "instruments", "rig"):
        if value := _shared([one.get(key) for one in files]):
            source[key] = value
    return source | ({"started": started} if started else {})


def _with_joined_settings(readings: Readings, parts: Sequence[Readings], columns: str | None) -> Readings:
    coils = [{name for name in part.logged if name.startswith("I_")} for part in parts]
    if _shared(coils):
        return with_settings(readings, columns)
    settings: list[Setting] = []
    steps_A = [_apart_A(*pair) for part in parts for pair in combinations(part.context.settings, 2)]
    is_same = partial(_is_same_setting, finest_step_A=min(filter(None, steps_A), default=np.inf))
    indices = [
        _merged(settings, part.context.settings, is_same)[part.setting]
        for part in parts
        if part.context.settings
    ]
    if len(settings) <= 1:
        return readings.with_context(settings=tuple(settings))
    if len(indices) < len(parts):
        unknown = readings.context.runs[[bool(part.context.settings) for part in parts].index(False)]
        raise InputError(
            f"The other files hold several coil settings, and {unknown} does not say which is its own."
        )
    # Plans call their only setting by the same name, whatever its currents.
    names = [one.name for one in settings]
    named = [
        replace(one, name=f"{one.name}-{n}") if names.count(one.name) > 1 else one
        for n, one in enumerate(settings, 1)
    ]
    return replace(readings, setting=np.concatenate(indices)).with_context(settings=tuple(named))


def _is_same_setting(one: Setting, other: Setting, finest_step_A: float) -> bool:
    """A current found by feedback differs a little from scan to scan, and the fit has a gain for that.

    It is another setting if a coil is switched on, or changes by a step like those within one file.
    """
    mine, theirs = ({coil for coil, current in own.currents_A.items() if current} for own in (one, other))
    largest_A = max(map(abs, one.currents_A.values()), default=0.0)
    return mine == theirs and _apart_A(one, other) <= min(_SAME_CURRENT * largest_A, finest_step_A / 2)


def _apart_A(one: Setting, other: Setting) -> float:
    mine, theirs = one.currents_A, other.currents_A
    return max((abs(mine.get(coil, 0.0) - theirs.get(coil, 0.0)) for coil in {*mine, *theirs}), default=0.0)
