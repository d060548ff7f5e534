"""The dialog asks what the terminal asks, and keeps its answers."""

import numpy as np

from magmapper.files.tables.options import load_answers
from tests.gui.layout import faults_of
from tests.tables.samples import csv

POLAR = np.stack(np.meshgrid([5, 10, 15], np.arange(0, 360, 60)), -1).reshape(-1, 2)


def test_each_column_is_chosen_from_what_it_may_hold_and_the_answers_are_saved(operator, monkeypatch):
    path, kept = operator.folder / "ring.csv", operator.folder / "lab.yaml"
    path.write_text(csv("Abstand_mm,Winkel_deg,Feld", POLAR, 100 - POLAR[:, 0]))
    monkeypatch.setattr("magmapper.gui.pages.read_dialog.ask_to_save", lambda *given: given[-1](kept))
    monkeypatch.setattr("magmapper.gui.pages.read_dialog.ask_to_open", lambda *given: given[-1](kept))
    recipes = []
    operator.drop(path)
    dialog = operator.dialog()
    assert dialog.preview.item(4, 1).text() == "0 to 300" and not faults_of(operator.window)
    boxes = [field.box for _, field in dialog.answers]
    for box, title in zip([*boxes[:3], boxes[4]], ("r", "phi", "Bz", "G"), strict=True):
        operator.pick(box, title)
    operator.type(boxes[3], "z=2")
    operator.press("Save these answers…", dialog)
    wanted = {"columns": "r=Abstand_mm,phi=Winkel_deg,Bz=Feld", "fixed_mm": "z=2", "field_unit": "G"}
    assert load_answers(kept) == wanted
    operator.press("Cancel", dialog)

    operator.drop(path)
    monkeypatch.setattr(operator.dialog(), "_read", recipes.append)
    operator.press("Use saved answers…", operator.dialog())
    assert recipes[0].reading == wanted
