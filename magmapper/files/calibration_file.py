"""Calibration files: dated, versioned YAML with covariances. A scan stores the same records as JSON."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from magmapper.errors import InputError
from magmapper.files.outputs import HEAD_BYTES, Content, require_output
from magmapper.files.yaml_file import BadKey, Document, FileModel, write_yaml
from magmapper.physics.arrays import Array, Vector
from magmapper.physics.calibration.calibrations import (
    KINDS,
    Calibration,
    Calibrations,
    CoilCalibration,
    ProbeRecord,
)
from magmapper.physics.calibration.sensor_calibration import (
    POWERS,
    Iron,
    Nonlinearity,
    Origin,
    SensorCalibration,
)
from magmapper.physics.measurement.probe import Probe, ProbeCalibration

FORMAT = "magmapper calibration"
VERSION = 1
MAX_COILS = 64
_FINGERPRINT = "Probe calibrations know this one as"
_LACKING = {
    "iron": "The offset and the gain are unknown: no tumble or flip.",
    "nonlinearity": "The nonlinearity is unknown: no sweep.",
}

Rows = list[list[float]]


def _shaped(rows: int, columns: int) -> AfterValidator:
    def check(values: Rows) -> Rows:
        if [len(row) for row in values] != [columns] * rows:
            raise ValueError(f"should be {rows} rows of {columns} numbers.")
        return values

    return AfterValidator(check)


def _invertible(values: Rows) -> Rows:
    gains = np.linalg.svd(values, compute_uv=False)
    if gains.min() < 0.1 or gains.max() > 10:
        raise ValueError("should scale no direction by less than 0.1 or more than 10.")
    return values


def _covariance(values: Rows) -> Rows:
    if any(len(row) != len(values) for row in values) or not values:
        raise ValueError("should be a square matrix.")
    matrix = np.array(values)
    sigma = np.sqrt(np.abs(np.diag(matrix)))
    scale = np.where(sigma > 0, sigma, 1.0)
    correlation = matrix / scale / scale[:, None]
    if not np.allclose(correlation, correlation.T, atol=1e-4) or np.linalg.eigvalsh(correlation)[0] < -1e-4:
        raise ValueError("is not a covariance: it should be symmetric, with no negative variance.")
    return values


def _iso_date(text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"should be a date such as 2027-01-31, but is {text!r}.") from None
    return text if text.startswith(moment.date().isoformat()) else moment.isoformat()


Matrix = Annotated[Rows, _shaped(3, 3), AfterValidator(_invertible)]
Covariance = Annotated[Rows, AfterValidator(_covariance)]


class _Iron(FileModel):
    method: Literal["tumble", "flip"]
    offset_uT: Vector
    matrix: Matrix
    gain_error: NonNegativeFloat | Literal["unknown"]
    field_uT: NonNegativeFloat
    residual_uT: NonNegativeFloat
    coverage: NonNegativeFloat | None = None
    covariance: Annotated[Covariance, _shaped(9, 9)]


class _Nonlinearity(FileModel):
    coefficients: Annotated[Rows, _shaped(3, len(POWERS))]
    span_uT: Annotated[Rows, _shaped(3, 2)]
    covariance: Annotated[
        list[Annotated[Covariance, _shaped(len(POWERS), len(POWERS))]], Field(min_length=3, max_length=3)
    ]


class _Record(FileModel):
    format: Literal["magmapper calibration"]
    version: Literal[1]
    kind: Literal["sensor", "coils", "probe"]
    date: Annotated[str, AfterValidator(_iso_date)]
    source: str
    simulated: bool

    @property
    def origin(self) -> Origin:
        return Origin(self.date, self.source, self.simulated)

    def value(self) -> Calibration:
        raise NotImplementedError


class _Sensor(_Record):
    counts_per_uT: PositiveFloat | None = None
    iron: _Iron | None = None
    nonlinearity: _Nonlinearity | None = None

    def value(self) -> SensorCalibration:
        iron = nonlinearity = None
        if self.iron is not None:
            known: dict[str, Any] = {} if self.iron.gain_error != "unknown" else {"gain_error": None}
            iron = Iron(**_as_arrays(self.iron) | known)
        if self.nonlinearity is not None:
            nonlinearity = Nonlinearity(**_as_arrays(self.nonlinearity))
        return SensorCalibration(self.origin, iron, nonlinearity, self.counts_per_uT)


class _Coils(_Record):
    position_mm: Vector
    ambient_uT: Vector
    uT_per_A: Annotated[dict[str, Vector], Field(min_length=1, max_length=MAX_COILS)]
    covariance: Covariance

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if len(self.covariance) != (size := 3 + 3 * len(self.uT_per_A)):
            raise BadKey(["covariance"], f"should be {size} rows of {size} numbers.")
        return self

    def value(self) -> CoilCalibration:
        return CoilCalibration(
            self.origin,
            tuple(self.uT_per_A),
            np.array(self.position_mm),
            np.array(list(self.uT_per_A.values())).T,
            np.array(self.ambient_uT),
            np.array(self.covariance),
        )


class _Probe(_Record):
    sensor_calibration: str
    mounting: Matrix
    matrix: Matrix
    element_offsets_mm: Annotated[Rows, _shaped(3, 3)]
    covariance: Annotated[Covariance, _shaped(18, 18)]

    def value(self) -> ProbeRecord:
        probe = Probe(np.array(self.matrix), np.array(self.element_offsets_mm))
        sensor = None if self.sensor_calibration.casefold() == "none" else self.sensor_calibration
        calibration = ProbeCalibration(probe, np.array(self.covariance))
        return ProbeRecord(self.origin, calibration, sensor, np.array(self.mounting))


_MODELS: dict[str, type[_Record]] = {"sensor": _Sensor, "coils": _Coils, "probe": _Probe}


def is_calibration(path: Path) -> bool:
    """Also of a damaged one, so that reading it can say what is wrong."""
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES).decode(errors="replace")
        if re.search(rf"(?im)^\W*(?:format\W+{FORMAT}|{_FINGERPRINT})", head):
            return True
        return _head(Document.read(path)).get("format") == FORMAT
    except (InputError, OSError):
        return False


def read_calibration(path: Path | str) -> Calibration:
    """The calibration in a file, of whichever kind."""
    document = Document.read(Path(path))
    head = _head(document)
    if head.get("format") != FORMAT:
        raise InputError(f"{path} is not a calibration file: it lacks the line `format: {FORMAT}`.")
    if head.get("version", "").isdecimal() and int(head["version"]) > VERSION:
        raise document.error(["version"], f"this magmapper reads up to {VERSION}. Upgrade magmapper.")
    if head.get("kind") not in _MODELS:
        raise document.error(
            ["kind"], f"should be {' or '.join(_MODELS)}, but is {head.get('kind', 'missing')}."
        )
    calibration = document.validate(_MODELS[head["kind"]]).value()
    if isinstance(calibration, SensorCalibration):
        _require_whole(calibration, document)
    return calibration


def _require_whole(calibration: SensorCalibration, document: Document) -> None:
    """Each part is optional, so only the opening comment shows that a file has lost its end."""
    stated = re.search(rf"{_FINGERPRINT} (sensor-\w+)", document.text)
    absent = [part for part in _LACKING if getattr(calibration, part) is None]
    lost = [part for part in absent if _LACKING[part] not in document.text]
    if stated and stated[1] != calibration.fingerprint and lost:
        raise InputError(
            f"{document.name} is not as it was written, and seems to be cut short: it has no "
            f"{' and no '.join(lost)}. None of it is used. Restore it, or calibrate again. If you edited it "
            f"on purpose, delete its comment that names {stated[1]}."
        )


def write_calibration(path: Path | str, calibration: Calibration, *, overwrite: bool = False) -> None:
    """It replaces an earlier calibration of its kind, anything else only with `overwrite`, never a scan."""
    record = to_record(calibration)
    require_output(Path(path), Content[record["kind"].upper()], overwrite=overwrite)
    comments = ["SIMULATED: this describes no real instrument."] if calibration.origin.simulated else []
    if isinstance(calibration, SensorCalibration):
        comments.append(f"{_FINGERPRINT} {calibration.fingerprint}.")
        comments += [text for part, text in _LACKING.items() if getattr(calibration, part) is None]
    write_yaml(Path(path), _MODELS[record["kind"]].model_validate(record), comment="\n".join(comments))


def with_files(calibrations: Calibrations, paths: Iterable[Path | str]) -> Calibrations:
    """`calibrations` with those in these files in place of their kinds."""
    return calibrations.replaced([read_calibration(path) for path in paths])


def to_record(calibration: Calibration) -> dict[str, Any]:
    """What its file holds, as JSON values."""
    record = {
        "format": FORMAT,
        "version": VERSION,
        "kind": KINDS[type(calibration)],
        **vars(calibration.origin),
    }
    if isinstance(calibration, SensorCalibration):
        record["counts_per_uT"] = calibration.counts_per_uT
        if (iron := calibration.iron) is not None:
            unknown = {"gain_error": "unknown"} if iron.gain_error is None else {}
            record["iron"] = _as_lists(vars(iron)) | unknown
        if calibration.nonlinearity is not None:
            record["nonlinearity"] = _as_lists(vars(calibration.nonlinearity))
        return record
    if isinstance(calibration, CoilCalibration):
        body = {
            "position_mm": calibration.position_mm,
            "ambient_uT": calibration.ambient_uT,
            "uT_per_A": dict(zip(calibration.names, calibration.per_ampere.T.tolist(), strict=True)),
            "covariance": calibration.covariance,
        }
    else:
        body = {
            "sensor_calibration": calibration.sensor_fingerprint or "none",
            "mounting": calibration.mounting,
            "matrix": calibration.calibration.probe.matrix,
            "element_offsets_mm": calibration.calibration.probe.offsets_mm,
            "covariance": calibration.calibration.covariance,
        }
    return record | _as_lists(body)


def to_summary(calibration: Calibration) -> dict[str, Any]:
    """Its record, with the sensor's main results at the top level. What is unknown is None."""
    record = to_record(calibration)
    if not isinstance(calibration, SensorCalibration):
        return record
    iron = calibration.iron
    names = ("offset_uT", "offset_sigma_uT", "matrix", "gain_error", "field_uT", "residual_uT", "coverage")
    return _as_lists({name: iron and getattr(iron, name) for name in names}) | record


