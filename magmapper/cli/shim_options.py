"""What `shim` and `null` share, and the reading of their options."""

import json
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from magmapper.cli.fit_options import parse_tolerances
from magmapper.cli.result_options import show
from magmapper.errors import InputError
from magmapper.files.tables.options import ReadOptions

if TYPE_CHECKING:
    from magmapper.acquire.shimming import Limits
    from magmapper.analysis.coil_fields import CoilMap
    from magmapper.analysis.shimming import Shim
    from magmapper.maps.field_map import FieldMap
    from magmapper.physics.readings import Readings

READING_OPTIONS = tuple(option.name for option in fields(ReadOptions) if option.name != "region")
"""Here a region says where the field matters. All the readings still tell of it."""
HoldoutOption = Annotated[
    str | None, typer.Option(metavar="interior", help="Keep these points out of the fit.")
]
SelfCalibrationOption = Annotated[bool, typer.Option(help="Fit the probe's flaws and the drift too.")]
DirectionOption = Annotated[
    str | None,
    typer.Option(metavar="AXIS", help="Roughly where a field read as |B| points: z, -y, or 1,1,0."),
]


def fitting_options(
    data: "Readings | FieldMap",
    holdout: str | None,
    self_calibration: bool,
    tolerances: str | None,
    symmetry: list[str] | None,
    direction: str | None,
    accept: list[str] | None,
) -> dict[str, Any]:
    """The keywords of `coil_maps` that were given."""
    from magmapper.physics.measurement.probe import Tolerances
    from magmapper.physics.readings import Readings

    stated = (data if isinstance(data, Readings) else data.readings).context.tolerances or Tolerances()
    given: dict[str, Any] = {
        "holdout": holdout,
        "symmetry": symmetry,
        "direction": direction,
        "accept": accept,
    }
    given |= {
        "tolerances": parse_tolerances(tolerances, stated),
        "self_calibration": self_calibration and None,
    }
    return {name: value for name, value in given.items() if value is not None}


def show_shim(best: "Shim", unit: str | None, as_json: bool) -> None:
    """Above the tables comes a line to paste into a plan."""
    if not as_json:
        names = (name if name.isidentifier() else json.dumps(name) for name in best.currents_A)
        pairs = (f"{name}: {own:z.6g}" for name, own in zip(names, best.currents_A.values(), strict=True))
        print(f"currents_A: {{{', '.join(pairs)}}}\n")
    show(best, unit, as_json)


def numbers(text: str, separator: str, option: str) -> list[float]:
    """From `1,2,3`."""
    try:
        return [float(word) for word in text.split(separator)]
    except ValueError:
        raise InputError(f"{option} takes numbers with {separator!r} between, not {text!r}.") from None


def parse_limits(items: list[str]) -> "Limits":
    """From `x=2` or `x=0:2`."""
    limits: dict[str, float | tuple[float, float]] = {}
    for name, text in _pairs(",".join(items).split(",") if items else [], "--limits-A").items():
        match numbers(text, ":", "--limits-A"):
            case [most]:
                limits[name] = most
            case [low, high]:
                limits[name] = (low, high)
            case _:
                raise InputError(f"--limits-A takes COIL=MOST or COIL=LOWEST:HIGHEST, not {name}={text}.")
    return limits


def load_coil_maps(items: list[str]) -> dict[str, "CoilMap"]:
    """From `x=x.h5` or `x=x.h5@1.5`."""
    from magmapper.maps.field_map import load_map

    maps: dict[str, CoilMap] = {}
    for name, text in _pairs(items, "--coil").items():
        path, has_current, current = text.rpartition("@")
        if has_current and not Path(text).is_file():
            maps[name] = (load_map(path), numbers(current, "@", "The current of --coil")[0])
        else:
            maps[name] = load_map(text)
    return maps


def _pairs(items: list[str], option: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items:
        name, _, value = (part.strip() for part in item.partition("="))
        if not value or name in pairs:
            raise InputError(f"{option} takes COIL=VALUE, once for each coil; not {item!r}.")
        pairs[name] = value
    return pairs
