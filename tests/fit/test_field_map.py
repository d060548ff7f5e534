from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import magmapper as mm
from magmapper.fit.bayes.fitting import fit_bayes
from magmapper.fit.summarising import summarise_bayes
from magmapper.maps.models import Expansion
from magmapper.physics.differences import central_gradient
from magmapper.physics.fields.misalignment import Moved
from magmapper.physics.fields.poles import PointSources
from magmapper.physics.geometry import patterns
from magmapper.physics.measurement.probe import CommonErrors
from tests.harness import cases

POINTS = np.array([[0.0, 0, 0], [50, -70, 20], [80, 80, -80]])


@pytest.fixture(scope="module")
def case():
    return cases.rig(0, flawed=True, drift=True, nominal_coils=True)


@pytest.fixture(scope="module")
def field_map(case):
    return mm.reconstruct(case.readings)


def test_the_summary_counts_sources_that_have_been_moved():
    readings = cases.rig(0, 30).readings
    fit, field_map = fit_bayes(readings, cases.CUBE), mm.reconstruct(readings)
    own, layer = fit.model(), PointSources(cases.CUBE.grown(7).surface_points(5), 7.0)
    moved = Expansion(
        (*own.bases, Moved(layer, (0, 0, 0.01), (1, 0, 0))),
        np.pad(own.coefficients, (0, layer.size)),
        np.pad(own.error_modes, ((0, layer.size), (0, 0))),
    )
    details = summarise_bayes(fit, replace(field_map, model=moved))["details"]
    assert (
        details["sources"]
        == summarise_bayes(fit, replace(field_map, model=own))["details"]["sources"] + layer.size
    )
    assert details["source_depth_mm"] == 7


def test_a_saved_map_is_the_same_map(field_map, tmp_path):
    field_map.save(tmp_path / "map.h5")
    loaded = mm.load_map(tmp_path / "map.h5")
    for method in ("field", "std", "gradient", "draws", "as_probe", "std_as_probe"):
        np.testing.assert_allclose(
            getattr(loaded, method)(POINTS), getattr(field_map, method)(POINTS), rtol=1e-7
        )
    np.testing.assert_allclose(loaded.residuals(), field_map.residuals(), atol=1e-9)
    assert (loaded.volume, loaded.simulated, loaded.reference_t_s) == (cases.CUBE, True, 0)
    assert loaded.readings.context.coils == field_map.readings.context.coils
    assert loaded.summary["error_budget_uT"] == field_map.summary["error_budget_uT"]


@pytest.mark.parametrize("method", ["bayes", "pinn"])
def test_maps_of_format_version_1_open(method):
    """The bayes sample is cut down to a few error modes, and given every kind of basis."""
    folder = Path(__file__).parent / "version_1"
    stored, expected = mm.load_map(folder / f"{method}.h5"), mm.read(folder / f"{method}.csv")
    np.testing.assert_allclose(
        stored.as_probe(expected.positions_mm, expected.t_s), expected.field_uT, rtol=1e-6
    )
    if stored.has_std:
        np.testing.assert_allclose(
            stored.std_as_probe(expected.positions_mm, expected.t_s), expected.sigma_uT, rtol=1e-4
        )
    assert (stored.method, stored.simulated, len(stored.readings)) == (method, True, 20)


def test_damaged_foreign_and_newer_files_get_a_message(field_map, tmp_path):
    path = tmp_path / "map.h5"
    field_map.save(path)
    whole = path.read_bytes()
    middle = len(whole) // 2
    for content in (whole[:middle], b"x,y,z\n", whole[:middle] + b"?" * 64 + whole[middle + 64 :]):
        path.write_bytes(content)
        with pytest.raises(mm.InputError, match="damaged"):
            mm.load_map(path)
    for name, value, cause in (("format_version", 9, "Upgrade"), ("format", "other", "another program")):
        path.write_bytes(whole)
        with h5py.File(path, "r+") as file:
            file.attrs[name] = value
        with pytest.raises(mm.InputError, match=cause):
            mm.load_map(path)


def test_points_outside_are_refused_unless_extrapolating(case, field_map):
    outside = np.array([[0.0, 0, 0], [0, 0, 85]])
    with pytest.raises(mm.InputError, match=r"1 of the 2 points.*\(0, 0, 85\).*outside"):
        field_map.field(outside)
    np.testing.assert_allclose(field_map.field(outside, extrapolate=True), case.truth(outside), atol=0.5)


def test_errors_of_many_points_are_those_of_few(case, field_map):
    points = case.test_points(21_000)
    np.testing.assert_allclose(field_map.std(points)[:500], field_map.std(points[:500]), rtol=1e-2)


def test_half_a_scan_does_not_cover_the_other_half():
    readings = cases.rig(0).readings
    half = mm.reconstruct(readings.select(readings.positions_mm[:, 2] <= 0))
    with pytest.raises(mm.InputError, match="leave open"):
        half.field([0, 0, 60])


def test_draws_have_the_stated_spread_and_known_common_errors_add_to_it(field_map):
    errors = CommonErrors(gain=1e-3, offset_uT=0.2, shift_mm=0.5)
    known = replace(field_map, readings=field_map.readings.with_context(common_errors=errors))
    added = 0.04 + (1e-3 * known.field(POINTS)) ** 2 + 0.25 * np.sum(known.gradient(POINTS) ** 2, axis=2)
    np.testing.assert_allclose(known.std(POINTS) ** 2, field_map.std(POINTS) ** 2 + added)
    np.testing.assert_allclose(known.draws(POINTS, 3000).std(axis=0), known.std(POINTS), rtol=0.08)
    np.testing.assert_allclose(known.draws(POINTS[:1], 5), known.draws(POINTS, 5)[:, :1])


def test_derived_numbers_agree_with_the_truth_within_their_errors(case, field_map):
    region, (start, end) = mm.Box((10, 0, 0), (60, 60, 60)), POINTS[1:]
    nodes = patterns.grid(mm.Box((10, 0, 0), (58, 58, 58)), (30, 30, 30))
    line = np.linspace(start, end, 2001)
    for (value, std), truth in [
        (mm.volume_mean(field_map, region), case.truth(nodes).mean(axis=0)),
        (mm.gradient_at(field_map, start), central_gradient(case.truth, start[None], 0.01)[0]),
        (
            mm.line_integral(field_map, start, end),
            np.trapezoid(case.truth(line), dx=np.linalg.norm(end - start) / 2000, axis=0),
        ),
    ]:
        assert np.all(np.abs(value - truth) < 4 * std)
        assert std.max() < 0.01 * np.abs(truth).max()
    strength = np.linalg.norm(case.truth(nodes), axis=1)
    assert mm.homogeneity_ppm(field_map, region).value[0] == pytest.approx(
        1e6 * strength.std() / strength.mean(), rel=0.03
    )
