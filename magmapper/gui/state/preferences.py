"""What the window remembers from one day to the next."""

import re
from itertools import chain, count
from pathlib import Path
from typing import Any

from platformdirs import user_documents_path
from PySide6.QtCore import QObject, QSettings, Signal

from magmapper.files.journal import journal_path
from magmapper.physics.units import UNIT_CHOICES

MOST_RECENT = 10


class Preferences(QObject):
    unit_changed = Signal()

    def __init__(self, store: QSettings) -> None:
        super().__init__()
        self._store = store
        self._unit = self.text("unit") if self.text("unit") in UNIT_CHOICES else None

    def text(self, key: str, default: str = "") -> str:
        return str(self._store.value(key, default))

    def value(self, key: str) -> Any:
        return self._store.value(key)

    def keep(self, key: str, value: Any) -> None:
        self._store.setValue(key, value)
        self._store.sync()  # an unfinished scan must be remembered even after a kill

    @property
    def folder(self) -> Path:
        """Where new scans go. It is made when the first one is."""
        return Path(self.text("folder") or user_documents_path() / "magmapper")

    @property
    def fits_folder(self) -> Path:
        """Where every fit is kept."""
        return self.folder / "fits"

    @property
    def unit(self) -> str | None:
        """What fields are shown in, as `field_unit` takes it."""
        return self._unit

    def use_unit(self, unit: str | None) -> None:
        self._unit = unit
        self.keep("unit", unit or "")
        self.unit_changed.emit()

    @property
    def browsing_folder(self) -> Path:
        places = [*(path.parent for path in self.recent[:1]), self.folder]
        return next((place for place in places if place.is_dir()), Path.cwd())

    @property
    def recent(self) -> list[Path]:
        return [Path(line) for line in self.text("recent").splitlines()]

    def remember(self, path: Path) -> None:
        paths = dict.fromkeys([path.absolute(), *self.recent])
        self.keep("recent", "\n".join(map(str, list(paths)[:MOST_RECENT])))

    def new_file(self, name: str, suffix: str, *, for_shim: bool = False) -> Path:
        """A path in `folder` that is not taken. For a shim, the names of its rounds are free."""
        stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:80] or "scan"
        stems = chain([stem], (f"{stem}-{number}" for number in count(2)))
        paths = (self.folder / f"{one}{suffix}" for one in stems)
        if for_shim:
            return next(path for path in paths if not any(self.folder.glob(f"{path.stem}-shim*")))
        return next(path for path in paths if not (path.exists() or journal_path(path).exists()))
