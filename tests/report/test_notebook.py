"""Readings, maps and results as a notebook uses them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import magmapper as mm
from magmapper.physics.readings import Setting
from tests.report.samples import BOX, Page, true_field

MARKUP = "<script>alert(1)</script>"
COLUMNS = ["x_mm", "y_mm", "z_mm", "Bx_uT", "By_uT", "Bz_uT", "sigma_Bx_uT", "sigma_By_uT", "sigma_Bz_uT"]


@pytest.fixture(scope="module")
def strength_map(box_map):
    read = box_map.readings
    readings = mm.Readings(read.positions_mm, magnitude_uT=np.linalg.norm(read.field_uT, axis=1))
    return mm.reconstruct(readings, self_calibration=False, direction="z")


@pytest.mark.parametrize("method", ["field", "std", "gradient", "strength", "std_strength"])
def test_points_of_any_shape_and_nan_outside(box_map, method):
    evaluate, points = getattr(box_map, method), BOX.random_points(24, np.random.default_rng(0))
    flat = evaluate(points)
    grid = points.reshape(2, 3, 4, 3).copy()
    np.testing.assert_array_equal(evaluate(grid), flat.reshape(2, 3, 4, *flat.shape[1:]))

    grid[1, 2, 0] = 500
    masked = evaluate(grid, nan_outside=True).reshape(flat.shape)
    assert np.isnan(masked[20]).all() and not box_map.covers(grid)[1, 2, 0]
    np.testing.assert_allclose(np.delete(masked, 20, axis=0), np.delete(flat, 20, axis=0), rtol=1e-6)
    assert np.isnan(evaluate(grid + 1e4, nan_outside=True)).all()
    for refused in (grid, grid[..., :2]):
        with pytest.raises(mm.InputError):
            evaluate(refused)


def test_a_dataframe_of_points_keeps_its_index(box_map):
    points = pd.DataFrame({"z_mm": [30, 900], "y_mm": [5, 0], "x_mm": [-2, 0]}, index=["in", "out"])
    frame = box_map.to_dataframe(points, nan_outside=True)
    assert list(frame) == COLUMNS and frame.loc["out", COLUMNS[3:]].isna().all()
    assert list(frame.loc["in", COLUMNS[3:6]]) == pytest.approx(true_field(np.array([-2, 5, 30])), abs=0.1)
    with pytest.raises(mm.InputError):
        box_map.to_dataframe(points)


def test_a_grid_is_the_true_field_and_nan_where_the_map_does_not_hold(half_map):
    grid = half_map.to_xarray(step_mm=10)
    assert dict(grid.sizes) == {"x": 7, "y": 9, "z": 11} and list(grid) == COLUMNS[3:]
    points = np.stack(np.meshgrid(grid.x, grid.y, grid.z, indexing="ij"), axis=-1)
    covered = half_map.covers(points)
    assert 0 < covered.mean() < 1 and (grid.By_uT.notnull() == covered).all()
    assert grid.By_uT.values[covered] == pytest.approx(true_field(points)[covered][:, 1], abs=1)
    np.testing.assert_allclose(grid.sigma_Bz_uT, half_map.std(points, nan_outside=True)[..., 2], rtol=0.02)


def test_a_grids_variables_follow_the_map(strength_map, multipole_map):
    grid = strength_map.to_xarray(shape=5)
    at_center = grid.isel(x=2, y=2, z=2)
    assert float(at_center.B_uT) == pytest.approx(
        np.linalg.norm(true_field(np.array(BOX.center_mm))), abs=0.1
    )
    assert float(at_center.sigma_B_uT) == pytest.approx(strength_map.std_strength(BOX.center_mm)[0], rel=0.02)
    thin = multipole_map.to_xarray(step_mm=10, region="z=19:21")
    assert list(thin) == COLUMNS[3:6] and thin.z.values.tolist() == [20]
    for step in (0, np.nan, "fine", (1, 2)):
        with pytest.raises(mm.InputError):
            multipole_map.to_xarray(step_mm=step)


def test_readings_as_a_dataframe(box_map):
    plain = box_map.readings
    settings = Setting("off"), Setting("on", {"main": 2.0})
    readings = replace(
        plain,
        values_uT=plain.field_uT * [np.nan, 1, 1],
        setting=np.arange(len(plain)) % 2,
        logged={"T_C": [21] * len(plain)},
    ).with_context(settings=settings)
    frame = readings.to_dataframe()
    assert list(frame) == ["x_mm", "y_mm", "z_mm", "By_uT", "Bz_uT", "T_C", "I_main_A", "role"]
    assert list(frame.I_main_A[:2]) == [0, 2] and (frame.Bz_uT == plain.field_uT[:, 2]).all()
    again = mm.read(frame)
    np.testing.assert_allclose(again.values_uT, readings.values_uT)
    assert (again.setting == readings.setting).all() and (again.logged["T_C"] == 21).all()


def test_a_simulated_dataframe_stays_marked(box_map):
    readings = box_map.readings.with_context(simulated=True)
    for frame in (
        readings.to_dataframe(),
        replace(box_map, readings=readings).to_dataframe(readings.positions_mm),
    ):
        assert mm.read(frame).context.simulated


def test_plots_go_into_the_callers_axes(box_map):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert box_map.plot(left, "gauss", quantity="y", across="y", through_mm=(0, 10, 0)) is figure
    assert box_map.readings.plot(right, quantity="z") is figure

    assert left.images[0].get_array()[-1, 0] == pytest.approx(
        true_field(np.array([-20, 10, 70]))[1] * 10, abs=1
    )
    assert sorted(right.collections[0].get_array()) == pytest.approx(sorted(box_map.readings.field_uT[:, 2]))
    for bad in ({"axes": "z"}, {"axes": left, "across": "xy"}, {"quantity": "w"}, {"across": "w"}):
        for one in (box_map, box_map.readings):
            with pytest.raises(mm.InputError):
                one.plot(**bad)


def test_arrows_show_the_direction_however_weak_the_field(box_map):
    box_map.plot(axes := Figure().subplots(), across="y")
    (arrows,) = (one for one in axes.collections if hasattr(one, "U"))
    field = true_field(np.c_[arrows.X, np.full(arrows.N, -5), arrows.Y])
    assert np.c_[arrows.U, arrows.V] == pytest.approx(
        field[:, ::2] / np.linalg.norm(field, axis=1)[:, None], abs=0.01
    )


def test_users_text_stays_text_in_html(box_map, tmp_path):
    readings = box_map.readings.with_context(notes=(MARKUP,), runs=(MARKUP, "other"))
    finding = {"kind": "lag", "severity": "warning", "message": MARKUP, "rows": [], "remedies": []}
    field_map = replace(box_map, summary={**box_map.summary, "findings": [finding], "field_of": MARKUP})
    (path := tmp_path / "shown.html").write_text(readings._repr_html_() + field_map._repr_html_(), "utf-8")
    page = Page(path)
    assert page.text.count(MARKUP) >= 4 and "script" not in dict(page.tags)
    assert page.rows["x"] == ["-20 to 40 mm"] and "Held-out error" in page.rows
