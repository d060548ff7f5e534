"""A flaw that the package does not know, added from outside: a probe arm that sags as it reaches out."""

from dataclasses import replace

import numpy as np
import pytest

import magmapper as mm
from magmapper.fit.flaws.flaw import EXPECTED, Flaw, at_least
from magmapper.physics.measurement.regressors import Logged
from tests.harness import cases


def sag(setup):
    if "load_kg" in setup.readings.logged:
        yield Flaw(
            name="sag",
            part="shift",
            regressor=Logged("load_kg", origin=np.zeros(1)),
            modes=np.array([[[0.0, 0.0, -1.0]]]),  # 1 mm down for each kg
            prior=at_least(1),
            wording=lambda values, _: f"The arm sags by {-values[0, 2]:.1f} mm for each kg.",
            kind="motion",
            cause="stage",
            log_odds=EXPECTED,
        )


def test_it_is_fitted_reported_and_stored(tmp_path):
    truth, points = cases.rig_field(0), cases.paper_points(98)
    load_kg = np.random.default_rng(0).random(98)
    case = cases.measure(truth, points - np.outer(1.5 * load_kg, [0, 0, 1]), 0)
    readings = replace(case.readings, positions_mm=points, logged={"load_kg": load_kg})

    mm.reconstruct(readings, flaws=[sag]).save(tmp_path / "map.h5")

    field_map = mm.load_map(tmp_path / "map.h5")
    assert field_map.summary["probe"]["fitted"] == ["sag"]
    assert field_map.summary["findings"][0]["message"].startswith("The arm sags by 1.5 mm for each kg.")
    assert case.error_uT(field_map.field) < 0.03
    assert field_map.residuals().std() == pytest.approx(0.025, abs=0.01)
