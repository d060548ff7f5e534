import pytest

from tests.report.samples import plain_fit, readings_in


@pytest.fixture(scope="session")
def box_map():
    return plain_fit(readings_in(checks=12))


@pytest.fixture(scope="session")
def multipole_map(box_map):
    return plain_fit(box_map.readings, "multipole")


@pytest.fixture(scope="session")
def half_map():
    readings = readings_in(count=150)
    return plain_fit(readings.select(readings.positions_mm[:, 2] < 15))
