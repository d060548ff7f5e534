"""The library calls that workers make, and the values that come back."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from magmapper.acquire.file_info import file_info
from magmapper.acquire.model_file import load_model
from magmapper.acquire.plans.forecast import forecast
from magmapper.acquire.plans.layout import Layout
from magmapper.acquire.plans.plan_file import PlanFile, parse_plan
from magmapper.acquire.plans.preparation import PreparedScan, prepare
from magmapper.acquire.rigs.doctor import examine_installation, examine_rig
from magmapper.acquire.rigs.instruments import build_instruments
from magmapper.acquire.rigs.rig_diagnosis import diagnose_instruments
from magmapper.acquire.rigs.rig_editing import checked_rig
from magmapper.acquire.rigs.verdict import Diagnosis
from magmapper.acquire.shimming import shim
from magmapper.analysis.comparison import Comparison, compare
from magmapper.analysis.excitation import Excitation, excitation
from magmapper.analysis.shimming import Shim
from magmapper.errors import MagmapperError
from magmapper.files import hdf5
from magmapper.files.checksum import sha256_if_readable
from magmapper.files.data import read
from magmapper.files.scan_file import is_scan, read_record, scan_path
from magmapper.files.scan_samples import samples_of
from magmapper.files.sources import files_of, summary_of
from magmapper.fit.kept_fits import fingerprint, joint_fit, keep
from magmapper.fit.pinn.settings import TrainingStep
from magmapper.fit.reconstruction import reconstruct
from magmapper.fit.selecting import setting_names, volume_of
from magmapper.gui.background.channel import Tell, explained
from magmapper.gui.background.recipes import FIT_KEYWORDS, Recipe
from magmapper.gui.titles import symmetry_text
from magmapper.maps.exporting import export
from magmapper.maps.field_map import FieldMap, load_map
from magmapper.maps.slices import BareField
from magmapper.physics.arrays import Array
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.model import channel_values
from magmapper.physics.readings import Readings
from magmapper.physics.units import field_text

TRAINING_NEWS_S = 0.25


@dataclass(frozen=True, eq=False)
class Course:
    """Where a scan goes."""

    layout: Layout
    volume: Volume | None
    settings: list[str]
    keep_out_mm: Array = field(default_factory=lambda: np.zeros((0, 2, 3)))
    path_mm: Array | None = None
    """(n, 3): the corners of a sweep."""

    @classmethod
    def of(cls, prepared: PreparedScan) -> "Course":
        names = [setting.name for setting in prepared.settings]
        path_mm = prepared.path.waypoints_mm if prepared.path else None
        return cls(prepared.layout, prepared.context.volume, names, prepared.motion.keep_out_mm, path_mm)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """What a running scan has measured so far."""

    readings: Readings


@dataclass(frozen=True, eq=False)
class StoredScan:
    path: Path
    plan_text: str
    plan_path: Path | None
    course: Course
    readings: Readings
    facts: dict[str, Any]
    """As from `file_info`."""
    elapsed_s: float


@dataclass(frozen=True, eq=False)
class Dataset:
    recipe: Recipe
    """How it was read and first fitted."""
    readings: Readings
    settings: list[str]
    summary: str
    """The columns, units and axes that were taken."""


@dataclass(frozen=True, eq=False)
class StoredMap:
    field_map: FieldMap
    recipe: Recipe | None


@dataclass(frozen=True, eq=False)
class Fitted:
    field_map: FieldMap
    title: str
    remark: str
    kept: Path | MagmapperError
    """Its file among the kept fits, or why it has none."""


@dataclass(frozen=True, eq=False)
class Training:
    stage: str
    rows: list[dict[str, float]]
    """The step and its losses, for each record since the last news."""
    network: BareField


def check_plan(text: str, path: Path | None, tell: Tell) -> list[str]:
    """The course is told first, since predicting the error takes longer."""
    prepared = prepare(parse_plan(text, path))
    tell(Course.of(prepared))
    return forecast(prepared).lines()


def diagnose(rig: str) -> list[Diagnosis]:
    return [*examine_rig(rig), *examine_installation()]


def diagnose_one(rig_text: str, instrument: str) -> list[Diagnosis]:
    setup = checked_rig(rig_text, None)
    return diagnose_instruments(setup, build_instruments(setup), instrument)


def open_files(recipe: Recipe, folder: Path, tell: Tell) -> StoredMap | Fitted:
    """A stored map; or else readings, which are told as soon as they are read, and then their fit."""
    if len(recipe.paths) == 1:
        if is_scan(recipe.path):
            recipe = replace(recipe, paths=(scan_path(recipe.path),))
            tell(stored_scan(recipe.path))
        elif recipe.path.is_file() and hdf5.format_of(recipe.path) == hdf5.MAP_FORMAT:
            return StoredMap(field_map := load_map(recipe.path), recipe_of(field_map))
    readings = read_files(recipe)
    settings = setting_names(readings)
    if len(settings) > 1 and not (recipe.combination or recipe.fitting.get("setting")):
        recipe = recipe.mended({"setting": settings[0]})
    tell(data := Dataset(recipe, readings, settings, summary_of(readings)))
    return fit(data, recipe, folder, lambda news: None)


def read_files(recipe: Recipe) -> Readings:
    return read(recipe.paths, **recipe.reading)


def recipe_of(field_map: FieldMap) -> Recipe | None:
    """How a stored map was made, if its data files are still there and unchanged."""
    source, options = field_map.readings.context.source, field_map.summary.get("options", {})
    files = files_of(source)
    if not files or any(sha256_if_readable(Path(one["path"])) != one.get("sha256", "") for one in files):
        return None
    fitting = {name: value for name, value in options.items() if name in FIT_KEYWORDS and value is not None}
    combination: tuple[str, Any] | None = None
    if options.get("per_ampere"):
        combination = "per ampere", options["per_ampere"]
    elif options.get("currents_A") is not None:
        combination = "currents", dict(options["currents_A"])
    paths = tuple(Path(one["path"]).absolute() for one in files)
    return Recipe(paths, source.get("options", {}), fitting, combination)


def samples_behind(one: Readings, recipe: Recipe) -> tuple[Array, Array]:
    """Those of one reading of a map, which may have been made from only part of its scan."""
    path = recipe.paths[one.run[0]]
    every, shift_s = read(path), files_of(one.context.source)[one.run[0]].get("shift_s", 0.0)
    is_own = _probe_names(every) == _probe_names(one)
    if one.t_s is not None and every.t_s is not None:
        apart = every.t_s + shift_s - one.t_s
    else:  # it was joined with a table that has no times
        is_own &= every.rows == one.rows
        apart = np.nansum(channel_values(every) ** 2, axis=1) - np.nansum(channel_values(one) ** 2)
    return samples_of(path, int(np.where(is_own, np.abs(apart), np.inf).argmin()))


def _probe_names(readings: Readings) -> np.ndarray:
    """Each reading's. Joining files numbers their probes anew."""
    return np.array([sheet.name for sheet in readings.context.probes] or [""])[readings.probe]