def to_stored(calibrations: Calibrations) -> dict[str, Any]:
    """The whole chain as JSON values, for a scan to keep."""
    return {
        "counts_per_uT": calibrations.counts_per_uT,
        "mounting": calibrations.mounting.tolist(),
        "simulated": calibrations.simulated,
        "shift_mm": calibrations.shift_mm,
        "linear_span_uT": calibrations.linear_span_uT,
        "records": [to_record(part) for part in calibrations.parts],
    }


def from_stored(stored: Mapping[str, Any]) -> Calibrations:
    mounting = np.array(stored["mounting"], dtype=float)
    bare = Calibrations(
        stored["counts_per_uT"],
        mounting,
        stored["simulated"],
        stored["shift_mm"],
        linear_span_uT=stored["linear_span_uT"],
    )
    return bare.replaced(
        _MODELS[record["kind"]].model_validate(record).value() for record in stored["records"]
    )


def _head(document: Document) -> dict[str, str]:
    return {str(key).casefold(): str(value).casefold() for key, value in document.data.items()}


def _as_arrays(model: FileModel) -> dict[str, Any]:
    return {key: np.array(value) if isinstance(value, list | tuple) else value for key, value in model}


def _as_lists(values: Mapping[str, Array | Any]) -> dict[str, Any]:
    return {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in values.items()}
