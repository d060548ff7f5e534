"""Files written by earlier releases open with the numbers that those releases read from them."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import magmapper as mm
from magmapper.files.scan_file import read_record
from tests.harness.scans import reading_errors_uT
from tests.stored.observing import observe

EXPECTED = {
    f"{listing.parent.name}/{name}": seen
    for listing in sorted(Path(__file__).parent.glob("*/expected.json"))
    for name, seen in json.loads(listing.read_text(encoding="utf-8")).items()
}
MAPS = [sample for sample, seen in EXPECTED.items() if seen["info"]["kind"] == "map"]
TOLERANCE = 1e-6  # µT, or the value's own unit
# What is said of a file may be worded anew, and says which version it would now be written in.
FREE_TO_CHANGE = ("message", "remedies", "version")


@pytest.fixture
def stored(tmp_path):
    """A sample's path in a copy of its folder, since opening a journal leaves files beside it."""

    def copy(sample):
        release, name = sample.split("/")
        return shutil.copytree(Path(__file__).parent / release, tmp_path / release) / name

    return copy


def assert_holds(now, then, where=""):
    """Everything in `then` is still there, and the same. A later release may tell more."""
    if isinstance(then, dict):
        for key in then.keys() - FREE_TO_CHANGE:
            assert key in now, f"{where}/{key} is gone"
            assert_holds(now[key], then[key], f"{where}/{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}/{index}")
    elif isinstance(then, float):
        # Small values, such as a calibration's covariances, must agree relatively too.
        is_as_stored = where.startswith("/info/calibration")
        tolerance = 1e-9 * abs(then) if is_as_stored else TOLERANCE
        assert abs(now - then) <= tolerance or (np.isnan(now) and np.isnan(then)), (where, now, then)
    else:
        assert now == then, where


@pytest.mark.parametrize("sample", EXPECTED)
def test_it_opens_with_the_same_numbers(sample, stored):
    assert_holds(observe(stored(sample)), EXPECTED[sample])


@pytest.mark.parametrize("sample", MAPS)
def test_a_map_saved_again_keeps_its_numbers(sample, stored, tmp_path):
    mm.load_map(stored(sample)).save(tmp_path / "again.h5")

    assert_holds(observe(tmp_path / "again.h5"), EXPECTED[sample])


@pytest.mark.parametrize("sample", MAPS)
def test_a_report_can_be_written_from_a_map(sample, stored, cli, tmp_path, monkeypatch):
    # The figures are still built. Rendering them takes half of the time, and depends on nothing stored.
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *arguments, **options: None)
    outcome = cli("report", stored(sample), "-o", tmp_path / "report.html")

    assert outcome.status == 0, outcome.err
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "SIMULATED" in page and EXPECTED[sample]["method"] in page


def test_a_killed_scan_can_be_resumed(stored):
    path = stored("version_1/killed.h5")
    before = EXPECTED["version_1/killed.h5"]["readings"]["field_uT"]

    readings = mm.scan(path.with_suffix(".yaml"), path, resume=True)

    assert set(readings.rows) >= {1, 2, 3, 4, 5, 6}
    np.testing.assert_allclose(readings.field_uT[readings.segment == 0], before, rtol=0, atol=TOLERANCE)


def test_a_sweep_opens_whole(stored):
    """Its readings are worked out on reading, so they are held to the twins' truth, not to stored digits."""
    path = stored("version_2/sweep.h5")
    record, readings = read_record(path), mm.read(path)
    with h5py.File(path) as file:
        counts, reported = file["leg_samples/counts"][()], file["leg_reports/position_mm"][()]

    assert (record.header["status"], record.losses, readings.context.notes) == ("complete", (), ())
    waypoints = record.header["sweep"]["path"]["waypoints_mm"]
    assert [leg.row["leg"] for leg in record.legs] == list(range(len(waypoints) - 1))
    np.testing.assert_array_equal(np.concatenate([leg.samples["counts"] for leg in record.legs]), counts)
    np.testing.assert_array_equal(
        np.concatenate([leg.reports["position_mm"] for leg in record.legs]), reported
    )
    assert all(leg.stretches for leg in record.legs) and list(readings.roles).count("check") == 1
    assert np.max(reading_errors_uT(path.with_suffix(".yaml"), readings) / readings.sigma_uT.max(axis=1)) < 6


def test_calibration_files_do_to_a_scan_what_its_stored_copies_do(stored):
    path = stored("version_1/calibrated.h5")
    expected = EXPECTED["version_1/calibrated.h5"]["readings"]["field_uT"]

    readings = mm.read(path, calibration=sorted(path.parent.glob("calibration-*.yaml")))

    np.testing.assert_allclose(readings.field_uT, expected, rtol=0, atol=TOLERANCE)


def test_a_scan_fitted_again_agrees_with_its_stored_map(stored):
    path = stored("version_1/calibrated.h5")
    then, now = mm.load_map(path.with_name("map-calibrated-probe.h5")), mm.reconstruct(mm.read(path))
    points = then.volume.random_points(200, np.random.default_rng(0))

    pulls = (now.field(points) - then.field(points)) / then.std(points)

    assert np.sqrt(np.mean(pulls**2)) < 1.5
