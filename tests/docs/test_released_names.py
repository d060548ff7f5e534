"""What the manual of release 0.1.0 shows is still where it was shown."""

from importlib import import_module

import pytest

import magmapper as mm

EXPORTED = (
    "Box Cylinder DataFaultError FieldMap InputError MagmapperError Readings Sphere Tolerances check "
    "coil_maps compare estimate export gradient_at homogeneity_ppm line_integral load_map multipoles read "
    "reconstruct scan to_magpylib volume_mean write_report"
)
HOMES = {
    "drivers.clock": "SimulatedClock",
    "drivers.contract": "MagnetometerContract StageContract SupplyContract",
    "drivers.errors": "FatalFault GarbledReply NeedsHoming NeedsReconnect NoAnswer "
    "OverRange PassingFault SelfTestFailed WrongIdentity",
    "drivers.links": "SerialLink as_text not_connected",
    "drivers.motion": "HomedStage",
    "magmapper.acquire.calibrate.adoption": "adopt load_for",
    "magmapper.acquire.calibrate.coils": "calibrate_coils",
    "magmapper.acquire.calibrate.guide": "Guide",
    "magmapper.acquire.events": "Heading Measured",
    "magmapper.acquire.field_control": "hold_field set_field wait_until_steady",
    "magmapper.acquire.rig": "open_rig",
    "magmapper.acquire.scanning": "Scan scan",
    "magmapper.files.calibration_file": "write_calibration",
    "magmapper.files.data": "read read_points read_vectors",
    "magmapper.files.scan_file": "read_record read_samples",
    "magmapper.files.tables.options": "OptionNeeded",
    "magmapper.files.tables.writing": "write_table",
    "magmapper.fit.exporting": "export to_magpylib",
    "magmapper.fit.pinn.settings": "ABLATIONS PinnSettings",
    "magmapper.fit.pinn.training": "train",
    "magmapper.fit.projection": "multipoles",
    "magmapper.fit.slices": "plane",
    "magmapper.report.pictures": "save_picture",
}


def test_the_package_exports_what_it_did():
    assert set(EXPORTED.split()) <= set(mm.__all__)


@pytest.mark.parametrize("path", HOMES)
def test_each_name_is_in_the_module_that_was_shown(path):
    assert set(HOMES[path].split()) <= set(dir(import_module(path)))
