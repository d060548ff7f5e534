"""The library's keywords and remedies, as the titles of boxes and buttons."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from magmapper.analysis import summary_text
from magmapper.physics.arrays import AXES
from magmapper.physics.fields.symmetry import Symmetry
from magmapper.physics.readings import Readings
from magmapper.remedies import Remedy

Action = tuple[str, Callable[[], Any]]
"""A button's title, and what it does."""

_UNITS = {
    "uT_per_mm": "µT/mm",
    "uT_per_V": "µT/V",
    "A_per_s": "A/s",
    "mm_s2": "mm/s²",
    "mm_s": "mm/s",
    "uT": "µT",
    "um": "µm",
    "hz": "Hz",
    "deg": "°",
    "ohm": "Ω",
    "percent": "%",
    **{unit: unit for unit in ("mm", "s", "A", "V", "H", "ppm")},
}


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def title_of(keyword: str) -> str:
    """`speed_mm_s` is "Speed (mm/s)"."""
    suffix = next((suffix for suffix in _UNITS if keyword.endswith(f"_{suffix}")), None)
    name = capitalised(keyword.removesuffix(f"_{suffix}").replace("_", " ").replace("enter", "entre"))
    return f"{name} ({_UNITS[suffix]})" if suffix else name


def options_text(options: Mapping[str, Any]) -> str:
    """Such as "axes y,x,z, time from rows"."""
    parts = []
    for keyword, value in options.items():
        written = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
        if keyword == "symmetry" and value:
            written = symmetry_text([value] if isinstance(value, str) else value)
        name = title_of(keyword)[0].lower() + title_of(keyword)[1:]
        parts.append(name if value is True or value is None else f"{name} {written}")
    return ", ".join(parts)


def in_words(text: str) -> str:
    """A sentence of the library, with symmetries in words and the names of tabs for commands."""
    text = re.sub(r"`analyze (\w+)`", lambda found: f"“{capitalised(found[1])}”", text)
    typed = r"\b(?:(?:normal|tangential):[xyz]=-?\d+(?:\.\d+)?(?:e[-+]?\d\d?)?|axial:[xyz])\b"
    return re.sub(typed, lambda found: f"“{summary_text.symmetry_text([found[0]])}”", text)


def symmetry_text(statements: Iterable[str]) -> str:
    """Short enough for a title."""
    symmetry = Symmetry.of(statements)
    parts = [f"mirrored at {AXES[one.axis]} = {one.at_mm:g}" for one in symmetry.mirrors]
    return ", ".join(parts if symmetry.axis is None else [*parts, f"round about {AXES[symmetry.axis]}"])


def count_text(readings: Readings) -> str:
    """By role, so that it agrees with a fit's own count, which is of the first."""
    fitted, checks, revisits = (int(np.sum(readings.roles == role)) for role in ("map", "check", "reference"))
    settings = len(np.unique(readings.setting))
    parts = [f"{fitted:,} readings to fit" + (f" at {settings} coil settings" if settings > 1 else "")]
    parts += [
        f"{count:,} {name}"
        for count, name in ((checks, "to check the fit"), (revisits, "to follow the drift"))
        if count
    ]
    return ", ".join(parts)


def currents_text(currents_A: Any) -> str:
    """By coil, or a list in the coils' order."""
    if isinstance(currents_A, Mapping):
        return ", ".join(f"{current:g} A in {name}" for name, current in currents_A.items())
    return ", ".join(f"{current:g} A" for current in currents_A)


def remedy_actions(
    remedies: Iterable[Mapping[str, Any]], apply: Callable[[Mapping[str, Any]], Any]
) -> list[Action]:
    """A button for each. Those of a stored map have lost their purpose, and alternatives share one."""
    purposes = [(one.purpose if isinstance(one, Remedy) else "", one) for one in remedies]
    uses, actions = Counter(purpose for purpose, _ in purposes), list[Action]()
    for purpose, remedy in purposes:
        title = capitalised(purpose) if purpose and uses[purpose] == 1 else f"Use {options_text(remedy)}"
        actions.append((f"{title}…" if None in remedy.values() else title, partial(apply, remedy)))
    return actions
