"""What `everything` measures: each feature as a command, as a call and as a job of the window."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import magmapper as mm
from benchmarks.everything_inputs import Inputs
from magmapper.acquire.calibrate.sensor import calibrate_sensor_from
from magmapper.analysis.catalogue import ANALYSES
from magmapper.files.exports.formats import FORMATS, MULTIPOLES, Format
from magmapper.progress import pulse

if TYPE_CHECKING:
    from benchmarks.gui_driving import Driver

Action = Callable[[], object]
FEW, POINTS, SETTINGS, SWEEP = "40 readings", "30 points", "2 × 30 points", "40 s"


@dataclass(frozen=True)
class Feature:
    """`python` and `gui` get ready, and return the action to time."""

    name: str
    size: str
    """Of the small input. Empty if the feature has only one."""
    command: Callable[[Inputs], list[Any]] | None = None
    python: Callable[[Inputs], Action] | None = None
    gui: Callable[["Driver", Inputs], Action] | None = None


def _scan(name: str, size: str, plan: Callable[[Inputs], Path]) -> Feature:
    return Feature(
        name,
        size,
        lambda on: ["scan", plan(on), "-o", on.new(".h5")],
        lambda on: partial(mm.scan, plan(on), on.new(".h5"), on_event=lambda event: pulse()),
        lambda gui, on: gui.scanning(plan(on)),
    )


def _reading(name: str, size: str, data: Callable[[Inputs], Path]) -> Feature:
    return Feature(
        f"info, {name}", size, lambda on: ["info", data(on)], lambda on: partial(mm.read, data(on))
    )


def _fit(name: str, size: str, data: Callable[[Inputs], Path], method: str = "bayes") -> Feature:
    return Feature(
        f"reconstruct, {name}",
        size,
        lambda on: ["reconstruct", data(on), "--method", method, "-o", on.new(".h5")],
        lambda on: partial(mm.reconstruct, mm.read(data(on)), method),
        lambda gui, on: gui.opening(data(on)) if method == "bayes" else gui.fitting(data(on), method),
    )


def _analysis(kind: str) -> Feature:
    def map_file(on: Inputs) -> Path:
        return on.trap_file if kind == "zero" else on.map_file

    return Feature(
        f"analyze {kind}",
        FEW,
        lambda on: ["analyze", kind, map_file(on)],
        lambda on: partial(ANALYSES[kind], mm.load_map(map_file(on))),
        lambda gui, on: gui.analysing(map_file(on), kind),
    )


def _export(chosen: Format) -> Feature:
    suffix, is_grid = chosen.suffixes[0], chosen is not MULTIPOLES

    def source(on: Inputs) -> Path:
        return (on.small if is_grid else on).map_file

    def options(on: Inputs) -> dict[str, int]:
        return {"shape": on.nodes} if is_grid else {}

    return Feature(
        f"export, {chosen.name}",
        "10⁵ nodes" if is_grid else FEW,
        lambda on: ["export", source(on), on.new(suffix), *(["--shape", on.nodes] if is_grid else [])],
        lambda on: partial(mm.export, mm.load_map(source(on)), on.new(suffix), **options(on)),
        lambda gui, on: gui.exporting(source(on), on.new(suffix), **options(on)),
    )


def _evaluating(on: Inputs) -> Action:
    field_map, points_mm = mm.load_map(on.small.map_file), on.points_mm
    return lambda: (field_map.field(points_mm), field_map.std(points_mm))


def _aligning(on: Inputs) -> Action:
    field_map, design = mm.load_map(on.map_file), on.design
    return lambda: mm.compare(field_map, mm.load_model(design, measured=field_map), align=True)


def _calibration(kind: str) -> Feature:
    return Feature(
        f"calibrate {kind}",
        "",
        lambda on: ["calibrate", kind, on.rig, "--no-use"],
        gui=lambda gui, on: gui.calibrating(on.rig, kind),
    )


FEATURES = [
    Feature("init", "", lambda on: ["init", on.new("")]),
    Feature("doctor", "", lambda on: ["doctor", on.rig], gui=lambda gui, on: gui.examining(on.rig)),
    Feature("test an instrument", "", gui=lambda gui, on: gui.testing_an_instrument(on.rig)),
    Feature(
        "field",
        "",
        lambda on: ["field", on.rig, "--center-uT", 0, 0, 0, "--seconds", 10],
        gui=lambda gui, on: gui.nulling_the_field(on.rig),
    ),
    *map(_calibration, ("sensor", "coils", "probe")),
    Feature(
        "calibrate sensor, from a table",
        "500 rows",
        lambda on: ["calibrate", "sensor", on.tumble, "-o", on.new(".yaml")],
        lambda on: partial(calibrate_sensor_from, on.tumble),
    ),
    Feature(
        "scan --dry-run",
        POINTS,
        lambda on: ["scan", on.plan, "--dry-run"],
        gui=lambda gui, on: gui.checking_a_plan(on.plan),
    ),
    _scan("scan", POINTS, lambda on: on.plan),
    _scan("scan, a sweep", SWEEP, lambda on: on.sweep_plan),
    _reading("a scan", SETTINGS, lambda on: on.coil_scan),
    _reading("a sweep", SWEEP, lambda on: on.sweep_scan),
    _reading("a table", "10⁴ rows", lambda on: on.points),
    Feature(
        "info, a map",
        FEW,
        lambda on: ["info", on.map_file],
        lambda on: partial(mm.load_map, on.map_file),
        lambda gui, on: gui.opening(on.map_file),
    ),
    Feature(
        "check",
        FEW,
        lambda on: ["check", on.table],
        lambda on: partial(mm.check, mm.read(on.table)),
        lambda gui, on: gui.checking(on.table),
    ),
    *(_fit(method, FEW, lambda on: on.table, method) for method in ("bayes", "multipole", "pinn", "nn")),
    _fit("a long table", "500 readings", lambda on: on.long_table),
    _fit("a sweep", SWEEP, lambda on: on.sweep_scan),
    Feature("residuals", FEW, gui=lambda gui, on: gui.judging(on.map_file)),
    Feature("a reading's samples", SETTINGS, gui=lambda gui, on: gui.sampling(on.coil_scan)),
    Feature(
        "null",
        SETTINGS,
        lambda on: ["null", on.coil_scan],
        lambda on: partial(mm.shim, mm.read(on.coil_scan), "zero"),
        lambda gui, on: gui.fitting_the_null(on.coil_scan),
    ),
    Feature(
        "shim",
        SETTINGS,
        lambda on: ["shim", on.coil_scan, "--goal", "uniform"],
        lambda on: partial(mm.shim, mm.read(on.coil_scan), "uniform"),
        lambda gui, on: gui.analysing(on.coil_scan, "shim"),
    ),
    Feature(
        "evaluate, with errors",
        "10⁴ points",
        lambda on: ["evaluate", on.small.map_file, on.points, "-o", on.new(".csv")],
        _evaluating,
    ),
    *map(_analysis, ANALYSES),
    Feature(
        "compare",
        FEW,
        lambda on: ["compare", on.map_file, on.other_file],
        lambda on: partial(mm.compare, mm.load_map(on.map_file), mm.load_map(on.other_file)),
        lambda gui, on: gui.comparing(on.map_file, on.other_file),
    ),
    Feature(
        "compare --align",
        f"{FEW}, 2,000 nodes",
        lambda on: ["compare", on.map_file, on.design, "--align"],
        _aligning,
        lambda gui, on: gui.aligning(on.map_file, on.design),
    ),
    *map(_export, FORMATS.values()),
    Feature(
        "report",
        FEW,
        lambda on: ["report", on.map_file, "-o", on.new(".html")],
        lambda on: partial(mm.write_report, mm.load_map(on.map_file), on.new(".html")),
        lambda gui, on: gui.reporting(on.map_file, on.new(".html")),
    ),
    Feature("save a figure", FEW, gui=lambda gui, on: gui.picturing(on.map_file, on.new(".png"))),
    Feature("save a map", FEW, gui=lambda gui, on: gui.saving(on.map_file, on.new(".h5"))),
    Feature("demo", "", lambda on: ["demo", on.new("")]),
    Feature("paper --quick", "", lambda on: ["paper", on.new(""), "--quick"]),
]
