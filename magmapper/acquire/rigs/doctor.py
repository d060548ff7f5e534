"""Finding what stands between a rig and its first scan. Nothing is moved or energised."""

import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from os import PathLike

from magmapper.acquire.rigs.verdict import Diagnosis
from magmapper.errors import MissingExtraError, require_extra
from magmapper.version import VERSION

PACKAGES = {
    "numpy": "numpy",
    "scipy": "scipy.linalg",
    "h5py": "h5py",
    "pandas": "pandas",
    "xarray": "xarray",
    "nibabel": "nibabel",
    "python-calamine": "python_calamine",
    "charset-normalizer": "charset_normalizer",
    "matplotlib": "matplotlib",
    "magpylib": "magpylib",
    "jinja2": "jinja2",
    "pydantic": "pydantic",
    "ruamel.yaml": "ruamel.yaml",
    "filelock": "filelock",
    "lazy-loader": "lazy_loader",
    "platformdirs": "platformdirs",
    "threadpoolctl": "threadpoolctl",
    "rich": "rich",
    "pyserial": "serial.serialutil",
    "pyvisa": "pyvisa",
    "pyvisa-py": "pyvisa_py",
} | ({"smbus2": "smbus2", "python-periphery": "periphery"} if sys.platform == "linux" else {})
"""The module that shows each package to work."""
EXTRAS = {"pinn": ("torch",), "gui": ("PySide6", "pyqtgraph")}


def examine_installation() -> Iterator[Diagnosis]:
    yield Diagnosis("ok", "magmapper", f"{VERSION} on Python {sys.version.split()[0]}, {sys.platform}")
    broken = False
    for package, module in PACKAGES.items():
        try:
            import_module(module)
        except Exception as error:  # a package built for another numpy raises almost anything
            broken = True
            anew = "--force-reinstall " if find_spec(module.split(".")[0]) else ""
            remedy = f"Run  pip install {anew}{package}"
            yield Diagnosis("problem", package, f"cannot be loaded ({error})", remedy)
    if not broken:
        yield Diagnosis(
            "ok", "libraries", f"all {len(PACKAGES)} that scanning and the default fit need can be loaded"
        )
    for extra, modules in EXTRAS.items():
        try:
            require_extra(extra, *modules)
            yield Diagnosis("ok", f"{extra} extra", "installed")
        except MissingExtraError as missing:
            yield Diagnosis("note", f"{extra} extra", "not installed", str(missing))


def examine_rig(source: str | PathLike[str]) -> Iterator[Diagnosis]:
    """Connect to each instrument in turn, under the rig's lock. One that fails does not hide the others.

    As on any connection, a supply that was left on is ramped down.
    """
    try:
        from magmapper.acquire.rigs.rig_diagnosis import diagnose
    except ImportError as error:
        yield Diagnosis("problem", "rig file", f"cannot be examined until the libraries load ({error})")
    else:
        yield from diagnose(source)