def stored_plan(path: Path) -> PlanFile:
    header = read_record(path).header
    return parse_plan(header["plan"], header["plan_path"] and Path(header["plan_path"]))


def shimmed(recipe: Recipe, keywords: dict[str, Any]) -> Shim:
    """Without the joint fit, which is large and cannot leave its process."""
    best = shim(joint_fit(read_files(recipe), recipe.fit_keywords), **keywords)
    return replace(best, problem=replace(best.problem, fields=replace(best.problem.fields, joint=None)))


def excited(recipe: Recipe, keywords: dict[str, Any]) -> Excitation:
    return excitation(joint_fit(read_files(recipe), recipe.fit_keywords), **keywords)


def compared(field_map: FieldMap, other: FieldMap | Recipe, options: dict[str, Any]) -> Comparison:
    if isinstance(other, Recipe):
        return compare(field_map, load_model(other.path, measured=field_map, **other.reading), **options)
    return compare(field_map, other, **options)


def stored_scan(path: Path) -> StoredScan:
    record = read_record(path)
    header, readings = record.header, record.readings()
    names = [setting["name"] for setting in header["settings"]]
    path_mm = np.array(header["sweep"]["path"]["waypoints_mm"]) if header.get("sweep") else None
    course = Course(Layout.from_dict(header["layout"]), readings.context.volume, names, path_mm=path_mm)
    plan_path = header["plan_path"] and Path(header["plan_path"])
    return StoredScan(
        path, header["plan"], plan_path, course, readings, file_info(path).facts, record.elapsed_s
    )


