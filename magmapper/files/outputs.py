"""The one rule for what a result may replace.

- Nothing replaces a scan, or a file that the result was made from.
- To name an earlier result of the same kind is to ask for it to be replaced.
- Anything else is replaced only with `overwrite`.
"""

import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

from magmapper.errors import InputError
from magmapper.files import hdf5
from magmapper.files.atomic import require_writable
from magmapper.files.checksum import sha256_if_readable
from magmapper.files.sources import files_of
from magmapper.remedies import Remedy

HEAD_BYTES = 4096
"""Every file that magmapper writes shows its kind within this much."""


class Content(Enum):
    """What a file holds, in words that follow "holds"."""

    SCAN = "a scan"
    MAP = "a map"
    SENSOR = "a sensor calibration"
    COILS = "a coil calibration"
    PROBE = "a probe calibration"
    TABLE = "a table of readings"
    EXPORT = "values computed from a map"
    SIDECAR = "the description of a NIfTI export"
    PLACEMENT = "a placement of shim magnets"
    PLAN = "a plan"
    RIG = "a rig"
    REPORT = "a report"
    PICTURE = "a picture"
    OTHER = "something that magmapper did not write, which may be readings"


_BY_HDF5_FORMAT = {
    hdf5.SCAN_FORMAT: Content.SCAN,
    hdf5.MAP_FORMAT: Content.MAP,
    hdf5.GRID_FORMAT: Content.EXPORT,
}
_CALIBRATION = rb"(?ims)^format: *.?magmapper calibration.*^kind: *.?"
_VTK_TITLE = b" ".join(b"%d" % byte for byte in b"magmapper ")
_BY_START = [
    (_CALIBRATION + b"sensor", Content.SENSOR),
    (_CALIBRATION + b"coils", Content.COILS),
    (_CALIBRATION + b"probe", Content.PROBE),
    (rb"\Ax_mm,y_mm,z_mm,mx_Am2,my_Am2,mz_Am2,state", Content.PLACEMENT),
    (rb"\Ax_mm,y_mm,z_mm,.*\n(?:[^,E\n]+,){3}-?\d\.\d{11}E[-+]\d+(?:,[^E\n]*)?\n", Content.EXPORT),
    (rb"\Ax_mm,y_mm,z_mm,.*\n\Z", Content.EXPORT),
    (rb"\Ax_mm,y_mm,z_mm,", Content.TABLE),
    (rb'\A(?:# |SDDS1\n&description text=").*magmapper \S+ \S+ map', Content.EXPORT),
    (rb'\A(?:# format|\{\n "format"): "magmapper multipoles"', Content.EXPORT),
    (rb'Name="title".*>[-\d ]*' + _VTK_TITLE, Content.EXPORT),
    (rb"\A[\d ]+\n1 X \[MM\]\n(?:.*\n){5}0\n-?\d\.\d{10}e", Content.EXPORT),
    (rb"(?s)\A.{328}magmapper B0 Hz", Content.EXPORT),
    (rb'\A\{\s+"ConversionSoftware": "magmapper"', Content.SIDECAR),
]
_BY_SUFFIX = {
    **dict.fromkeys((".html", ".htm"), Content.REPORT),
    **dict.fromkeys((".png", ".pdf", ".svg", ".jpg", ".jpeg"), Content.PICTURE),
    **dict.fromkeys((".yaml", ".yml"), Content.PLAN),
}


def require_output(
    output: Path,
    content: Content,
    *,
    inputs: Iterable[Path] = (),
    source: Mapping[str, Any] | None = None,
    overwrite: bool | None = None,
) -> None:
    """Refuse a path that cannot or should not take `content`. For use before long work too.

    Args:
        inputs: The files that the result is made from.
        source: That of a map's readings. Their file is known by its content too, since the path that the
            map holds may be relative to another folder.
        overwrite: None if the caller has no such option to offer.
    """
    require_writable(output)
    files = files_of(source or {})
    paths = (*inputs, *(Path(one["path"]) for one in files))
    checksums = [one["sha256"] for one in files if one.get("sha256")]
    if (output.exists() and any(path.exists() and output.samefile(path) for path in paths)) or (
        checksums and sha256_if_readable(output) in checksums
    ):
        raise InputError(f"{output} is also the input. Choose another name for the output.")
    found = content_of(output)
    if found is Content.SCAN:
        raise InputError(f"{output} holds a scan, and scans are never overwritten. Choose another name.")
    if found not in (None, content) and not overwrite:
        raise InputError(
            f"{output} holds {found.value}. Choose another name.",
            remedies=[] if overwrite is None else [Remedy("replace it", overwrite=True)],
        )


def content_of(path: Path) -> Content | None:
    """None if there is nothing to lose."""
    if path.suffix.startswith(".journal") or Path(f"{path}.journal").exists():
        return Content.SCAN
    if not path.is_file() or not path.stat().st_size:
        return None
    try:
        if (format_name := hdf5.format_of(path)) is not None:
            return _BY_HDF5_FORMAT.get(format_name, Content.OTHER)
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except (InputError, OSError):
        raise InputError(f"{path} is unreadable: it may be a damaged scan. Choose another name.") from None
    if path.name.lower().endswith(".nii.gz"):
        with suppress(zlib.error):
            head = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, HEAD_BYTES)
    for pattern, content in _BY_START:
        if re.search(pattern, head):
            return content
    content = _BY_SUFFIX.get(path.suffix.lower(), Content.OTHER)
    is_rig = content is Content.PLAN and re.search(rb"(?im)^(?:sensor|stage) *:", head)
    return Content.RIG if is_rig else content
