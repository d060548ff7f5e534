import pytest

from drivers.contract import MagnetometerContract, StageContract, SupplyContract
from drivers.supply_profiles import PROFILES
from tests.drivers.benches import STAGES, inside, sensor_bench, some_currents, stage_bench, supply_bench


@pytest.fixture
def driver(bench):
    return bench.driver


@pytest.fixture
def clock(bench):
    return bench.clock


class TestRm3100(MagnetometerContract):
    @pytest.fixture(params=["i2c", "spi"])
    def bench(self, request):
        return sensor_bench(request.param)


@pytest.mark.parametrize("kind", STAGES)
class TestStages(StageContract):
    @pytest.fixture
    def bench(self, kind):
        return stage_bench(kind)

    @pytest.fixture
    def points_mm(self, kind):
        return inside(kind, 20, 30, 40), inside(kind, 60, 10, 45)


class TestSupplies(SupplyContract):
    @pytest.fixture(params=list(PROFILES))
    def bench(self, request):
        return supply_bench(request.param)

    @pytest.fixture
    def currents_A(self, driver):
        return some_currents(driver)
