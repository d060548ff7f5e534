"""Changing a rig file by program. What people have written in it stays."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drivers.clock import RealClock
from magmapper.acquire.rigs.driver_set import create_driver
from magmapper.acquire.rigs.rig_file import RigSetup, rig_from
from magmapper.acquire.rigs.rig_writing import rig_text
from magmapper.acquire.rigs.workspace import Workspace
from magmapper.errors import InputError
from magmapper.files.atomic import replacing
from magmapper.files.outputs import Content, require_output
from magmapper.files.yaml_editing import edited
from magmapper.files.yaml_file import Document

PLACES = 3
"""Of a millimetre: finer than any stage's step."""


def rewritten(setup: RigSetup, config: dict[str, Any]) -> str:
    """The text of this rig with other values. Where nobody has written in it, it gets fresh comments."""
    text, config = setup.document.text, _in_the_order_of(setup.document.data, config)
    return (
        rig_text(config)
        if setup.path is None or text == rig_text(setup.document.data)
        else edited(text, config)
    )


def _in_the_order_of(old: Any, new: Any) -> Any:
    """What is equal stays as it was written: 20 does not become 20.0."""
    if old == new or not (isinstance(old, dict) and isinstance(new, dict)):
        return old if old == new else new
    return {key: _in_the_order_of(old.get(key), new[key]) for key in old | new if key in new}


def checked_rig(text: str, path: Path | None) -> RigSetup:
    """As if read from `path`, with every driver's options checked and no calibration. Nothing is opened."""
    setup = rig_from(Document.parse(text, str(path or "the rig")), path, calibrated=False)
    for name in setup.config.supplies:
        create_driver(setup.document, setup.config, name, RealClock())
    return setup


def with_origin_at(setup: RigSetup, point_mm: ArrayLike) -> str:
    """The rig's text with its origin moved to this point. Keep-out boxes stay on their obstacles."""
    point, workspace = np.asarray(point_mm, dtype=float), Workspace(setup.config.stage)
    config = setup.config.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    config["stage"]["origin_mm"] = (workspace.to_machine(point).round(PLACES) + 0.0).tolist()
    if boxes := ((workspace.keep_out_mm - point).round(PLACES) + 0.0).tolist():
        config["stage"]["keep_out"] = [{"min_mm": low, "max_mm": high} for low, high in boxes]
    return rewritten(setup, config)


def save_rig(text: str, path: Path, *, replaces: RigSetup | None = None) -> None:
    """Write a rig file. `replaces` is the version that was edited: a file that has changed since is kept."""
    if not (replaces and path.exists()):
        require_output(path, Content.RIG)
    elif Document.read(path).text != replaces.document.text:
        raise InputError(f"{path} has changed since it was read, so it has been left as it is.")
    with replacing(path.resolve()) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
        if path.exists():
            shutil.copymode(path, draft)
