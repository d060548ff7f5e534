"""Following long work, and cancelling it.

Work of any layer marks itself with `stage`, `each` and `pulse`. Whoever starts it listens by `on_progress`.
The listener lives in a context variable, so no signature carries it, and each thread has its own.
In a notebook, work that nobody listens to shows a bar.
"""

import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")


class Cancelled(BaseException):
    """For a listener to raise. Like `KeyboardInterrupt`, it passes every handler of ordinary errors."""


@dataclass(frozen=True)
class Progress:
    """Where a job stands.

    Attributes:
        stages: The titles of what is under way, outermost first, down to the first stage that is counted.
        share: How much of that stage is done, from 0 to 1. None if no stage knows its length.
    """

    stages: tuple[str, ...]
    share: float | None = None

    @property
    def text(self) -> str:
        """The stages in one line."""
        return ": ".join(self.stages)


@dataclass(eq=False)
class _Stage:
    title: str
    total: float | None
    done: float = 0


@dataclass
class _Audience:
    listener: Callable[[Progress], object]
    stages: list[_Stage] = field(default_factory=list)

    def tell(self) -> None:
        # Stages within a counted one start again at each of its steps, and would only flicker.
        titles, share = [], None
        for one in self.stages:
            titles.append(one.title)
            if one.total:
                share = min(one.done / one.total, 1.0)
                break
        self.listener(Progress(tuple(titles), share))

    def end(self, own: _Stage) -> None:
        """An error can leave a loop of `each` suspended. Its stage ends with the one round it."""
        if own in self.stages:
            del self.stages[self.stages.index(own) :]
            if not self.stages:
                with suppress(Cancelled):  # there is nothing left to cancel
                    self.tell()


_audience: ContextVar[_Audience | None] = ContextVar("audience", default=None)


def _listening() -> _Audience | None:
    if (audience := _audience.get()) is not None or "ipykernel" not in sys.modules:
        return audience
    shell = sys.modules["IPython"].get_ipython()
    is_cell = hasattr(shell, "kernel") and threading.current_thread() is threading.main_thread()
    return _notebook(shell) if is_cell else None


@cache
def _notebook(shell: Any) -> _Audience:
    from magmapper.notebook_bar import NotebookBar

    audience = _Audience(NotebookBar())

    def end_what_an_interrupt_left_open(_: object) -> None:
        if audience.stages:
            audience.end(audience.stages[0])

    shell.events.register("post_run_cell", end_what_an_interrupt_left_open)
    return audience


@contextmanager
def on_progress(listener: Callable[[Progress], object]) -> Iterator[None]:
    """Call `listener` at every step of the work that this thread does within the block.

    Steps can come thousands of times a second. Whatever the listener raises, such as `Cancelled`, ends the
    work and leaves no file half written. A `Progress` with no stages says that none is under way any more.
    """
    token = _audience.set(_Audience(listener))
    try:
        yield
    finally:
        _audience.reset(token)


@contextmanager
def stage(title: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Mark a block, or as a decorator a function. Yields `advance(amount)`, which counts towards `total`."""
    if (audience := _listening()) is None:
        yield lambda amount: None
        return
    own = _Stage(title, total)

    def advance(amount: float) -> None:
        own.done += amount
        audience.tell()

    audience.stages.append(own)
    try:
        audience.tell()
        yield advance
    finally:
        audience.end(own)
    if audience.stages:
        audience.tell()


def each(items: Collection[Item], title: str) -> Iterator[Item]:
    """The items, as the steps of a counted stage. A single step is not worth a title."""
    if len(items) <= 1:
        pulse()
        yield from items
        return
    with stage(title, len(items)) as advance:
        for item in items:
            yield item
            advance(1)


def pulse() -> None:
    """Give the listener a chance to cancel, in a loop that has no length and needs no title."""
    if (audience := _listening()) is not None:
        audience.tell()
