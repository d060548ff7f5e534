"""Map a magnetic field where no probe can go. Units are mm, µT, s and A."""

from importlib import import_module
from typing import Any

from magmapper.version import VERSION as __version__

# Loaded on first use, so that the command line starts quickly.
_HOMES = {
    "MagmapperError": "errors",
    "InputError": "errors",
    "Readings": "physics.readings",
    "Tolerances": "physics.probe",
    "Box": "physics.volumes",
    "Cylinder": "physics.volumes",
    "Sphere": "physics.volumes",
    "read": "files.data",
    "scan": "acquire.scanning",
    "check": "fit.checking",
    "reconstruct": "fit.reconstruction",
    "FieldMap": "fit.field_map",
    "load_map": "fit.field_map",
    "DataFaultError": "fit.findings",
    "coil_maps": "fit.coil_maps",
    "estimate": "fit.derived",
    "gradient_at": "fit.derived",
    "volume_mean": "fit.derived",
    "homogeneity_ppm": "fit.derived",
    "line_integral": "fit.derived",
    "to_magpylib": "fit.exporting",
    "multipoles": "fit.projection",
    "compare": "fit.comparison",
    "export": "fit.exporting",
    "write_report": "report.page",
}
__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'magmapper' has no attribute {name!r}")
    return getattr(import_module(f"magmapper.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
