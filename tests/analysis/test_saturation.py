import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import PchipInterpolator

import magmapper as mm
from magmapper.fit.excitation_curve import strength_at
from tests.analysis.fields import formula

BOX = mm.Box((0, 0, 0), (40, 40, 60))
POINTS, INSIDE = BOX.surface_points(30), BOX.random_points(20, np.random.default_rng(0))
SEXTUPOLE, TRIM = formula(lambda x, y, z: (2 * x * y, x * x - y * y, 0)), formula(lambda x, y, z: (y, x, 0))
RAMP = [100, 200, 300, 400, 500, 600]


def magnet(points, main, trim=0.0, lag=0.0):
    iron = np.tanh((main - lag) / 350)
    return (
        np.array([20, 1.5e6 * iron + 50 * main, -40])
        + 20 * iron**4 * SEXTUPOLE(points)
        + 30 * trim * TRIM(points)
    )


def scanned(tmp_path, settings, field=magnet, points=lambda rng: POINTS, edit=lambda table: table):
    rng, rows = np.random.default_rng(1), []
    for main, trim, *rest in settings:
        at = points(rng)
        read = field(at, main, trim, *rest) + rng.normal(0, 10, at.shape)
        rows.append(np.c_[at, read, np.tile([main, trim], (len(at), 1))])
    columns = ["x_mm", "y_mm", "z_mm", "Bx_uT", "By_uT", "Bz_uT", "I_main_A", "I_trim_A"]
    edit(pd.DataFrame(np.concatenate(rows), columns=columns)).to_csv(tmp_path / "ramp.csv", index=False)
    return mm.coil_maps(mm.read(tmp_path / "ramp.csv"), self_calibration=False)


def assert_right(field_map, truth, share):
    misses = field_map.field(INSIDE) - truth
    assert np.abs(misses).max() < share * np.abs(truth).max()
    assert np.mean(np.abs(misses) < 3 * field_map.std(INSIDE)) > 0.9


@pytest.mark.parametrize(
    "curve", [np.tanh, np.arctan, lambda x: x / (1 + x**5) ** 0.2 + 0.03 * x, lambda x: 9 + x]
)
def test_the_strength_between_currents(curve):
    currents = np.array(RAMP, float)
    for current in currents[:-1] + 50:
        value, error = strength_at(current, currents, curve(currents / 300), 1e-5)
        assert abs(value - curve(current / 300)) < min(2 * error, 2e-3 * value)


def test_the_second_knee_of_steel_is_within_the_error():
    table_T = [0, 0.5, 1.0, 1.2, 1.4, 1.5, 1.6, 1.7, 1.8, 1.9, 2.0, 2.1, 2.2]
    table_A_per_m = [0, 130, 280, 430, 900, 1600, 3300, 6500, 11500, 19000, 32000, 65000, 130000]
    fields_T, currents = np.linspace(0, 2.05, 2000), np.array(RAMP, float)
    # Ampère's law, for a gap and a yoke twenty times as long.
    turns = fields_T / (4e-7 * np.pi) + 20 * PchipInterpolator(table_T, table_A_per_m)(fields_T)
    measured, between = (
        np.interp(own / 600 * turns[-1], turns, fields_T) for own in (currents, currents - 50)
    )
    for current, truth in zip(currents[1:] - 50, between[1:], strict=True):
        value, error = strength_at(current, currents, measured, 1e-5)
        assert abs(value - truth) < min(3 * error, 4e-3 * truth)


