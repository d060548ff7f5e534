"""Running independent jobs on all cores. Each result is stored as it comes, so a second run does the rest."""

import json
import multiprocessing
import os
import re
import signal
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from magmapper.errors import MagmapperError
from magmapper.files.atomic import replacing
from magmapper.progress import stage
from magmapper.version import VERSION

Job = Callable[[], Any]
"""Can be sent to another process, and returns JSON values."""


def run_jobs(jobs: Mapping[str, Job], folder: Path, workers: int | None) -> dict[str, Any]:
    """The result of each job by name."""
    paths = {name: folder / (re.sub(r"[^\w.]+", "-", name) + ".json") for name in jobs}
    results = {name: result for name, path in paths.items() if (result := _stored(path)) is not None}
    context = multiprocessing.get_context("spawn")  # torch does not survive a fork
    workers_end, lifeline = context.Pipe(duplex=False)
    with (
        stage("Fitting", len(jobs)) as advance,
        ProcessPoolExecutor(workers, context, _prepare_worker, (workers_end,)) as pool,
        workers_end,
        lifeline,
    ):
        advance(len(results))
        pending = {pool.submit(job): name for name, job in jobs.items() if name not in results}
        try:
            for future in as_completed(pending):
                name = pending[future]
                results[name] = future.result()
                with replacing(paths[name]) as draft:
                    stored = {"software_version": VERSION, "result": results[name]}
                    draft.write_text(json.dumps(stored), encoding="utf-8")
                advance(1)
        except BrokenProcessPool:
            raise MagmapperError(
                "A worker process died, perhaps for lack of memory. Run again with fewer workers."
            ) from None
        pool.shutdown()
    return {name: results[name] for name in jobs}


def _stored(path: Path) -> Any:
    """None if the result is missing or damaged, or if another version of magmapper stored it."""
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        return stored["result"] if stored["software_version"] == VERSION else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _prepare_worker(lifeline: Connection) -> None:
    """One thread each. A worker ends, even in mid-job, once the parent closes the lifeline or dies."""
    from threadpoolctl import threadpool_limits

    def end_with_parent() -> None:
        multiprocessing.connection.wait([lifeline])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    # The variables reach the libraries that are yet to load, and the call those that have.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    threadpool_limits(1)
