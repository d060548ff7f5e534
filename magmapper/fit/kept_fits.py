"""Fits that are kept, so that none is lost and none is made twice."""

import hashlib
import inspect
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from magmapper.fit.coil_maps import CoilMaps, coil_maps
from magmapper.fit.reconstruction import reconstruct
from magmapper.maps.field_map import FieldMap
from magmapper.physics.readings import PER_ROW, Readings
from magmapper.version import VERSION

_DIGITS, _LONGEST_TITLE = 12, 100
_last_joint_fit: dict[str, CoilMaps] = {}


class KeptFit(NamedTuple):
    """A map file that `keep` wrote."""

    title: str
    path: Path
    made: datetime
    size_bytes: int


def fingerprint(readings: Readings, options: Mapping[str, Any]) -> str:
    """It is the same for the same fit of the same readings."""
    defaults = {name: one.default for name, one in inspect.signature(reconstruct).parameters.items()}
    stated = sorted((name, own) for name, own in options.items() if repr(own) != repr(defaults.get(name)))
    digest = hashlib.sha256(repr((VERSION, readings.context, stated)).encode())
    for column in (*(getattr(readings, name) for name in PER_ROW), *readings.logged.values()):
        if column is not None:
            digest.update(np.asarray(column).tobytes())
    return digest.hexdigest()[:_DIGITS]


def keep(field_map: FieldMap, folder: Path, title: str, mark: str) -> Path:
    """Write a map under its title and its `fingerprint`, so that it replaces only a copy of itself."""
    folder.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^\w ,.=+-]", "-", title).encode()[:_LONGEST_TITLE].decode(errors="ignore")
    field_map.save(path := folder / f"{name} {mark}.h5")
    return path


def kept_fits(folder: Path) -> list[KeptFit]:
    """The newest first."""
    found = ((path, path.stat()) for path in folder.glob(f"* {'[0-9a-f]' * _DIGITS}.h5") if path.is_file())
    fits = (
        KeptFit(path.stem[: -_DIGITS - 1], path, datetime.fromtimestamp(status.st_mtime), status.st_size)
        for path, status in found
    )
    return sorted(fits, key=lambda fit: fit.made, reverse=True)


def joint_fit(readings: Readings, options: Mapping[str, Any]) -> CoilMaps:
    """`coil_maps`, with those of `reconstruct`'s options that it takes.

    The last one is remembered, so that trying other currents costs no new fit.
    """
    taken = {name: own for name, own in options.items() if name in inspect.signature(coil_maps).parameters}
    if (mark := fingerprint(readings, taken)) not in _last_joint_fit:
        _last_joint_fit.clear()
        _last_joint_fit[mark] = coil_maps(readings, **taken)
    return _last_joint_fit[mark]
