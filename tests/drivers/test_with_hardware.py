"""The contracts on real instruments. Each is skipped unless its variable is set; see docs/hardware.md."""

import json
import os

import pytest

from drivers.clock import RealClock
from drivers.contract import MagnetometerContract, StageContract, SupplyContract
from drivers.protocols import Channel
from drivers.registry import create

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture
def clock():
    return RealClock()


@pytest.fixture
def described(request):
    variable = f"MAGMAPPER_TEST_{request.cls.kind.upper()}"
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set")
    return json.loads(os.environ[variable])


@pytest.fixture
def driver(request, described, clock):
    options = {
        key: value for key, value in described.items() if key not in ("driver", "points_mm", "currents_A")
    }
    if "channels" in options:
        options["channels"] = [Channel(**channel) for channel in options["channels"]]
    return create(request.cls.kind, described["driver"], clock, **options)


class TestMagnetometer(MagnetometerContract):
    kind = "magnetometer"


class TestStage(StageContract):
    kind = "stage"

    @pytest.fixture
    def points_mm(self, described):
        return described["points_mm"]


class TestSupply(SupplyContract):
    kind = "supply"

    @pytest.fixture
    def currents_A(self, described):
        return described["currents_A"]
