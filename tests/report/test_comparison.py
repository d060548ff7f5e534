import json
from dataclasses import replace

import numpy as np
import pytest

import magmapper as mm
from magmapper.physics.measurement.probe import CommonErrors
from magmapper.physics.units import field_text
from magmapper.report.pictures import difference_rows, three_planes
from tests.analysis.fields import dipole, formula
from tests.report.samples import plain_fit, readings_in, write_readings


def test_independent_scans_of_one_field_agree(box_map):
    comparison = mm.compare(box_map, plain_fit(readings_in(seed=1)))
    assert comparison.summary["independent"]
    assert 0.4 < comparison.summary["ratio"] < 1.7
    text = " ".join(comparison.lines())
    assert comparison.agree and "agree within" in text and "not independent" not in text
    assert f"12 held-out points {field_text(box_map.summary['held_out']['rms_uT'], digits=3)}" in text
    assert "no held-out points, cross-validated" in text


def test_a_known_change_is_found_with_its_sign(box_map):
    changed = plain_fit(readings_in(seed=1, added_uT=np.array([0.3, 0, -0.4])))
    comparison = mm.compare(box_map, changed)
    summary, points = comparison.summary, box_map.volume.random_points(2000, np.random.default_rng(0))
    combined = np.sqrt(np.mean(box_map.std(points) ** 2 + changed.std(points) ** 2) * 3)

    assert summary["mean_uT"] == pytest.approx([0.3, 0, -0.4], abs=0.015)
    assert summary["rms_uT"] == pytest.approx(0.5, abs=0.02)
    assert summary["rms_about_mean_uT"] < 0.04
    assert summary["ratio"] == pytest.approx(0.5 / combined, rel=0.06)
    assert summary["within_2_sigma_percent"] == pytest.approx(32, abs=4)
    assert comparison.difference.field(points).mean(axis=0) == pytest.approx([0.3, 0, -0.4], abs=0.015)
    assert summary["agree"] is False and "most clearly in the uniform part" in comparison.verdict


def test_only_what_both_cover_is_compared(box_map, half_map):
    ball = plain_fit(readings_in(mm.Sphere((10, -5, 70), 25), seed=2))
    first, second = mm.compare(box_map, ball).summary["maps"]
    assert first["shared_percent"] == pytest.approx(100 * (2 / 3 * np.pi * 25**3) / (60 * 80 * 100), abs=0.3)
    assert second["shared_percent"] == pytest.approx(50, abs=2)
    assert mm.compare(box_map, half_map).summary["largest_at_mm"][2] < 17
    with pytest.raises(mm.InputError, match=r"no region in common.*part of the box.*sphere"):
        mm.compare(half_map, ball)


def test_missing_error_bars_are_not_invented(box_map, multipole_map):
    one = mm.compare(box_map, multipole_map)
    assert "Map 2 has no error bars, so its tested error stands in" in one.warnings[0] and one.agree
    changed = plain_fit(readings_in(seed=1, added_uT=1.0), "multipole")
    assert mm.compare(multipole_map, changed).agree is False
    untested = replace(multipole_map, summary={})
    neither = mm.compare(untested, untested)
    assert neither.agree is None
    assert neither.summary["ratio"] is None and neither.summary["rms_uT"] == 0
    assert "Neither map has error bars" in "\n".join(neither.lines())


def test_shared_readings_are_noticed(box_map, multipole_map, tmp_path):
    fitted = box_map.readings.select(box_map.readings.roles == "map")
    assert mm.compare(box_map, multipole_map).summary["shared_readings"] == len(fitted)

    table = write_readings(tmp_path / "copy.csv", fitted)
    copy, negated = (plain_fit(mm.read(table, axes=axes), "multipole") for axes in ("x,y,z", "-x,-y,-z"))
    assert mm.compare(box_map, copy).summary["shared_readings"] > 0.8 * len(fitted)
    assert mm.compare(copy, negated).summary["shared_readings"] == len(fitted)
    assert "not independent" in "\n".join(mm.compare(copy, negated).lines())


def test_errors_that_one_sensor_would_cancel_are_pointed_out(box_map):
    calibrated = replace(
        box_map, readings=box_map.readings.with_context(common_errors=CommonErrors(gain=0.01))
    )
    assert "cancels" in "".join(mm.compare(calibrated, calibrated).lines())
    assert "cancels" not in "".join(mm.compare(calibrated, box_map).lines())


