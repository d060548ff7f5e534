"""What the window remembers from one day to the next."""

import re
from itertools import count
from pathlib import Path
from typing import Any

from platformdirs import user_documents_path
from PySide6.QtCore import QSettings

from magmapper.files.journal import journal_path

MOST_RECENT = 10


class Preferences:
    def __init__(self, store: QSettings) -> None:
        self._store = store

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
    def browsing_folder(self) -> Path:
        places = [*(path.parent for path in self.recent[:1]), self.folder]
        return next((place for place in places if place.is_dir()), Path.cwd())

    @property
    def recent(self) -> list[Path]:
        return [Path(line) for line in self.text("recent").splitlines()]

    def remember(self, path: Path) -> None:
        paths = dict.fromkeys([path.absolute(), *self.recent])
        self.keep("recent", "\n".join(map(str, list(paths)[:MOST_RECENT])))

    def new_file(self, name: str, suffix: str) -> Path:
        """A path in `folder` that is not taken."""
        stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:80] or "scan"
        paths = (self.folder / f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in count(1))
        return next(path for path in paths if not (path.exists() or journal_path(path).exists()))
