"""Using every core without stalling on a busy machine.

The BLAS's own threads spin while they wait for one another, and NumPy and SciPy each bring a set. With other
programs running, thousands of small products then take ten times as long as on one thread. So the BLAS gets
one thread, independent blocks of work are dealt to ordinary threads, and only a huge operation gets more.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from magmapper.progress import pulse

Item = TypeVar("Item")
Made = TypeVar("Made")

_HUGE = 1e9
"""Floating-point operations: they take longer than a thread waits for its turn on a busy core."""
_cores: ContextVar[int | None] = ContextVar("cores", default=None)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 (only libraries that are loaded are found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Also a decorator. Yields how many cores the user allows, as by `OMP_NUM_THREADS`."""
    cores = _cores.get() or min((library.num_threads for library in _blas().lib_controllers), default=1)
    token = _cores.set(cores)
    try:
        with _blas().limit(limits=1):
            yield cores
    finally:
        _cores.reset(token)


def threads_for(operations: float) -> AbstractContextManager:
    """Within `one_blas_thread`, gives the BLAS its threads back for one huge operation."""
    cores = _cores.get()
    return _blas().limit(limits=cores) if cores and operations > _HUGE else nullcontext()


def in_parallel(work: Callable[[Item], Made], items: Sequence[Item]) -> list[Made]:
    """What `work` makes of each item. It gains where most of the work is in NumPy, on large arrays."""
    if len(items) == 1:
        return [work(items[0])]
    made = []
    with one_blas_thread() as cores, ThreadPoolExecutor(cores) as pool:
        try:
            for one in pool.map(work, items) if cores > 1 else map(work, items):
                made.append(one)
                pulse()
        finally:
            pool.shutdown(cancel_futures=True)
    return made
