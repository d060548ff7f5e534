from dataclasses import replace

import pytest
from matplotlib.figure import Figure

import magmapper as mm
from tests.analysis.fields import Exact
from tests.analysis.test_beam import BORE, magnet


@pytest.fixture(scope="module")
def result():
    found = mm.beam_multipoles(Exact(magnet({2: 1e5, 3: 20, 6: 50j}), BORE, (magnet({3: 1}),)), 10, order=6)
    return replace(found, warnings=("Coil <b> is hot.",))


def test_the_few_numbers_lead_and_the_rest_is_folded(result):
    assert [row[0].split(" (")[0] for row in result.headline().rows][::2] == ["Integrated B2", "b3"]
    brief, whole = result.lines(verbose=False), result.lines()
    assert (
        len(brief) <= 8
        and whole[: len(brief)] == brief
        and len(whole) > 20
        and str(result) == "\n".join(brief)
    )
    shown, folded = result._repr_html_().split("<details>")
    assert (shown.count("<table>"), folded.count("<table>")) == (1, 3) and "Coil &lt;b&gt;" in shown


def test_it_plots_on_given_axes_and_gives_a_data_frame(result):
    axes = (figure := Figure()).subplots()
    assert result.plot(axes, unit="mT") is figure and axes.lines[0].get_ydata().max() == pytest.approx(100)
    assert result.to_dataframe().loc["normal_units[2]"].tolist() == pytest.approx([2, 0.1], rel=0.1)
