"""A flaw that scales the readings must not stand in for the field where nothing restrains it."""

import magpylib
import numpy as np
import pytest

import magmapper as mm
from magmapper.fit.bayes.fitting import fit_bayes
from magmapper.fit.selecting import volume_of
from tests.harness import cases

POLES = [
    magpylib.magnet.Cuboid(polarization=(0, 1, 0), dimension=(0.06, 0.02, 0.08), position=(0, y, 0))
    for y in (-0.03, 0.03)
]


def field_uT(points):
    return 1e6 * magpylib.getB(POLES, points / 1e3, sumup=True)


@pytest.fixture(scope="module")
def bench_fit():
    """Of By along the lines of a Hall bench, with a clock, by an ideal probe in a steady field."""
    x, z = np.meshgrid(np.linspace(-30, 30, 7), np.linspace(-90, 90, 37), indexing="ij")
    points = np.c_[x.ravel(), np.zeros(x.size), z.ravel()]
    values = np.random.default_rng(0).normal(field_uT(points), 1) * [np.nan, 1, np.nan]
    readings = mm.Readings(points, values, t_s=2.0 * np.arange(len(points)))
    readings = readings.with_context(symmetry=("normal:y=0",))
    return fit_bayes(readings, volume_of(readings))


def test_a_steady_field_in_a_plane_is_given_no_growth(bench_fit):
    assert bench_fit.flaws == []
    assert np.abs(bench_fit.instrument.drift_at(bench_fit.readings.t_s)[:, 0]).max() < 1e-4


def test_a_nonlinearity_that_a_plane_cannot_show_does_not_swell_the_error_bars(bench_fit):
    model, centre = bench_fit.model(), np.zeros((1, 3))

    assert model.field(centre)[0, 1] == pytest.approx(field_uT(centre)[1], abs=5)
    apart_from_drift = model.error_modes[:, ~bench_fit.error_causes()["drift"]]
    assert np.linalg.norm(model.combine(centre, apart_from_drift)[0, 1]) < 1e-4 * field_uT(centre)[1]


def test_a_large_growth_that_revisits_prove_is_kept():
    surface = cases.paper_points(98) / 5 + np.array([0, 0, 35])
    points = np.concatenate([np.r_[surface[:1], some] for some in np.array_split(surface, 12)])
    elapsed = np.linspace(0, 1, len(points))
    values = np.random.default_rng(0).normal(field_uT(points) * (1 - 0.04 * elapsed[:, None]), 1)

    field_map = mm.reconstruct(mm.Readings(points, values, t_s=1500 * elapsed))

    inside = field_map.volume.even_points(100)
    assert field_map.summary["details"]["sources"] > 0
    assert np.std(field_map.field(inside) - field_uT(inside)) < 5e-4 * np.abs(values).max()


def test_a_flaw_that_the_field_all_but_cancels_stops_the_fit():
    """A thin box is read along z, in which Bx rises as fast as a drift lowers it."""
    points = cases.paper_points(98) * [0.1, 1, 1]
    points = points[np.argsort(points[:, 2], kind="stable")]
    t_s = 10.0 * np.arange(len(points))
    field = 0.1 * points[:, ::-1] * [1, 0, 1] + [0, 0, 400]
    drift = np.polyval(np.polyfit(t_s, -field[:, 0], 1), t_s)[:, None] * [1, 0, 0]
    readings = mm.Readings(points, np.random.default_rng(0).normal(field + drift, 0.01), t_s=t_s)

    with pytest.raises(mm.DataFaultError, match="cannot tell the field from the flaw “drift”"):
        mm.reconstruct(readings)
