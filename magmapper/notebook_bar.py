"""A progress bar in a notebook. It is plain HTML, so it needs no widgets."""

import time
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from magmapper.progress import Progress

AFTER_S, EVERY_S = 0.5, 0.2


class NotebookBar:
    """A listener. Quick work shows nothing, and a bar is cleared when its work ends."""

    def __init__(self) -> None:
        self._due_s: float | None = None
        self._handle: Any = None

    def __call__(self, now: "Progress") -> None:
        if not now.stages:
            if self._handle is not None:
                self._show("")
            self._due_s = self._handle = None
        elif self._due_s is None:
            self._due_s = time.monotonic() + AFTER_S
        elif time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + EVERY_S
            value = "" if now.share is None else f' value="{now.share:.3f}"'
            self._show(f"<progress{value}></progress> {escape(now.text)}")

    def _show(self, html: str) -> None:
        from IPython.display import display

        if self._handle is None:
            self._handle = display({"text/html": html}, raw=True, display_id=True)
        else:
            self._handle.update({"text/html": html}, raw=True)
