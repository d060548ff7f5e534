"""The types of a map's summary. Its values are JSON, and docs/file-formats.md says what each means."""

from typing import Any, Literal, NotRequired, TypedDict

Severity = Literal["info", "warning", "fault"]


class StoredFinding(TypedDict):
    """A `Finding` as JSON."""

    kind: str
    severity: Severity
    message: str
    rows: tuple[int, ...]
    remedies: list[dict[str, Any]]
    purposes: NotRequired[list[str]]


class HeldOut(TypedDict):
    """The misses at the check points."""

    points: int
    rms_uT: float
    largest_uT: float
    percent_of_variation: float | None
    uncorrected_rms_uT: NotRequired[float]
    median_uT: NotRequired[float]
    worst_mm: NotRequired[list[float]]


class SelfTest(TypedDict):
    """The fit's predictions of patches that it had not seen."""

    points: int
    rms_uT: float
    cover: float
    widening: float


class FittedProbe(TypedDict):
    """One probe's flaws, with their standard errors. `fitted` names all the flaws that the fit corrects."""

    name: NotRequired[str]
    points: NotRequired[int]
    rms_residual_uT: NotRequired[float | None]
    fitted: list[str]
    tilt_deg: list[float]
    std_tilt_deg: list[float]
    gain_percent: list[list[float]]
    std_gain_percent: list[list[float]]
    element_offsets_mm: list[list[float]]
    std_element_offsets_mm: list[list[float]]
    offsets_uT: NotRequired[list[float]]
    std_offsets_uT: NotRequired[list[float | None]]


class FittedRun(TypedDict):
    """One file against the first."""

    name: str
    offset_uT: list[float]
    gain_percent: float
    shift_mm: list[float]


class Drift(TypedDict):
    """The most that drift changed a reading."""

    largest_uT: float


class Source(TypedDict):
    """The total moment within a stated shape, and the field of all else at the middle of the readings."""

    moment_Am2: list[float]
    std_moment_Am2: list[float]
    room_uT: list[float]
    std_room_uT: list[float]


class Summary(TypedDict, total=False):
    """What `magmapper reconstruct --json` prints. Maps from earlier releases lack some keys."""

    method: str
    simulated: bool
    points: int
    measured: list[str]
    symmetry: list[str]
    volume: dict[str, Any]
    volume_text: str
    covers_whole_volume: bool
    reference_t_s: float | None
    center_uT: list[float] | None
    std_center_uT: list[float] | None
    source: Source
    held_out: HeldOut | None
    cross_validated_uT: float | None
    self_test: SelfTest | None
    noise_uT: float
    error_budget_uT: dict[str, float | None] | None
    frame_error_uT: float
    shape_error_uT: float
    measured_error_uT: float
    details: dict[str, Any]
    options: dict[str, Any]
    field_of: str | None
    probe: FittedProbe | None
    probes: list[FittedProbe]
    runs: list[FittedRun]
    drift: Drift | None
    findings: list[StoredFinding]
    fit_seconds: float
