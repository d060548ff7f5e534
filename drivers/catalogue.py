"""A description of every driver, from which a front can build a form or a listing.

It is read off each factory: options from its signature, and words from its docstring, which may explain
each option under `Args:`. So a plug-in is described as well as it describes itself.
"""

import inspect
import re
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from drivers.errors import MissingLibrary
from drivers.registry import BUILT_IN, Kind, available, factory_of, options_of

OptionType = Literal["text", "integer", "number", "switch", "choice", "other"]
_TYPES: dict[Any, OptionType] = {str: "text", int: "integer", float: "number", bool: "switch"}


@dataclass(frozen=True)
class Option:
    """One key under a driver's `options`. A value of the type `other` is a list or a mapping."""

    name: str
    type: OptionType
    default: Any
    """None if there is none, or if leaving it out has a meaning of its own."""
    required: bool
    choices: tuple[Any, ...]
    help: str


@dataclass(frozen=True)
class DriverInfo:
    """One driver, under the `name` that a rig file gives it."""

    name: str
    kind: Kind
    title: str
    options: tuple[Option, ...]


def describe(kind: Kind) -> list[DriverInfo]:
    """The built-in drivers of this kind, and then the plug-ins that can be loaded."""
    found = []
    for name in dict.fromkeys([*BUILT_IN[kind], *sorted(available(kind))]):
        try:
            found.append(describe_driver(kind, name))
        except MissingLibrary:
            continue  # a rig file that names it is told why
    return found


def describe_driver(kind: Kind, name: str) -> DriverInfo:
    """Raises a `DriverError` if there is no such driver."""
    factory = factory_of(kind, name)
    summary, _, arguments = (inspect.getdoc(factory) or "").partition("Args:")
    entries = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE)
    helps = {option: " ".join(text.split()) for option, text in entries}
    options = tuple(
        _option(parameter, helps.get(parameter.name, "")) for parameter in options_of(kind, factory)
    )
    title = summary.partition("\n")[0].rstrip(".") or name
    return DriverInfo(name, kind, title, options)


def _option(parameter: inspect.Parameter, explanation: str) -> Option:
    annotation, required = bare(parameter.annotation), parameter.default is parameter.empty
    choices = get_args(annotation) if get_origin(annotation) is Literal else ()
    kind = "choice" if choices else _TYPES.get(annotation, "other")
    return Option(
        parameter.name, kind, None if required else parameter.default, required, choices, explanation
    )


def bare(annotation: Any) -> Any:
    """Without its validators, or the None that only lets it be left out."""
    origin, parts = get_origin(annotation), [part for part in get_args(annotation) if part is not NoneType]
    if origin is Annotated or (origin in (Union, UnionType) and len(parts) == 1):
        return bare(parts[0])
    return annotation
