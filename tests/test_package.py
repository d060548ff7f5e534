"""What `import magmapper` gives, and what it costs."""

import os
import subprocess
import sys
from graphlib import TopologicalSorter

import grimp
import pytest

import magmapper as mm
from tests.docs.pages import ROOT


def test_every_exported_name_loads():
    assert {"read", "reconstruct", "scan", "FieldMap"} <= set(mm.__all__)
    assert [getattr(mm, name).__name__ for name in mm.__all__] == mm.__all__


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, magmapper; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()

    assert "magmapper" in loaded
    assert not {"numpy", "scipy", "pandas", "h5py", "torch", "PySide6"} & set(loaded)


def test_no_imports_run_in_a_circle():
    """Those inside functions count too, but for the methods that show readings and maps in a notebook."""
    graph = grimp.build_graph("magmapper", "drivers", exclude_type_checking_imports=True, cache_dir=None)
    imports = {
        module: graph.find_modules_directly_imported_by(module) - {"magmapper.report.notebook"}
        for module in graph.modules
    }

    order = list(TopologicalSorter(imports).static_order())  # raises, naming a circle

    assert order.index("magmapper.errors") < order.index("magmapper.cli.main")


def python_beside(own_file, folder, *arguments):
    """Run Python in a user's project that has something called `drivers`."""
    (folder / own_file).parent.mkdir(exist_ok=True)
    (folder / own_file).touch()
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(
    ("own_file", "command"),
    [("drivers/__init__.py", "doctor"), ("drivers.py", "field rig.yaml --center-uT 0 0 0")],
)
def test_a_users_own_drivers_get_one_line(own_file, command, tmp_path):
    ended = python_beside(own_file, tmp_path, "-m", "magmapper", *command.split())

    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1
    assert str(tmp_path / "drivers") in line and "hides magmapper's own package" in line


def test_a_script_beside_other_drivers_can_fit_and_is_told_why_it_cannot_scan(tmp_path):
    script = "import magmapper as mm; print(mm.read.__name__, mm.reconstruct.__name__); mm.scan"
    ended = python_beside("drivers/__init__.py", tmp_path, "-c", script)

    assert ended.stdout.split() == ["read", "reconstruct"]
    assert "hides magmapper's own package" in ended.stderr.splitlines()[-1]