def test_command(cli, box_map, multipole_map, tmp_path):
    first, second, picture = tmp_path / "a.h5", tmp_path / "b.h5", tmp_path / "difference.svg"
    box_map.save(first)
    multipole_map.save(second)

    outcome = cli("compare", first, second, "--json", "--picture", picture)
    assert outcome.status == 0
    assert json.loads(outcome.out) == mm.compare(box_map, multipole_map).summary
    assert "|ΔB| / standard error" in picture.read_text(encoding="utf-8")
    assert "Map 2 − map 1" in cli("compare", first, second).out
    missing = cli("compare", first, tmp_path / "none.h5")
    assert missing.status == 2 and "none.h5" in missing.err


BALL = mm.Sphere((0, 0, 0), 50)
BORE = formula(lambda x, y, z: (5e4 + 0.1 * (x**2 - z**2) + 2 * y, 2 * x, -0.2 * x * z))
STEEPER = formula(lambda x, y, z: (0.5 * x, -0.5 * y, 0))


def one_channel_map(field, component, seed):
    points = BALL.surface_points(60)
    values, noise = field(points), np.random.default_rng(seed).normal(0, 0.5, len(points))
    if component == "strength":
        readings = mm.Readings(points, np.nan * values, magnitude_uT=np.linalg.norm(values, axis=1) + noise)
        return mm.reconstruct(readings, direction="x", self_calibration=False)
    values = np.where(np.array([*"xyz"]) == component, values + noise[:, None], np.nan)
    return mm.reconstruct(mm.Readings(points, values), self_calibration=False)


@pytest.mark.parametrize("component", ["x", "strength"])
def test_one_channel_is_judged_by_what_it_measured(component):
    first, again = (one_channel_map(BORE, component, seed) for seed in (0, 1))
    steeper = one_channel_map(lambda at: BORE(at) + STEEPER(at), component, 2)
    changed = mm.compare(first, steeper)
    assert mm.compare(first, again).agree is True and mm.compare(first, BORE).agree is True
    assert changed.agree is False and changed.components == (component,) and "gradient" in changed.verdict
    assert changed.rms_uT == pytest.approx(0.5 * 50 / 5**0.5, rel=0.05)
    aligned = mm.compare(first, lambda at: BORE(at) / 1.02, align=True)
    assert aligned.agree and aligned.alignment.scale == pytest.approx(1.02, abs=2e-3)
    if component == "strength":
        with pytest.raises(mm.InputError, match="not a field") as refusal:
            changed.to_map()
        assert dict(refusal.value.remedies[0]) == {"component": "x"}
        with pytest.raises(mm.InputError, match=r"measured \|B\| and the other Bx"):
            mm.compare(first, one_channel_map(BORE, "x", 0))


def test_the_picture_is_as_significant_as_the_verdict(box_map):
    doubted = box_map.readings.with_context(common_errors=CommonErrors(offset_uT=100.0))
    again = readings_in(seed=1)
    for slope, agree in ((0, True), (0.02, False)):
        changed = replace(again, values_uT=again.values_uT + slope * STEEPER(again.positions_mm))
        comparison = mm.compare(replace(box_map, readings=doubted), plain_fit(changed))
        drawn = np.array(difference_rows(three_planes(comparison.difference, count=21), "strength")[1].values)
        sigmas = max(part.sigmas for part in comparison.parts)
        assert comparison.agree is agree and comparison.ratio < 0.01
        assert np.sqrt(np.nanmean(drawn**2)) == pytest.approx(sigmas, rel=0.5)


def test_the_difference_is_saved_as_a_map(cli, box_map, tmp_path):
    screw, again = dipole(np.array([10, -5, 160]), np.array([2e6, 0, 3e6])), readings_in(seed=1)
    changed = plain_fit(replace(again, values_uT=again.values_uT + screw(again.positions_mm)))
    box_map.save(first := tmp_path / "a.h5")
    changed.save(second := tmp_path / "b.h5")
    assert cli("compare", first, second, "-o", second).status == 2
    assert cli("compare", first, second, "-o", tmp_path / "change.h5").status == 0
    saved, points = mm.load_map(tmp_path / "change.h5"), box_map.volume.even_points(200)
    assert saved.field(points) == pytest.approx(changed.field(points) - box_map.field(points), abs=1e-6)
    assert saved.std(points) == pytest.approx(np.hypot(changed.std(points), box_map.std(points)))
    assert np.std((saved.field(points) - screw(points)) / saved.std(points)) < 2
    assert cli("report", tmp_path / "change.h5", "-o", tmp_path / "change.html").status == 0
    from_model = mm.compare(changed, slope := lambda at: STEEPER(at) / 50).to_map()
    assert from_model.field(points) == pytest.approx(changed.field(points) - slope(points), abs=0.003)
