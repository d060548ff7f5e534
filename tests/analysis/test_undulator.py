import warnings

import numpy as np
import pytest
from scipy import constants

import magmapper as mm
from tests.analysis.fields import Exact, formula
from tests.analysis.test_track import Scanned
from tests.harness import beam_magnets

GAP = mm.Box((0, 0, 0), (10, 4, 400))
WAVE = 2 * np.pi / 20
K_PER_T = constants.e / constants.m_e / constants.c / (1e3 * WAVE)
PLANAR = formula(
    lambda x, y, z: (
        0,
        1e6 * np.cosh(WAVE * y) * np.cos(WAVE * z),
        -1e6 * np.sinh(WAVE * y) * np.sin(WAVE * z),
    )
)


@pytest.mark.parametrize(("bx_T", "third_T"), [(0, 0), (0, 0.09), (0.6, 0)])
def test_a_perfect_undulator(bx_T, third_T):
    field = formula(
        lambda x, y, z: (
            1e6 * bx_T * np.sin(WAVE * z),
            1e6 * (np.cos(WAVE * z) + third_T * np.cos(3 * WAVE * z)),
            0,
        )
    )
    found = mm.undulator(Exact(field, GAP, (lambda points: 1e-4 * field(points),)))
    assert found.period_mm == pytest.approx(20) and found.phase_error_deg < 1e-3
    assert pytest.approx(K_PER_T * np.sqrt(1 + bx_T**2 + (third_T / 3) ** 2), rel=2e-5) == found.K
    assert found.std_K == pytest.approx(1e-4 * found.K, rel=0.1)
    assert found.peak_field_T == pytest.approx(1 + third_T, rel=1e-4)
    assert found.harmonics_T[:3] == pytest.approx(np.array([[bx_T, 1], [0, 0], [0, third_T]]), abs=1e-4)


def test_phase_errors_and_trajectory_against_independent_sums():
    field = beam_magnets.undulator(np.random.default_rng(3), 9)
    found = mm.undulator(Exact(field, GAP))
    k, phases = beam_magnets.true_undulator(field, found.poles_mm, -200)
    assert (len(found.peaks_mm), len(found.poles_mm)) == (19, 11) and np.std(phases) > 0.1
    assert pytest.approx(k, rel=2e-4) == found.K
    assert found.phase_errors_deg == pytest.approx(phases, abs=0.01)
    flight = beam_magnets.flown(field, np.array([0, 0, -200.0]), np.eye(3)[2], 3000, 400, charge=-1)
    assert np.interp(flight[:, 2], found.at_mm, found.trajectory_mm[:, 0]) == pytest.approx(
        flight[:, 0], abs=2e-5
    )
    assert len(mm.undulator(Exact(field, GAP), skip_poles=2).poles_mm) == 15


def test_one_line_of_one_component(tmp_path):
    points = np.outer(np.arange(-200, 201), [0, 0, 1])
    readings = mm.Readings(points, PLANAR(points) * [np.nan, 1, np.nan])
    found = mm.undulator(Scanned(PLANAR, GAP, (formula(lambda x, y, z: (1e7, 0, 0)),), readings))
    assert pytest.approx(K_PER_T, rel=1e-4) == found.K and found.std_K < 1e-9
    assert found.to_json()["first_integral_Tm"][0] is None
    with pytest.raises(mm.InputError, match="midplane"):
        found.save_kick_map(tmp_path / "kicks.txt")
    with pytest.raises(mm.InputError, match="alternate"):
        mm.undulator(Exact(formula(lambda x, y, z: (0, z, y)), GAP))


def test_accelerator_toolbox_turns_an_electron_as_the_field_does(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        at = pytest.importorskip("at")
    field = beam_magnets.undulator(np.random.default_rng(3), 9)
    mm.undulator(Exact(field, mm.Box((0, 0, 0), (30, 6, 400)))).save_kick_map(tmp_path / "kicks.txt")
    element = at.InsertionDeviceKickMap("ID", 10, str(tmp_path / "kicks.txt"), 3.0)
    turned = element.track(np.array([0.012, 0, -0.0018, 0, 0, 0]))[[1, 3]].ravel()
    # The mean of both charges has no first-order kick.
    start = np.array([12, -1.8, -200])
    flights = [
        beam_magnets.flown(field, start, np.eye(3)[2], 3000, 400, charge)[-1, 3:5] for charge in (1, -1)
    ]
    assert element.Length == pytest.approx(0.4) and turned == pytest.approx(
        np.mean(flights, axis=0), rel=0.01
    )


def test_the_kick_map_for_elegant(tmp_path):
    found, path = mm.undulator(Exact(PLANAR, GAP)), tmp_path / "kicks.sdds"
    path.write_text("my notes")
    with pytest.raises(mm.InputError, match="another name"):
        found.save_kick_map(path)
    found.save_kick_map(path, overwrite=True)
    head, body = path.read_text().split("&data mode=ascii &end\n")
    x, y, kick_x, kick_y = np.loadtxt(body.splitlines()[1:]).T
    assert head.count('units="(T*m)$a2$n"') == 2 and int(body.split()[0]) == len(x)
    assert (np.lexsort([x, y]) == np.arange(len(x))).all() and np.abs(kick_x).max() < 1e-12
    assert kick_y == pytest.approx(-0.4 * np.sinh(2e3 * WAVE * y) / (4e3 * WAVE), rel=1e-3, abs=1e-12)
