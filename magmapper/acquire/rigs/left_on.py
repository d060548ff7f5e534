"""Remembering, through a kill or a power cut, that a supply may be on.

A mark is on the disk before any current flows, and goes when the supply has been read to be off. Its maker
holds a lock meanwhile, so a mark whose lock is free was left behind.
"""

import json
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from magmapper.acquire.faults import RigBusy
from magmapper.acquire.rigs.addresses import place_of
from magmapper.files.atomic import replacing

if TYPE_CHECKING:
    from magmapper.acquire.rigs.rig_file import RigSetup


def _folder() -> Path:
    """The same for all of a computer's users, and kept over a restart, which /tmp is not."""
    shared = os.environ.get("PUBLIC", "C:/Users/Public") if sys.platform == "win32" else "/var/tmp"
    return Path(os.environ.get("MAGMAPPER_LEFT_ON_DIR") or Path(shared, "magmapper-left-on"))


@dataclass(frozen=True)
class LeftOn:
    """A supply that was switched on, and has not been read to be off since."""

    rig: str
    """The rig file's full path, or the name of a built-in rig."""
    supply: str
    aliases: list[str]
    coils: list[str]
    since: str
    scan: str | None
    simulated: bool
    owner: str

    @property
    def path(self) -> Path:
        """Of the mark."""
        return _folder() / f"{self.owner}.json"

    @property
    def message(self) -> str:
        """For the operator."""
        return (
            f"{'SIMULATED ' if self.simulated else ''}COILS MAY STILL BE ON: {', '.join(self.coils)}. "
            f"{self.supply} of {self.rig} was switched on at {self.since}, and has not been seen off since."
        )

    @property
    def advice(self) -> str:
        """How to end the warning."""
        return (
            "Connect to that rig, as `magmapper doctor RIG` does, to ramp it down. "
            f"Or switch it off by hand, and delete {self.path}."
        )


def left_on(*opened: str | os.PathLike[str]) -> list[LeftOn]:
    """This computer's real supplies that may be on, and the simulated ones of these rigs or scans.

    No instrument is opened. Connecting to a rig reads its supplies, which takes them off this list.
    """
    names = {name for one in opened for name in (f"the {one} rig".casefold(), os.path.realpath(one))}
    wanted = [mark for mark in _marks() if not mark.simulated or names & {mark.rig, mark.scan}]
    return sorted(filter(_is_left_behind, wanted), key=lambda mark: (mark.since, mark.supply))


def aliases_of(setup: "RigSetup", supply: str) -> list[str]:
    """Another rig file may name the same address, and a restart may give this one's supply another."""
    place = "" if setup.simulated else place_of(setup.config.supplies[supply].options)
    own = f"{supply} of {'simulated ' if setup.simulated else ''}{_rig_name(setup)}"
    return [own, place] if place else [own]


def left_behind(aliases: Collection[str]) -> list[LeftOn]:
    """The marks of one supply."""
    return [mark for mark in _marks() if set(aliases) & set(mark.aliases) and _is_left_behind(mark)]


def forget(aliases: Collection[str]) -> bool:
    """A supply has been read to be off. Returns whether a mark had been left behind for it."""
    for mark in (marks := left_behind(aliases)):
        with suppress(OSError):
            mark.path.unlink()
    return bool(marks)


class Marks:
    """Those of one opened rig."""

    def __init__(self, setup: "RigSetup") -> None:
        self._setup, self._made = setup, dict[str, ExitStack]()
        self._paths: dict[str, Path] = {}
        self.scan: Path | None = None
        """The one that is running."""

    def make(self, supply: str) -> None:
        """Raises OSError if the disk does not take it."""
        from magmapper.acquire.rigs.locks import owning

        if supply in self._made:
            return
        setup, folder = self._setup, _folder()
        mark = LeftOn(
            _rig_name(setup),
            supply,
            aliases_of(setup, supply),
            [name for name, coil in setup.config.coils.items() if coil.supply == supply],
            f"{datetime.now():%Y-%m-%d %H:%M}",
            os.path.realpath(self.scan) if self.scan else None,
            setup.simulated,
            owner=os.urandom(8).hex(),
        )
        self._made[supply], self._paths[supply] = ExitStack(), mark.path
        self._made[supply].enter_context(owning([mark.owner], ""))
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o777)  # a lab computer's users share its instruments
        with replacing(mark.path) as draft:
            draft.write_text(json.dumps(asdict(mark)), "utf-8")
            draft.chmod(0o644)
        if sys.platform != "win32":  # the new name too must outlast a power cut
            entries = os.open(folder, os.O_RDONLY)
            with suppress(OSError):
                os.fsync(entries)
            os.close(entries)

    def remove(self, supply: str) -> None:
        """It has been read to be off."""
        if supply in self._made:
            with self._made.pop(supply), suppress(OSError):
                self._paths.pop(supply).unlink()

    def leave(self) -> None:
        """The marks that remain are left behind."""
        while self._made:
            self._made.popitem()[1].close()


def _rig_name(setup: "RigSetup") -> str:
    return os.path.realpath(setup.path) if setup.path else setup.document.name


def _marks() -> Iterator[LeftOn]:
    for path in _folder().glob("[0-9a-f]*.json"):
        with suppress(OSError, ValueError, TypeError):  # it has just been removed, or is no mark
            if (mark := LeftOn(**json.loads(path.read_bytes()))).path == path:
                yield mark


def _is_left_behind(mark: LeftOn) -> bool:
    from magmapper.acquire.rigs.locks import owning

    try:
        with owning([mark.owner], "", patience_s=0.05):  # another command may be looking too
            return mark.path.exists()
    except RigBusy:
        return False
