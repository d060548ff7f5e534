from contextlib import contextmanager

import numpy as np
import pytest
from PySide6.QtCore import QSettings

import magmapper as mm
from magmapper.files.tables.writing import write_table
from magmapper.gui.application import opened_window
from magmapper.gui.state import rig_link
from magmapper.physics.geometry import patterns
from tests.gui.fields import true_field
from tests.gui.hands import Operator


@pytest.fixture
def new_operator(qtbot, tmp_path, monkeypatch):
    """Each window has the same settings, which are the test's own."""
    for kind in (QSettings.Format.NativeFormat, QSettings.Format.IniFormat):  # Qt's file dialog has some too
        QSettings.setPath(kind, QSettings.Scope.UserScope, str(tmp_path))

    @contextmanager
    def opened():
        store = QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat)
        store.setValue("folder", str(tmp_path))
        with opened_window(store) as window:
            operator = Operator(window, qtbot, tmp_path)
            monkeypatch.setattr(rig_link, "serve_rig", operator.serve_rig)
            window.resize(1366, 738)
            qtbot.waitExposed(window)
            yield operator
            log = window.log.text.toPlainText()
            assert "Traceback" not in log, log

    return opened


@pytest.fixture
def operator(new_operator):
    with new_operator() as one:
        yield one


@pytest.fixture
def map_page(operator, stored_map):
    operator.open(stored_map)
    page = operator.window.map_page
    operator.wait(lambda: page.isVisible() and page.slices.views[2].sheet)
    operator.press("Display…")
    return page


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """A 4×4×4 grid in a box with three different sides."""
    points = patterns.grid(mm.Box((10, 0, -5), (120, 100, 80)), (4, 4, 4))
    path = tmp_path_factory.mktemp("gui") / "table.csv"
    write_table(path, points, true_field(points) + np.random.default_rng(0).normal(0, 0.03, points.shape))
    return path


@pytest.fixture(scope="session")
def stored_map(table):
    mm.reconstruct(mm.read(table)).save(table.with_name("map.h5"))
    return table.with_name("map.h5")
