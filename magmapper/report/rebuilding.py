"""The command that makes a map again, and whether the files at hand still bear it out."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from magmapper.errors import MagmapperError
from magmapper.files.checksum import sha256_if_readable
from magmapper.files.data import read
from magmapper.files.sources import files_of
from magmapper.fit.selecting import at_setting
from magmapper.maps.field_map import FieldMap
from magmapper.physics.readings import PER_ROW, Readings
from magmapper.shell import quoted

_SPELT_OTHERWISE = ("self_calibration", "recipe", "seed", "tolerances", "currents_A")
"""Each other keyword of the fit is an option of the same name."""


class Rebuilding(NamedTuple):
    command: list[str] | None
    """Its words, each quoted for this system's shell."""
    remark: str
    """How far the command was checked, or why there is none."""


def rebuilding(field_map: FieldMap) -> Rebuilding:
    """A script can change readings after it has read them, so the data file is read again, if it is there."""
    source = field_map.readings.context.source
    if not (files := files_of(source)):
        return Rebuilding(None, "The readings did not come from a file, so no command rebuilds this map.")
    command, paths = [quoted(word) for word in rebuild_words(field_map)], [Path(one["path"]) for one in files]
    for path, stored in zip(paths, files, strict=True):
        name = "the data file" if len(files) == 1 else f"the data file {path.name}"
        if (checksum := sha256_if_readable(path)) is None:  # a colleague's map names their own paths
            return Rebuilding(command, f"Not checked: {name} was not at hand for this report.")
        if stored.get("sha256") and checksum != stored["sha256"]:
            return Rebuilding(command, f"T{name[1:]} has changed since the fit. This needs the original.")
    try:
        is_same = _gives_the_readings(read(paths, **source.get("options", {})), field_map)
    except (MagmapperError, OSError) as error:
        return Rebuilding(command, f"Not checked: {error}")
    if is_same:
        return Rebuilding(
            command, "Checked: with these options, the data file gives the readings in this map."
        )
    return Rebuilding(
        None,
        "No command rebuilds this map: its readings are not those that the data file now gives. A script "
        "changed them before the fit, a calibration file has changed, or the scan has since gone on.",
    )


def rebuild_words(field_map: FieldMap) -> list[str]:
    """Options are joined to their values, which may begin with a dash."""
    source, summary = field_map.readings.context.source, field_map.summary
    options, paths = summary["options"], [one["path"] for one in files_of(source)]
    values = {name: value for name, value in options.items() if name not in _SPELT_OTHERWISE}
    if field_map.history:
        values |= {name: summary["details"][name] for name in ("recipe", "seed", "device")}
    values |= {name: _pairs(options[name]) for name in ("tolerances", "currents_A") if options.get(name)}
    values |= {
        "direction": ",".join(f"{value:.17g}" for value in options.get("direction") or ()) or None,
        "ambient": options.get("currents_A") == {},
        "no_self_calibration": not options["self_calibration"],
        "output": "rebuilt.h5",
    }
    return [
        *("magmapper", "reconstruct"),
        *(f"./{path}" if path.startswith("-") else path for path in paths),
        *option_words(source.get("options", {})),
        *option_words(values),
    ]


def option_words(options: Mapping[str, Any]) -> list[str]:
    """Keywords as a command line has them. None and False are left out, and a list repeats its option."""
    words = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is not None and item is not False:
                words.append(flag if item is True else f"{flag}={item}")
    return words


def calibration_paths(field_map: FieldMap) -> list[str]:
    return field_map.readings.context.source.get("options", {}).get("calibration", [])


def is_combined(field_map: FieldMap) -> bool:
    """Whether the map mixes several coil settings. Its readings are then moved to its own currents."""
    return bool({"currents_A", "per_ampere"} & field_map.summary["options"].keys())


def _pairs(numbers: Mapping[str, float]) -> str:
    return ",".join(f"{name}={float(value)!r}" for name, value in numbers.items())


def _gives_the_readings(again: Readings, field_map: FieldMap) -> bool:
    """Only what goes into a fit is compared. The volume and the held-out points come out of it."""
    options, stored = field_map.summary["options"], field_map.readings
    columns, settings = set(PER_ROW), {"volume", "computed", "common_errors", "tolerances", "coils"}
    if is_combined(field_map):
        columns, settings = columns - {"values_uT", "magnitude_uT"}, settings - {"common_errors"}
    else:
        again = at_setting(again, options["setting"])
    if options["holdout"] and len(again) == len(stored):
        again = replace(again, roles=np.where(stored.roles == "check", "check", again.roles))
    if options["tolerances"]:
        settings -= {"tolerances"}
    return (
        all(_alike(getattr(again, name), getattr(stored, name)) for name in columns)
        and all(_alike(values, stored.logged.get(name)) for name, values in again.logged.items())
        and all(getattr(again.context, name) == getattr(stored.context, name) for name in settings)
        and {*again.context.symmetry, *options.get("symmetry", ())} == set(stored.context.symmetry)
    )


def _alike(one: np.ndarray | None, other: np.ndarray | None) -> bool:
    if one is None or other is None or one.shape != other.shape:
        return one is other
    return (
        np.allclose(one, other, rtol=1e-12, atol=1e-9, equal_nan=True)
        if one.dtype.kind == "f"
        else bool((one == other).all())
    )
