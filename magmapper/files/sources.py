"""Where readings came from, as `Context.source` records it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

import numpy as np

from magmapper.physics.arrays import AXES, Array
from magmapper.physics.readings import Readings
from magmapper.physics.units import field_unit


def files_of(source: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The source of each data file, in the order of `Context.runs`.

    Where several were joined, `shift_s` is what was added to that file's own times.
    """
    return list(source.get("files") or ([source] if source.get("path") else []))


def seconds_between(earlier: str, later: str) -> float:
    """Of two moments in ISO 8601. One without a zone is on the same clock as the other."""
    first, second = datetime.fromisoformat(earlier), datetime.fromisoformat(later)
    zone = first.tzinfo or second.tzinfo or UTC
    return (
        second.replace(tzinfo=second.tzinfo or zone) - first.replace(tzinfo=first.tzinfo or zone)
    ).total_seconds()


def summary_of(readings: Readings) -> str:
    """The columns, units and axes that were taken, and the field's range, in one line."""
    values, magnitude = readings.values_uT, readings.magnitude_uT
    strength = np.sqrt(np.einsum("ij,ij->i", values, values))
    ranges = {}
    if np.isnan(strength).any():
        is_turned = readings.orientation is not None or "axial:z" in readings.context.symmetry
        names = ("r", "phi", "z") if is_turned else AXES
        if (
            is_turned
            and {"polar", "elevation"} & (taken := readings.context.source.get("columns", {})).keys()
        ):
            names = names if "Bz" in taken else ("r", "polar", "phi")
        ranges = {
            f"B{name}": column[np.isnan(strength)] for name, column in zip(names, values.T, strict=True)
        }
    ranges["|B|"] = strength if magnitude is None else np.fmax(strength, magnitude)
    return summary_line(readings.context.source, ranges)


def summary_line(source: Mapping[str, Any], fields_uT: Mapping[str, Array] | None = None) -> str:
    files = files_of(source) or [source]
    names = [PurePath(one.get("path", "DataFrame")).name for one in files]
    parts = [" | ".join(dict.fromkeys(map(_columns_text, files)))]
    if axes := source.get("options", {}).get("axes"):
        parts.append(f"axes {axes}")
    elif fields_uT:
        parts.append("axes as logged")
    for name, values in (fields_uT or {}).items():
        if (known := values[~np.isnan(values)]).size:
            ends = np.array([known.min(), known.max()])
            unit = field_unit(ends)
            parts.append(f"{name} {unit.of(ends)[0]:.6g} to {unit.of(ends)[1]:.6g} {unit.symbol}")
    return f"Read {names[0] if len(names) == 1 else f'{len(names)} files'}: {'; '.join(parts)}."


def _columns_text(source: Mapping[str, Any]) -> str:
    if "columns" not in source:
        return "in mm and µT" if source.get("kind") == "table" else "a scan, in mm and µT"
    groups: dict[str, list[str]] = {}
    for quantity, label in source["columns"].items():
        sign = "−" if quantity in source.get("negated", ()) else ""
        is_plain = label == quantity or label.rpartition("_")[0] == quantity
        text = quantity if is_plain and not sign else f"{quantity} = {sign}“{label}”"
        groups.setdefault(source.get("units", {}).get(quantity, ""), []).append(text)
    parts = [f"{', '.join(texts)} in {unit}" if unit else ", ".join(texts) for unit, texts in groups.items()]
    return "; ".join(parts + [f"{axis} = {value:g} mm" for axis, value in source.get("fixed_mm", {}).items()])
