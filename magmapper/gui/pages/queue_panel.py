"""The plans that wait to be scanned."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from magmapper.gui.state.bench import Bench
from magmapper.gui.widgets.basics import (
    STRETCH,
    Button,
    OneLine,
    Paragraph,
    clear,
    column,
    holder,
    row,
    scrolling,
)

ABOUT = (
    "The plans here are scanned one after another, each into a file of its own. "
    "The coils go off between them. Stop or a fault halts the queue."
)


class QueuePanel(QWidget):
    def __init__(self, bench: Bench, add_plan: Callable[[], None]) -> None:
        super().__init__()
        self._bench, self._queue = bench, bench.queue
        self._rows = column(gap=0)
        self.add = Button("Add this plan", add_plan)
        self.run = Button("Run the queue", self._toggle, "primary")
        listed = scrolling(column(self._rows, STRETCH))
        self.setLayout(
            column(Paragraph(ABOUT, "muted"), listed, row(self.add, STRETCH, self.run), grow=listed)
        )
        self._queue.changed.connect(self._list)
        bench.rig.changed.connect(self._refresh)
        self._list()

    def _toggle(self) -> None:
        if self._queue.is_running:
            self._queue.halt()
        else:
            self._bench.follow_scan()
            self._queue.run()

    def _list(self) -> None:
        clear(self._rows)
        for index, plan in enumerate(self._queue.plans):
            name = OneLine(f"{index + 1}  {plan.plan.name}")
            earlier = Button("Earlier", partial(self._queue.move_up, index), "quiet")
            earlier.setEnabled(index > 0)
            remove = Button("Remove", partial(self._queue.remove, index), "quiet")
            self._rows.addWidget(holder(row(name, earlier, remove, grow=name)))
        self._refresh()

    def _refresh(self) -> None:
        queue, can_start = self._queue, self._bench.rig.is_free or self._bench.scan.is_running
        self.run.set_look(
            *(("Halt after this scan", "") if queue.is_running else ("Run the queue", "primary"))
        )
        self.run.setEnabled(queue.is_running or (bool(queue.plans) and can_start))
