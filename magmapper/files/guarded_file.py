"""A file that never fails in the HDF5 library's hands.

HDF5 cannot close a file once a write to it has failed, and then crashes the process. So the failure is kept
from it, as is Ctrl-C, and both are raised where Python is in charge again.

A file built in memory would not fail either, but takes 800 MB for a 200³ grid of 384 MB.
"""

import io
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class GuardedFile(io.FileIO):
    """After a failure, what is written stays in memory, so that the library reads back what it expects."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.failure: BaseException | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def raise_failure(self) -> None:
        """Raise what has been kept from the library, if anything has."""
        if self.failure is not None:
            raise self.failure

    def write(self, data: Any) -> int:
        start, content = self.tell(), memoryview(data).cast("B")
        done = 0
        try:
            while done < len(content) and self.failure is None:
                done += super().write(content[done:])
        except OSError as error:
            self.failure = error
        if done < len(content):
            self._unwritten.append((start, bytes(content)))
            self.seek(start + len(content))
        return len(content)

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        count = 0
        try:
            count = super().readinto(view) or 0
        except OSError as error:
            self.failure = self.failure or error
        view[count:] = bytes(len(view) - count)
        for at, piece in self._unwritten:
            low, high = max(start, at), min(start + len(view), at + len(piece))
            if low < high:
                view[low - start : high - start] = piece[low - at : high - at]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


@contextmanager
def guarded(path: Path) -> Iterator[GuardedFile]:
    """A new file, whose failure is raised when the block ends."""
    with GuardedFile(path) as file:

        def keep_interrupt(number: int, frame: object) -> None:
            file.failure = KeyboardInterrupt()

        in_main_thread = threading.current_thread() is threading.main_thread()
        would_raise = in_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if would_raise:
            signal.signal(signal.SIGINT, keep_interrupt)
        try:
            yield file
        finally:
            if would_raise:
                signal.signal(signal.SIGINT, signal.default_int_handler)
        file.raise_failure()
