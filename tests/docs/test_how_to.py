"""Each how-to page is followed as written, and its result is held against the truth."""

import re
import runpy
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import magmapper as mm
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.acquire.rigs.simulation import true_rig
from magmapper.analysis.coil_fields import currents_of
from tests.analysis.fields import Exact
from tests.docs.following import follow_page
from tests.harness import beam_magnets


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return follow_page


@pytest.mark.timeout(400)
def test_an_accelerator_magnet(follow):
    follow("accelerator-magnet.md")

    field_map = mm.load_map("dipole.h5")
    magnet = runpy.run_path("examples/curved_dipole.py")["magnet"](currents_of(field_map)["main"])
    found = mm.track(field_map, 560, radius_mm=12, order=5)
    length_mm = found.along_axis.at_mm[-1]
    path = beam_magnets.flown(magnet, found.start_mm, found.heading, 560, length_mm)
    bend_deg, true_Tm = beam_magnets.true_track(magnet, path, length_mm, 12)
    assert found.bend_deg == pytest.approx(bend_deg, rel=1e-3) and bend_deg == pytest.approx(18, rel=1e-3)
    np.testing.assert_allclose(found.normal_Tm, true_Tm[:5], atol=1e-3 * true_Tm[0])
    assert abs(found.skew_Tm).max() < 1e-12 and Path("dipole.pmd.h5").stat().st_size
    report = Path("dipole.html").read_text(encoding="utf-8")
    assert "SIMULATED" in report and "Integrated multipoles" in report and "far larger errors" not in report
    assert not re.search(r"\de[-−]1[3-9]\b", re.sub(r"<[^>]*>", "", report)), "rounding is shown as a result"


def test_an_mri_magnet(follow):
    follow("mri-magnet.md")

    shimmed, ball = true_rig(load_rig("rig.yaml"))[0], mm.Sphere((0, 0, 0), 25)
    left = shimmed.ambient(ball.surface_points(2000))[:, 0]
    final_ppm = mm.homogeneity(mm.load_map("final-map.h5")).peak_to_peak_ppm
    assert final_ppm == pytest.approx(1e6 * np.ptp(left) / left.mean(), rel=0.1) and final_ppm < 2000
    assert Path("sheet.html").read_text(encoding="utf-8").count("What goes in each slot") >= 4
    rig = replace(shimmed, magnets=shimmed.magnets[-32:])
    field_map, truth = mm.load_map("map.h5"), Exact(rig.ambient, ball)
    # The truth is of |B|, which the page says that Bx stands for.
    assert mm.homogeneity(field_map).peak_to_peak_ppm == pytest.approx(
        mm.homogeneity(truth).peak_to_peak_ppm, rel=0.02
    )
    found, true = (
        [one.value for one in mm.harmonics(own, "mri", order=2).terms] for own in (field_map, truth)
    )
    np.testing.assert_allclose(found, true, atol=30)


@pytest.mark.timeout(400)
def test_a_set_of_coils(follow):
    follow("coils.md")

    field_map, nulled = mm.load_map("map.h5"), mm.load_map("nulled.h5")
    assert field_map.summary["held_out"]["rms_uT"] < 0.15
    rig = true_rig(load_rig("rig.yaml"))[0]
    for own in (field_map, nulled):
        truth = Exact(partial(rig.field, currents_A=[currents_of(own)[name] for name in "xyz"]))
        found, true = (mm.harmonics(one, "nedm").term(1, 0).value for one in (own, truth))
        assert found == pytest.approx(true, abs=1e-3)
    assert np.linalg.norm(mm.volume_mean(truth, mm.Sphere((0, 0, 0), 40)).value) < 0.3


def test_a_table(follow):
    follow("table.md")

    found, magnet = mm.read("field.csv"), runpy.run_path("examples/untidy_table.py")["MAGNET"]
    # As logged, the readings are 3,000 µT off.
    np.testing.assert_allclose(found.field_uT, 1e6 * magnet.getB(found.positions_mm / 1000), atol=100)
    assert len(mm.read("bore.vti")) == 11**3
    assert "SIMULATED" in Path("bore.html").read_text(encoding="utf-8")


def test_one_axis_and_probes_on_a_turning_disc(follow, public_data):
    shutil.copy(public_data / "imr_one_axis" / "original.npy", "mri.npy")
    shutil.copy(public_data / "mice_bore" / "original.dat", "mice.dat")
    follow("../other-probes.md")

    field_map = mm.load_map("mice.h5")
    assert np.sqrt(np.mean(field_map.residuals() ** 2)) < 60
    assert len(field_map.summary["probes"]) == 6
    assert all(Path(name).stat().st_size for name in ("mri.html", "mice.html"))
