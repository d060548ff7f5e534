import numpy as np
import pytest

import magmapper as mm
from magmapper.maps.slices import (
    BareField,
    colour_range,
    line,
    line_along,
    middle_mm,
    plane,
    quantities_of,
    throughout,
)
from tests.report.samples import BOX, true_field


class Exact:
    def __init__(self, function=true_field):
        self.function, self.asked = function, 0

    def field(self, points):
        self.asked += len(points)
        return self.function(points)


@pytest.mark.parametrize(("normal", "across", "up"), [("x", 1, 2), ("y", 0, 2), ("z", 0, 1)])
def test_rows_go_up_and_columns_across(normal, across, up):
    cut = plane(BareField(Exact(), BOX), normal, 7.0, count=41)
    point = np.full(3, 7.0)
    point[across], point[up] = cut.across_mm[3], cut.up_mm[30]
    expected, central = true_field(point), np.linalg.norm(true_field(np.array(BOX.center_mm)))
    strength = np.linalg.norm(expected)

    assert cut.across_mm[[0, -1]] == pytest.approx(BOX.bounds_mm[:, across])
    assert [cut.values(axis)[30, 3] for axis in "xyz"] == pytest.approx(expected, abs=1e-4)
    assert cut.values("strength")[30, 3] == pytest.approx(strength, abs=1e-4)
    assert cut.values("deviation")[30, 3] == pytest.approx(strength - central, abs=1e-4)
    assert cut.values("deviation_ppm")[30, 3] == pytest.approx(1e6 * (strength / central - 1), abs=1)
    positions, vectors = cut.arrows(7)
    assert 25 <= len(positions) <= 49
    in_space = np.insert(positions, "xyz".index(normal), 7.0, axis=1)
    assert vectors == pytest.approx(true_field(in_space)[:, [across, up]], abs=1e-4)


def test_a_fine_plane_of_a_smooth_field_takes_few_evaluations():
    cut = plane(BareField(model := Exact(), BOX), count=200)
    assert cut.field_uT == pytest.approx(true_field(cut.points_mm), abs=1e-4)
    assert model.asked < 600


@pytest.mark.parametrize("depth_mm", [2, 8, 25])
def test_a_sharp_peak_is_not_smoothed_away(depth_mm):
    def peaked(points):
        away = points - (13, 3, 70 + depth_mm)
        return away / np.linalg.norm(away, axis=-1, keepdims=True) ** 3

    cut = plane(BareField(Exact(peaked), BOX), "z", 70, count=101)
    expected = peaked(cut.points_mm)
    assert np.abs(cut.field_uT - expected).max() < 3e-4 * np.abs(expected).max()


def test_what_is_not_covered_is_nan(half_map):
    ball = plane(BareField(Exact(), mm.Sphere((0, 0, 0), 10)), "z", 6, count=60)
    radius = np.hypot(*np.meshgrid(ball.across_mm, ball.up_mm))
    assert (np.isnan(ball.values("x")) == (radius > 8)).all()

    half = plane(half_map, "x")
    for quantity in quantities_of(half_map):
        assert np.isnan(half.values(quantity)[half.up_mm > 17]).all()
        assert np.isfinite(half.values(quantity)[half.up_mm < 5]).all()
    assert middle_mm(half_map)[2] < 0
    assert np.isnan(plane(half_map, "z", 500).values("strength")).all()


@pytest.mark.parametrize("flat", [0, 1], ids=["shell", "ring"])
def test_the_middle_of_a_hollow_map_is_deep_in_what_it_covers(flat):
    def radii(points):
        return np.linalg.norm(points * [1, 1 - flat, 1], axis=1)

    class Hollow(BareField):
        def covers(self, points):
            return self.volume.contains(points) & (np.abs(radii(points) - 40) < 10)

    middle = middle_mm(Hollow(Exact(), mm.Box((0, 0, 0), (100, 100, 100))))
    assert radii(middle[None]) == pytest.approx([40], abs=4) and (middle[1] == 0 if flat else 0 in middle)


def test_uncertainty_is_that_of_the_map(box_map, multipole_map):
    cut = plane(box_map, "y")
    exact = np.linalg.norm(box_map.std(cut.points_mm[::10, ::10].reshape(-1, 3)), axis=1)
    assert cut.values("uncertainty")[::10, ::10].ravel() == pytest.approx(exact, rel=2e-3)
    assert "uncertainty" not in quantities_of(multipole_map)
    for source in (multipole_map, BareField(box_map.model, BOX)):
        with pytest.raises(mm.InputError, match="no error bars"):
            plane(source).values("uncertainty")


def test_lines():
    source = BareField(Exact(), BOX)
    slanted = line(source, (10, -5, 20), (70, 75, 20), count=11)
    assert slanted.distance_mm == pytest.approx(np.arange(0, 101, 10))
    assert slanted.values("y")[2] == pytest.approx(true_field(np.array([22, 11, 20]))[1])
    assert np.isnan(slanted.values("y")[6:]).all()
    assert line_along(source, "z").points_mm[[0, -1]].tolist() == [[10, -5, -30], [10, -5, 70]]


def test_points_near_a_plane():
    points = np.array([[1.0, 2, 20.5], [3, 4, 30]])
    assert plane(BareField(Exact(), BOX)).near(points).tolist() == [[1, 2]]


def test_the_whole_range_holds_every_plane():
    source = BareField(Exact(), BOX)
    low, high, _ = colour_range(throughout(source).values("z"), True)
    on_planes = np.array([plane(source, "x", at).values("z") for at in (-20, 10, 40)])
    assert (low, high) == pytest.approx((on_planes.min(), on_planes.max()), abs=0.01 * (high - low))


def test_colours_diverge_only_about_a_zero_that_is_reached():
    assert colour_range([-1, np.nan, 3], True) == (-3, 3, True)
    assert colour_range([200, 230], True) == (200, 230, False)
    assert colour_range([0, 3], False) == (0, 3, False)
    for flat in ([0, 0], [5, 5], [np.nan]):
        for is_signed in (True, False):
            low, high, _ = colour_range(flat, is_signed)
            assert low < high


def test_bad_requests(box_map):
    with pytest.raises(mm.InputError, match="x, y or z"):
        plane(box_map, "xy")
    with pytest.raises(mm.InputError, match="2 to 2001"):
        plane(box_map, count=10**6)
    with pytest.raises(mm.InputError, match="strength"):
        plane(box_map).values("B")
