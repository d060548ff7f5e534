"""Dialogs never block the window, so that Stop can always be reached."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractItemView, QDialog, QFileDialog, QWidget

from magmapper.files.outputs import Content, content_of
from magmapper.gui.widgets.basics import MARGIN, STRETCH, Button, Paragraph, Part, column, row, scrolling_text
from magmapper.gui.widgets.keyboard import move_focus, tab_stops


class Dialog(QDialog):
    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)

    def fill(self, *parts: Part, confirm: Button, decline: str = "Cancel", grow: Part = None) -> None:
        self.confirm, self.decline = confirm, Button(decline, self.reject)
        confirm.setDefault(True)
        layout = column(*parts, row(STRETCH, self.decline, confirm), grow=grow, gap=MARGIN)
        layout.setContentsMargins(*[MARGIN + 4] * 4)
        self.setLayout(layout)

    def focusNextPrevChild(self, forwards: bool) -> bool:
        move_focus(list(tab_stops(self)), self.focusWidget(), forwards=forwards)
        return True


class Confirmation(Dialog):
    def __init__(self, parent: QWidget, title: str, text: str, yes: str, action: Callable[[], Any]) -> None:
        super().__init__(parent, title)
        self.words = Paragraph(text)
        self.words.setMinimumWidth(420)
        self.accepted.connect(action)
        self.fill(self.words, confirm=Button(yes, self.accept, "primary"))
        self.decline.setDefault(True)


class Notice(Dialog):
    """Something to read. Any button in it closes it."""

    def __init__(self, parent: QWidget, title: str, content: QWidget) -> None:
        super().__init__(parent, title)
        words = scrolling_text(content)
        self.fill(words, confirm=Button("Close", self.accept, "primary"), grow=words)
        self.decline.hide()
        for button in content.findChildren(Button):
            button.clicked.connect(self.accept)
        self.resize(640, 360)


def _file_dialog(parent: QWidget, title: str, start: Path, chosen: Callable[..., Any]) -> QFileDialog:
    dialog = QFileDialog(parent, title, str(start))
    dialog.setOption(QFileDialog.Option.DontUseNativeDialog)  # native ones are modal on some systems
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.resize(760, 460)
    dialog.setViewMode(QFileDialog.ViewMode.List)
    dialog.accepted.connect(lambda: chosen(*map(Path, dialog.selectedFiles())))
    return dialog


def ask_to_open(
    parent: QWidget,
    title: str,
    folder: Path,
    kinds: str,
    chosen: Callable[..., Any],
    *,
    several: bool = False,
) -> None:
    """`chosen` gets each path as an argument."""
    dialog = _file_dialog(parent, title, folder, chosen)
    dialog.setFileMode(QFileDialog.FileMode.AnyFile)  # Qt's own word on a missing file is modal
    if several:
        for view in dialog.findChildren(QAbstractItemView):
            if view.objectName() in ("listView", "treeView"):
                view.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
    dialog.setNameFilter(f"{kinds};;All files (*)")
    dialog.show()


def ask_for_folder(parent: QWidget, title: str, folder: Path, chosen: Callable[[Path], Any]) -> None:
    dialog = _file_dialog(parent, title, folder, chosen)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    dialog.show()


def ask_to_save(
    parent: QWidget, title: str, proposal: Path, kinds: Mapping[str, str], chosen: Callable[[Path], Any]
) -> None:
    """`kinds` gives the title of each suffix."""

    def follow_kind(name_filter: str) -> None:
        dialog.setDefaultSuffix(name_filter.rpartition("*.")[2].rstrip(")"))

    def confirm(path: Path) -> None:
        content = content_of(path)
        if (
            content is None or content is Content.SCAN
        ):  # the library refuses to replace a scan, so there is nothing to ask
            chosen(path)
        else:
            Confirmation(
                parent, title, f"{path} holds {content.value}.", "Replace it", lambda: chosen(path)
            ).show()

    dialog = _file_dialog(parent, title, proposal.parent, confirm)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # Qt's own question is modal
    dialog.setNameFilters([f"{name} (*{suffix})" for suffix, name in kinds.items()])
    dialog.filterSelected.connect(follow_kind)
    follow_kind(dialog.selectedNameFilter())
    dialog.selectFile(proposal.name)
    dialog.show()
