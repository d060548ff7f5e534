import json

import numpy as np
import pytest

import magmapper as mm
from tests.analysis.fields import dipole, fitted, formula

COILS = formula(lambda x, y, z: (200 + 0.05 * x, 1e-4 * y * z, 300 - 0.05 * z + 5e-5 * (y * y - z * z)))
PLACES, MOMENTS = (
    np.array([[30, -20, 130.0], [-125, 40, 10]]),
    np.array([[0.01, 0, 0.02], [0, -0.006, 0.004]]),
)


def spoilt(points):
    screws = (dipole(at, 1e8 * moment)(points) for at, moment in zip(PLACES, MOMENTS, strict=True))
    return 1.001 * COILS(points) + [0.3, 0, 0] + sum(screws)


@pytest.fixture(scope="module")
def maps():
    return fitted(spoilt, seed=1), fitted(COILS, seed=2), fitted(COILS, seed=3, count=60)


@pytest.mark.parametrize(("first", "second", "sign"), [(0, None, 1), (0, 1, 1), (0, 2, 1), (1, 0, -1)])
def test_two_screws_are_found_with_honest_errors(maps, first, second, sign):
    found = mm.find_dipoles(maps[first], None if second is None else maps[second])
    assert len(found.dipoles) == 2 and found.remainders_uT[-1] < 1.3 * found.noise_uT
    for one, place, moment in zip(found.dipoles, PLACES, sign * MOMENTS, strict=True):
        assert one.position_mm == pytest.approx(place, abs=1)
        assert one.moment_Am2 == pytest.approx(moment, abs=0.03 * one.size_Am2)
        assert (np.abs(one.position_mm - place) < 4 * one.std_position_mm).all()


def test_clean_maps_have_none_and_too_few_leave_a_warning(maps, cli, tmp_path):
    assert not mm.find_dipoles(maps[1]).dipoles
    assert "times the noise" in mm.find_dipoles(maps[0], maps[1], most=1).warnings[0]
    for name, own in zip("ab", maps[1:], strict=True):
        own.save(tmp_path / f"{name}.h5")
    words = "analyze", "dipoles", tmp_path / "a.h5", "--minus", tmp_path / "b.h5"
    assert json.loads(cli(*words, "--json").out)["dipoles"] == [] and cli(*words, "--most", 0).status == 2
