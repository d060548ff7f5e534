import base64
from collections import defaultdict
from functools import partial

import pytest
from matplotlib.text import Text

from magmapper.report import pictures
from tests.report.samples import plain_fit, readings_in


def words_only(figure):
    """A figure's texts, as comments like those in Matplotlib's SVG."""
    words = "".join(f"<!-- {text.get_text()} -->\n" for text in figure.findobj(Text) if text.get_text())
    return "data:image/svg+xml;base64," + base64.b64encode(words.encode()).decode()


@pytest.fixture(autouse=True)
def undrawn_reports(request, monkeypatch):
    """Figures are most of a report's time. The shared page of test_page.py is made before this applies."""
    if "sketches" not in request.fixturenames:
        monkeypatch.setattr("magmapper.report.page._images", lambda *_: defaultdict(str))
        monkeypatch.setattr("magmapper.report.analyses._images", lambda *_: [])


@pytest.fixture
def sketches(monkeypatch):
    """A report's figures are made on coarse planes, and not rendered."""
    monkeypatch.setattr("magmapper.report.page.data_address", words_only)
    monkeypatch.setattr("magmapper.report.figures.data_address", words_only)
    monkeypatch.setattr("magmapper.report.page.three_planes", partial(pictures.three_planes, count=21))
    monkeypatch.setattr("magmapper.report.page._ERROR_POINTS_PER_SIDE", 11)


@pytest.fixture(scope="session")
def box_map():
    return plain_fit(readings_in(checks=12))


@pytest.fixture(scope="session")
def multipole_map(box_map):
    return plain_fit(box_map.readings, "multipole")


@pytest.fixture(scope="session")
def half_map():
    readings = readings_in(count=150)
    return plain_fit(readings.select(readings.positions_mm[:, 2] < 15))
