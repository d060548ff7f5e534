"""Starting child processes, and bringing what they say to the window's thread."""

import atexit
import multiprocessing
import queue
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache, partial
from multiprocessing.connection import Connection
from typing import Any
from weakref import WeakSet

from PySide6.QtCore import QObject, Qt, Signal

from magmapper.errors import MagmapperError
from magmapper.gui.background.channel import Outcome, forward, received, serve_jobs
from magmapper.progress import Progress

PRELOADED = [
    "magmapper.gui.background.jobs",
    "magmapper.gui.background.rig_server",
    "magmapper.acquire.rigs.simulation",
    "magpylib",
    "pandas",
    "scipy.linalg",
    "scipy.optimize",
    "scipy.spatial",
    "scipy.special",
]
LONGEST_END_S = 10.0

Failed = Callable[[MagmapperError], None]


@cache
def _context() -> Any:
    """A fork server imports once for all children. Forking is safe only on Linux."""
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload(PRELOADED)
    return multiprocessing.get_context("forkserver")


class _Mailbox(QObject):
    """Runs, on the window's thread, the calls that any thread posts."""

    _rung = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._rung.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        # Python ends by cutting its other threads off, which aborts the process if one is inside Qt, or is
        # loading a compiled module to unpickle a reply.
        self._ringing = threading.Lock()
        atexit.register(self._ringing.acquire)
        atexit.register(_end_children)

    def post(self, call: Callable[..., None], *arguments: Any) -> None:
        self._calls.put(partial(call, *arguments))
        with self._ringing:
            self._rung.emit()

    def _deliver(self) -> None:
        self._calls.get()()


_mailbox = cache(_Mailbox)
_children: "WeakSet[Child]" = WeakSet()


def _end_children() -> None:
    for child in (children := list(_children)):
        child.close()
    for child in children:
        child.wait(LONGEST_END_S)


class Child:
    """A process that runs `serve(orders, replies)`. No method waits for it, except `wait`."""

    def __init__(
        self,
        serve: Callable[[Connection, Connection], None],
        on_message: Callable[[Any], None],
        on_end: Callable[[], None],
    ) -> None:
        self._on_message, self._on_end, self._post = on_message, on_end, _mailbox().post
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._is_heard = True
        self._thread = threading.Thread(target=self._attend, args=(_context(), serve), daemon=True)
        self._thread.start()
        _children.add(self)

    def send(self, message: Any) -> None:
        self._outbox.put(message)

    def close(self) -> None:
        """Hang up, which tells the child to end."""
        self._is_heard = False
        self._outbox.put(None)

    def wait(self, timeout_s: float | None = None) -> None:
        self._thread.join(timeout_s)

    def _attend(self, context: Any, serve: Callable[[Connection, Connection], None]) -> None:
        (its_orders, orders), (replies, its_replies) = context.Pipe(False), context.Pipe(False)
        threading.Thread(target=forward, args=(self._outbox, orders), daemon=True).start()
        try:
            process = context.Process(target=serve, args=(its_orders, its_replies), daemon=True)
            with its_orders, its_replies:
                process.start()
            for message in received(replies):
                self._post(self._if_heard, self._on_message, message)
            process.join()
        except (EOFError, OSError):
            pass  # it could not be started, which ends it like any other loss
        finally:
            self._outbox.put(None)
            if self._is_heard:
                self._post(self._if_heard, self._on_end)

    def _if_heard(self, call: Callable[..., None], *arguments: Any) -> None:
        if self._is_heard:
            call(*arguments)


@dataclass(eq=False)
class Job:
    title: str
    function: Callable[..., Any]
    done: Callable[[Any], None]
    failed: Failed
    cancelled: Callable[[], object] = lambda: None
    """For when the user cancels it."""
    told: Callable[[Any], None] | None = None
    """With this, `function` is called with one argument, through which it can reach `told`."""
    progress: Progress = field(default=Progress(()), init=False)
    began_s: float = field(default_factory=time.monotonic, init=False)

    @property
    def text(self) -> str:
        """The outermost stage is left out, since it says what the title says."""
        return ": ".join([self.title, *self.progress.stages[1:][-1:]])


class Worker:
    """Runs one job at a time in a process of its own. Of those that wait, only the newest is kept."""

    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        self.job: Job | None = None
        """The one that runs. `on_change` is called when that is another."""
        self._on_change = on_change
        self._child: Child | None = None
        self._waiting: Job | None = None

    @property
    def is_busy(self) -> bool:
        return self.job is not None

    def submit(self, job: Job) -> None:
        self._waiting = job
        self._start_next()

    def cancel(self) -> None:
        """Drop what runs and what waits. The next job gets a new process."""
        if self._child:
            self._child.close()
        self._child = self.job = self._waiting = None
        self._on_change()

    def _start_next(self) -> None:
        if not self.job and (job := self._waiting):
            self._child = self._child or Child(serve_jobs, self._hear, self._lost)
            self.job, self._waiting = job, None
            self._child.send((job.function, job.told is not None))
        self._on_change()

    def _hear(self, message: Any) -> None:
        job = self.job
        assert job is not None
        if isinstance(message, Progress):
            job.progress = message
            return
        if not isinstance(message, Outcome):
            assert job.told is not None
            job.told(message)
            return
        self.job = None
        self._start_next()
        if message.error:
            job.failed(message.error)
        else:
            job.done(message.result)

    def _lost(self) -> None:
        self._child = None
        if self.job:
            cause = "The process that did this work was ended, perhaps for lack of memory. Try again."
            self._hear(Outcome(error=MagmapperError(cause)))


class Sampler:
    """A thread for short array work, such as a slice. For each key, only the newest request is kept."""

    def __init__(self) -> None:
        self._requests: OrderedDict[Hashable, tuple[Callable[[], Any], Callable[[Any], None]]] = OrderedDict()
        self._change, self._post, self._is_open = threading.Condition(), _mailbox().post, True
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def request(self, key: Hashable, function: Callable[[], Any], done: Callable[[Any], None]) -> None:
        with self._change:
            self._requests[key] = function, done
            self._change.notify()

    def close(self) -> None:
        with self._change:
            self._is_open = False
            self._change.notify()
        self._thread.join()

    def _work(self) -> None:
        while True:
            with self._change:
                self._change.wait_for(lambda: self._requests or not self._is_open)
                if not self._is_open:
                    return
                function, done = self._requests.popitem(last=False)[1]
            try:
                self._post(self._deliver, done, function())
            except Exception as error:
                self._post(self._deliver, _raise, error)

    def _deliver(self, done: Callable[[Any], None], result: Any) -> None:
        if self._is_open:
            done(result)


def _raise(error: Exception) -> None:
    raise error
