"""A table packed with gzip or zip."""

import gzip
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO

from magmapper.errors import InputError
from magmapper.files.tables.limits import require_unpacked_size
from magmapper.files.tables.options import OptionNeeded, Preview, choice

_PIECE_BYTES = 2**20
_NO_TABLES = ("readme", "license", "licence", ".")
_MOST_OFFERED = 20


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".zip")


@contextmanager
def unpacked(path: Path, wanted: str | None) -> Iterator[tuple[Path, str, str | None]]:
    """A temporary copy of the file inside; what names it in `wanted`, as in a.xlsx:Sheet2; and the rest.

    Only its suffix is taken from the archive.
    """
    is_zip = path.suffix.lower() == ".zip"
    member, _, rest = (wanted or "").partition(":") if is_zip else ("", "", wanted)
    with TemporaryDirectory(prefix="magmapper-") as folder:
        try:
            with ExitStack() as stack:
                name, packed = (
                    _member(path, member or None, stack)
                    if is_zip
                    else (path.stem, stack.enter_context(gzip.open(path)))
                )
                suffix = PurePosixPath(name).suffix
                inner = Path(folder) / (f"table{suffix}" if suffix[1:].isalnum() else "table")
                if is_archive(inner) or suffix == ".tar":
                    raise InputError(f"{path} holds another archive. Unpack it first.")
                with inner.open("wb") as file:
                    while piece := packed.read(_PIECE_BYTES):
                        require_unpacked_size(path, file.tell() + len(piece))
                        file.write(piece)
        except InputError:
            raise
        except Exception as error:  # each kind of compression has errors of its own
            raise InputError(f"{path} is damaged, or cannot be unpacked: {error}") from None
        yield inner, f"{name}:" if is_zip else "", rest or None


def _member(path: Path, member: str | None, stack: ExitStack) -> tuple[str, IO[bytes]]:
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [
        entry.filename
        for entry in archive.infolist()
        if not entry.is_dir() and not PurePosixPath(entry.filename).name.lower().startswith(_NO_TABLES)
    ]
    fitting = [name for name in names if member in (None, name, PurePosixPath(name).name)]
    if not names:
        raise InputError(f"{path} holds no table.")
    if len(fitting) != 1:
        cause = f"it holds {len(fitting)} files." if fitting else f"it holds no file called {member}."
        question = choice("sheet", cause, "choose one", (fitting or names)[:_MOST_OFFERED])
        raise OptionNeeded(path, [question], Preview())
    require_unpacked_size(path, archive.getinfo(fitting[0]).file_size)
    return fitting[0], stack.enter_context(archive.open(fitting[0]))