def fit(data: Dataset, recipe: Recipe, folder: Path, tell: Tell) -> Fitted:
    """It is kept in `folder` before the window hears of it."""
    field_map, remark = _fit(data, recipe, tell)
    summary, stem = field_map.summary, recipe.path.stem
    parts = [
        f"{stem} and {len(recipe.paths) - 1} more" if recipe.paths[1:] else stem,
        "" if data.readings.context.source.get("status", "complete") == "complete" else "unfinished",
        field_map.method,
        symmetry_text(summary.get("symmetry", ())),
        summary.get("field_of"),
    ]
    title = ", ".join(filter(None, parts))
    mark = fingerprint(data.readings, {**recipe.fitting, "combination": recipe.combination})
    try:
        return Fitted(field_map, title, remark, keep(field_map, folder, title, mark))
    except (MagmapperError, OSError) as error:
        return Fitted(field_map, title, remark, explained(error))


def _fit(data: Dataset, recipe: Recipe, tell: Tell) -> tuple[FieldMap, str]:
    if recipe.combination is None:
        progress = _TrainingNews(volume_of(data.readings), tell)
        return reconstruct(data.readings, progress=progress, **recipe.fit_keywords), ""
    maps, (kind, given) = joint_fit(data.readings, recipe.fit_keywords), recipe.combination
    if kind == "ambient":
        return maps.ambient(), ""
    if kind == "per ampere":
        return maps.per_ampere(given), ""
    if kind == "currents":
        return maps.at(given), ""
    best = shim(maps, "zero", region=given)
    currents = ", ".join(f"{name} = {current:.5f} A" for name, current in best.currents_A.items())
    left = f"{'SIMULATED ' if best.simulated else ''}field of {field_text(best.remaining_uT, digits=3)} rms"
    remark = " ".join([f"The best null is at {currents}. It leaves a {left}.", *best.warnings])
    return maps.at(best.currents_A), remark


class _TrainingNews:
    def __init__(self, volume: Volume, tell: Tell) -> None:
        self._volume, self._tell, self._told_s = volume, tell, -np.inf
        self._rows: list[dict[str, float]] = []

    def __call__(self, progress: TrainingStep) -> None:
        self._rows.append({"step": progress.step, **progress.losses})
        if time.monotonic() - self._told_s >= TRAINING_NEWS_S:
            self._tell(Training(progress.stage, self._rows, BareField(progress.model(), self._volume)))
            self._rows, self._told_s = [], time.monotonic()


def write_export(field_map: FieldMap, path: Path, options: dict[str, Any]) -> list[str]:
    # As for a map, the save dialog has asked before replacing a file.
    return list(export(field_map, path, **options, overwrite=True).lines)


def write_map(field_map: FieldMap, path: Path) -> list[str]:
    return write_with(field_map.save, path)


def write_with(save: Callable[..., Any], path: Path) -> list[str]:
    """`save` is a result's own method."""
    save(path, overwrite=True)
    return [f"Wrote {path}."]


def write_difference(comparison: Comparison, path: Path) -> list[str]:
    return write_map(comparison.to_map(), path)


def write_page(field_map: FieldMap, path: Path, options: dict[str, Any]) -> list[str]:
    from magmapper.report.page import write_report

    write_report(field_map, path, **options)
    return [f"Wrote {path}."]


def write_picture(field_map: FieldMap, path: Path, options: dict[str, Any]) -> list[str]:
    from magmapper.report.pictures import save_picture

    save_picture(field_map, path, **options)
    return [f"Wrote {path}."]