def test_saturation_is_found_beside_a_trim_coil_and_an_outlier(tmp_path):
    def spoil(table):
        table.loc[40, "By_uT"] += 3e4
        return table.sample(frac=1, random_state=0)

    maps = scanned(tmp_path, [*((main, 0) for main in RAMP), (300, 2)], edit=spoil)
    assert maps.limits_A == {"main": (100, 600)} and maps.states("main") == [(one, None) for one in RAMP]
    measured, between = maps.at({"main": 200}), maps.at({"main": 450, "trim": -1})
    assert_right(measured, magnet(INSIDE, 200), 2e-4)
    assert_right(between, magnet(INSIDE, 450, -1), 2e-3)
    assert between.summary["std_center_uT"][1] > 5 * measured.summary["std_center_uT"][1]
    between.save(tmp_path / "map.h5")
    assert mm.load_map(tmp_path / "map.h5").std(INSIDE) == pytest.approx(between.std(INSIDE), rel=1e-3)
    slope = magnet(INSIDE, 450.5) - magnet(INSIDE, 449.5)
    assert maps.slope("main", {"main": 450}).field(INSIDE) == pytest.approx(slope, abs=0.01 * slope.max())
    for unknown in (lambda: maps.at({"main": 700}), maps.ambient, lambda: maps.per_ampere("main")):
        with pytest.raises(mm.InputError, match="not linear"):
            unknown()

    found = mm.excitation(maps, bend_deg=1, momentum_MeV=1300, radius_mm=10, order=3)
    assert found.field_T == pytest.approx([magnet(POINTS[:1] * 0, one)[0, 1] / 1e6 for one in RAMP], rel=1e-4)
    sextupoles = 1e4 * 2000 * np.tanh(np.array(RAMP) / 350) ** 4 / (1e6 * found.field_T)
    assert found.normal_units[:, 2] == pytest.approx(sextupoles, abs=0.3)
    needed_T = np.radians(1) * 1300 / 299.792458 / (found.at_current.effective_length_mm / 1e3)
    assert magnet(POINTS[:1] * 0, found.current_A)[0, 1] / 1e6 == pytest.approx(needed_T, rel=1e-3)
    assert 0 < found.std_current_A < 2


def test_branches_are_told_apart_on_different_points(tmp_path):
    def lag(main):
        return 3 * (1 - (main / 600) ** 2)

    def points(rng):
        return POINTS + rng.uniform(-2, 2, POINTS.shape)

    loop = [
        *((main, 0, lag(main)) for main in [0, *RAMP]),
        *((main, 0, -lag(main)) for main in (400, 200, 0)),
    ]
    maps = scanned(tmp_path, loop, points=points)
    assert maps.states("main")[6:9] == [(600, "rising"), (600, "falling"), (400, "falling")]
    assert_right(maps.at({"main": 200}), magnet(INSIDE, 200, 0, lag(200)), 2e-4)
    assert_right(maps.at({"main": 200}, "falling"), magnet(INSIDE, 200, 0, -lag(200)), 2e-4)


def test_linear_coils_stay_linear(tmp_path):
    def linear(points, main, trim):
        return main / 600 * magnet(points, 600)

    maps = scanned(tmp_path, [(main, 0) for main in (0, 100, 200, 300, 200, 100)], linear)
    assert maps.is_linear
    assert_right(maps.at({"main": 900}), linear(INSIDE, 900, 0), 1e-4)


@pytest.mark.parametrize("is_drift", [True, False])
def test_drift_is_told_from_mild_saturation(tmp_path, is_drift):
    points, main = np.tile(POINTS, (4, 1)), np.repeat([100, 250, 400, 600], len(POINTS))
    t_s = 14.0 * np.arange(len(points))
    change = 1e-3 * (1 - np.exp(-t_s / 1200)) if is_drift else -2e-3 * (main / 600) ** 3
    read = magnet(points, 600) * (main / 600 * (1 + change))[:, None]
    read += np.random.default_rng(0).normal(0, 10, read.shape)
    columns = ["x_mm", "y_mm", "z_mm", "Bx_uT", "By_uT", "Bz_uT", "t_s", "I_main_A"]
    pd.DataFrame(np.c_[points, read, t_s, main], columns=columns).to_csv(tmp_path / "ramp.csv", index=False)
    assert mm.coil_maps(mm.read(tmp_path / "ramp.csv")).is_linear == is_drift
