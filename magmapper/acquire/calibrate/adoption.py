"""Saving a new calibration and putting it to use in the rig file."""

import glob
import itertools
import os
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from os import PathLike
from pathlib import Path

from magmapper.acquire.rigs.rig_editing import save_rig
from magmapper.acquire.rigs.rig_file import RigSetup, load_rig
from magmapper.errors import InputError
from magmapper.files.calibration_file import read_calibration
from magmapper.files.outputs import Content, require_output
from magmapper.files.yaml_editing import edited_in_place, flow_text
from magmapper.files.yaml_file import Document
from magmapper.physics.calibration.calibrations import KINDS, Calibration, Calibrations


def load_for(kind: str, source: str | PathLike[str], note: Callable[[str], None]) -> RigSetup:
    """A rig with only those calibrations that still hold, so that a stale one cannot bar its renewal."""
    setup = load_rig(source, calibrated=False)
    chain = setup.calibration
    for part in sorted(_listed(setup), key=_rank):
        try:
            chain = chain.replaced([part])
        except InputError as refusal:
            if KINDS[type(part)] == "sensor" and kind != "sensor":
                raise setup.document.error(["calibration"], str(refusal)) from None
            if KINDS[type(part)] != kind:
                note(f"Not used: {refusal}")
    return replace(setup, calibration=chain)


def output_path(kind: str, given: Path | None, beside: Path | None, *, overwrite: bool = False) -> Path:
    """Where a calibration will go, checked before any time is spent on it. By default a new, dated file."""
    if given is None:
        stem = f"{beside.stem if beside else 'simulated'}-{kind}-{datetime.now():%Y-%m-%d}"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        folder = beside.parent if beside else Path()
        given = folder / next(
            f"{name}.yaml" for name in names if not any(folder.glob(f"{glob.escape(name)}.*"))
        )
    require_output(given, Content[kind.upper()], inputs=[beside] if beside else [], overwrite=overwrite)
    return given


def adopt(rig_path: Path, calibration_path: Path) -> list[str]:
    """List a calibration in a rig file, in place of the one of its kind, and say what changed.

    Those that cannot be used with it leave the list. Their files stay, as does the rest of the rig file.
    """
    setup, new = load_rig(rig_path, calibrated=False), read_calibration(calibration_path)
    name = _relative(calibration_path, rig_path.parent)
    entries = zip(_listed(setup), setup.config.calibration, strict=True)
    others = [(part, entry) for part, entry in entries if type(part) is not type(new)]
    chain: Calibrations = setup.calibration
    names, changes = [], [f"{rig_path} now uses it."]
    for part, entry in sorted([*others, (new, name)], key=lambda pair: _rank(pair[0])):
        try:
            chain = chain.replaced([part])
            names.append(entry)
        except InputError as refusal:
            if part is new:
                raise
            changes.append(f"{entry} is no longer used. {refusal}")
    save_rig(_with_list(setup.document, names), rig_path, replaces=setup)
    return changes


def _listed(setup: RigSetup) -> list[Calibration]:
    try:
        return [read_calibration(path) for path in setup.calibration_paths]
    except InputError as error:
        raise setup.document.error(["calibration"], str(error)) from None


def _rank(part: Calibration) -> int:
    return list(KINDS).index(type(part))


def _relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    except ValueError:  # another drive, on Windows
        return path.resolve().as_posix()


def _with_list(document: Document, names: list[str]) -> str:
    """The text with only its `calibration:` entry changed."""
    key = next((key for key in document.data if key.casefold() == "calibration"), "calibration")
    if text := edited_in_place(document.text, document.data | {key: names}):
        return text
    raise InputError(f"{document.name} could not be edited. Give it the line  {key}: {flow_text(names)}")
