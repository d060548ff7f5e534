import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.harness.public_data import PUBLIC_DATA

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
# Parallel workers, and the processes that they start, would starve each other with spinning threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def own_marks_of_coils(tmp_path_factory):
    """A test that is killed with its coils on must not alarm this computer's users."""
    os.environ["MAGMAPPER_LEFT_ON_DIR"] = str(tmp_path_factory.mktemp("left-on"))


@pytest.fixture(autouse=True)
def no_coils_left_on(own_marks_of_coils):
    for mark in Path(os.environ["MAGMAPPER_LEFT_ON_DIR"]).glob("*.json"):
        mark.unlink(missing_ok=True)


@pytest.fixture(scope="session")
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip(f"the public measured maps are not in {PUBLIC_DATA}; see docs/benchmarks.md")
    return PUBLIC_DATA


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `magmapper ...` in this process."""
    from magmapper.cli.main import run

    def invoke(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return invoke
