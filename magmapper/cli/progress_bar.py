"""The bar that long commands show on standard error."""

import sys
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.progress import Progress, ProgressColumn
from rich.segment import Segment

from magmapper.cli.console import plain, unfiltered


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A lost listener is no reason to end the work."""
        self.quiet = True

    def render(self, *arguments: Any, **options: Any) -> Iterator[Segment]:
        """Only rich's own control codes reach the terminal."""
        for segment in super().render(*arguments, **options):
            yield segment if segment.control else segment._replace(text=plain(segment.text))


def progress_bar(*columns: str | ProgressColumn) -> Progress:
    """It shows only on a terminal, and leaves no trace. Its console takes no text for markup."""
    console = _Console(
        file=unfiltered(sys.stderr), markup=False, emoji=False, highlight=False, soft_wrap=True
    )
    return Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
        redirect_stdout=console.is_terminal and sys.stdout.isatty(),  # results that are piped must stay so
    )
