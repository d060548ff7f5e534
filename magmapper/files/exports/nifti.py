"""B0 for MRI: NIfTI-1 in Hz off resonance, with a sidecar as in BIDS and the Shimming Toolbox."""

import gzip
import json
import re
from pathlib import Path

import numpy as np

from magmapper.files.atomic import replacing
from magmapper.files.exports.grid import GridField
from magmapper.version import VERSION

DESCRIPTION_BYTES = 80


def sidecar_path(path: Path) -> Path:
    return path.with_name(re.sub(r"(?i)(\.nii)?(\.gz)?$", "", path.name) + ".json")


def write_nifti(path: Path, source: GridField, hz_per_uT: float) -> float:
    """Returns the frequency in Hz that the values are counted from: their mean, to a whole Hz."""
    import nibabel

    grid = source.grid
    hertz = np.empty(grid.shape)
    for block in source.blocks():
        hertz[block.where] = (hz_per_uT * np.linalg.norm(block.field_uT, axis=1)).reshape(
            hertz[block.where].shape
        )
    hertz -= (resonance_hz := round(float(np.mean(hertz, where=~np.isnan(hertz)))))
    affine = nibabel.affines.from_matvec(np.diag(grid.step_mm), grid.origin_mm)
    image = nibabel.Nifti1Image(hertz.astype(np.float32), affine)
    image.set_qform(affine, "scanner")
    image.set_sform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = source.title.encode("ascii", "replace")[:DESCRIPTION_BYTES]
    image.header["intent_name"] = b"magmapper B0 Hz"
    facts = {
        "ConversionSoftware": "magmapper",
        "ConversionSoftwareVersion": VERSION,
        "SeriesDescription": source.title,
        "Units": "Hz",
        "ImagingFrequency": resonance_hz / 1e6,
        "MagneticFieldStrength": resonance_hz / hz_per_uT / 1e6,
        # These two put the isocentre at the origin, and leave the axes as they are.
        "TablePosition": [0, 0, 0],
        "PatientPosition": "HFS",
        "Simulated": source.simulated,
        "Warnings": source.warnings,
    }
    content = image.to_bytes()
    with replacing(sidecar_path(path)) as sidecar, replacing(path) as draft:
        sidecar.write_text(json.dumps(facts, indent=1), "ascii")
        draft.write_bytes(gzip.compress(content, 1) if path.suffix.lower() == ".gz" else content)
    return resonance_hz
