"""A line on the terminal that follows a network's training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from magmapper.fit.pinn.settings import Progress


@contextmanager
def training_progress() -> Iterator[Callable[[Progress], None]]:
    with Console(stderr=True).status("Fitting") as status:
        yield lambda now: status.update(f"{now.stage}: step {now.step}, loss {now.losses['total']:.3g}")
