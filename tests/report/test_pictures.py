import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg

import magmapper as mm
from magmapper.report.pictures import Row, row_of, save_picture, slices_figure, three_planes
from tests.report.samples import true_field


def test_a_pixel_has_the_colour_of_the_field_there(box_map):
    planes = three_planes(box_map)
    figure = slices_figure(planes, [row_of(planes, "y")], simulated=False)
    (canvas := FigureCanvasAgg(figure)).draw()
    pixels, (*panels, bar) = np.asarray(canvas.buffer_rgba())[::-1], figure.axes
    low, high = bar.get_ylim()

    assert bar.get_ylabel() == "By (µT)"
    for axes, point in zip(panels, np.array([[10, 27, 55], [33, -5, -21], [-12, 25, 20]]), strict=True):
        shown = ["xyz".index(label[0]) for label in (axes.get_xlabel(), axes.get_ylabel())]
        column, row = axes.transData.transform(point[shown]).astype(int)
        expected = colormaps[axes.images[0].cmap.name](
            (true_field(point)[1] - low) / (high - low), bytes=True
        )
        # The brightest nearby pixel is on no contour line.
        nearby = pixels[row - 2 : row + 3, column - 2 : column + 3].max(axis=(0, 1))
        assert np.abs(nearby.astype(int) - expected).max() <= 12


def test_signed_values_diverge_about_zero_and_large_ones_are_in_mT(box_map):
    planes = three_planes(box_map)
    large = Row([1000 * cut.values("z") for cut in planes], "Bz", "µT", is_signed=True)
    *_, signed_bar, large_bar = slices_figure(
        planes, [row_of(planes, "deviation"), large], simulated=False
    ).axes
    assert sum(signed_bar.get_ylim()) == pytest.approx(0)
    assert large_bar.get_ylabel() == "Bz (mT)"
    assert large_bar.get_ylim()[1] == pytest.approx(max(cut.values("z").max() for cut in planes))


def test_a_very_even_field_is_drawn_less_a_round_value(box_map):
    planes = three_planes(box_map)
    even = Row(
        [np.linspace(-43120.9, -43120.2, cut.covered.size).reshape(cut.covered.shape) for cut in planes],
        "By",
        "µT",
        True,
    )
    bar = slices_figure(planes, [even], simulated=False).axes[-1]
    assert bar.get_ylabel() == "By + 43.121 mT (nT)"
    assert bar.get_ylim() == pytest.approx((100, 800))


def test_only_simulated_maps_are_marked_and_names_stay_text(box_map, tmp_path):
    name = r"<script>$\nosuch{$ 磁场" + "\x01"
    marked = replace(box_map, readings=box_map.readings.with_context(simulated=True, source={"name": name}))
    save_picture(box_map, tmp_path / "real.svg")
    save_picture(marked, tmp_path / "marked.svg", "uncertainty", through_mm=(0, 1, 2))
    real, simulated = ((tmp_path / f"{one}.svg").read_text(encoding="utf-8") for one in ("real", "marked"))
    assert "SIMULATED" not in real and "|B| (µT)" in real
    assert "SIMULATED" in simulated and "z = 2 mm" in simulated
    assert "nosuch" in simulated and "<script" not in simulated and "\x01" not in simulated


@pytest.mark.parametrize(
    ("name", "start"), [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.jpg", b"\xff\xd8")]
)
def test_formats(half_map, tmp_path, name, start):
    save_picture(half_map, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_refusals_write_nothing(box_map, multipole_map, tmp_path):
    for name in ("picture.h5", "picture"):
        with pytest.raises(mm.InputError, match=r"\.png, \.pdf"):
            save_picture(box_map, tmp_path / name)
    with pytest.raises(mm.InputError, match="does not exist"):
        save_picture(box_map, tmp_path / "none" / "a.png")
    with pytest.raises(mm.InputError, match="no error bars"):
        save_picture(multipole_map, tmp_path / "a.png", "uncertainty")
    with pytest.raises(mm.InputError, match="No plane through"):
        save_picture(box_map, tmp_path / "a.png", through_mm=(500, 500, 500))
    with pytest.raises(mm.InputError, match="A difference is drawn as"):
        save_picture(mm.compare(box_map, box_map).difference, tmp_path / "a.png", "deviation")
    assert not list(tmp_path.iterdir())


def test_no_pyplot_is_loaded():
    code = "import sys, magmapper.report.page; sys.exit('matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
