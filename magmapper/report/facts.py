"""What was measured and how it was fitted, as labelled sentences."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from magmapper.acquire.wording import duration_text
from magmapper.analysis.summary_text import symmetry_text
from magmapper.files.sources import files_of
from magmapper.maps.field_map import FieldMap
from magmapper.physics.measurement.probe import Tolerances
from magmapper.physics.readings import Readings
from magmapper.physics.units import field_text
from magmapper.report.as_read import reading_counts, spans
from magmapper.report.plots import counts_rows
from magmapper.report.rebuilding import option_words

METHOD_TEXTS = {
    "bayes": "A Bayesian fit of source-free fields. It obeys Maxwell's equations, and gives error bars.",
    "multipole": "A least-squares fit of multipoles. It obeys Maxwell's equations exactly. It gives no "
    "error bars.",
    "pinn": "A physics-informed neural network. Maxwell's equations are terms in its loss, so it obeys them "
    "only approximately. It gives no error bars.",
    "nn": "A neural network fitted to the readings alone. Nothing makes it obey Maxwell's equations, and it "
    "gives no error bars.",
}


def measurement_facts(field_map: FieldMap, unit: str | None) -> list[tuple[str, str]]:
    readings, context = field_map.readings, field_map.readings.context
    source = context.source
    segments = len(np.unique(readings.segment))
    resumes = f"; resumed {segments - 1}×" if segments > 1 else ""
    outline = "" if context.volume else ", as the points outline it"
    facts = [
        *(("Data", f"The {one['kind']} {one['path']}") for one in files_of(source)),
        ("Data", "" if files_of(source) else "Readings made in a script"),
        ("Status", f"{source['status']}{resumes}" if "status" in source else ""),
        ("When", _when(field_map)),
        ("Operator's notes", source.get("notes", "")),
        ("Volume", f"A {field_map.volume.describe()}{outline}"),
        ("Readings", reading_counts(readings)),
        ("Probes", _probes(readings)),
        *([] if field_map.summary["field_of"] else spans(readings, unit)),
        (
            "Stated noise",
            _stated_noise(
                readings.sigma_magnitude_uT if readings.sigma_uT is None else readings.sigma_uT, unit
            ),
        ),
        ("Columns", ", ".join(f"{name} from {label}" for name, label in source.get("columns", {}).items())),
        ("Read with", " ".join(option_words(source.get("options", {})))),
    ]
    used = [context.settings[index] for index in np.unique(readings.setting) if context.settings]
    facts += [(f"Coil setting “{one.name}”", _currents(one.currents_A)) for one in used if one.currents_A]
    instruments = source.get("instruments") or {"": ""}
    facts += [(f"Instrument {name}", identity) for name, identity in instruments.items()]
    facts.append(("Calibrations", _calibrations(source)))
    return [(label, text) for label, text in facts if text]


def fit_facts(field_map: FieldMap, unit: str | None) -> list[tuple[str, str]]:
    summary, context = field_map.summary, field_map.readings.context
    details, is_calibrating = summary["details"], summary["options"]["self_calibration"]
    noise_uT = summary.get("noise_uT")
    tolerances = (
        "tilt {tilt_deg:g}°, gain {gain_percent:g} %, element offset {element_offset_mm:g} mm, "
        "stage scatter {position_mm:g} mm (1σ)"
    )
    facts = [
        ("Method", f"{field_map.method}. {METHOD_TEXTS[field_map.method]}"),
        ("Model", _network(details) if field_map.history else _expansion(details)),
        ("Stated symmetry", symmetry_text(context.symmetry).capitalize()),
        (
            "Self-calibration",
            "On: the probe's flaws and the drift are fitted too" if is_calibrating else "Off",
        ),
        (
            "Tolerances assumed",
            tolerances.format(**vars(context.tolerances or Tolerances()))
            if is_calibrating and not context.computed
            else "",
        ),
        ("Noise found", f"{field_text(noise_uT, None, unit, 3)} per component" if noise_uT else ""),
        ("Flaws corrected", ", ".join((summary.get("probe") or {"fitted": []})["fitted"]).replace("-", " ")),
        ("Faults overridden", ", ".join(summary["options"]["accept"])),
        (
            "Time taken",
            f"{summary['fit_seconds']:.2g} s"
            if summary["fit_seconds"] < 10
            else duration_text(summary["fit_seconds"]),
        ),
    ]
    return [(label, text) for label, text in facts if text]


def reference_time(field_map: FieldMap) -> str | None:
    """When the map holds, if the readings are dated by a real clock."""
    started = field_map.readings.context.source.get("started")
    if not started or field_map.reference_t_s is None or counts_rows(field_map) or field_map.simulated:
        return None
    return _date(datetime.fromisoformat(started) + timedelta(seconds=field_map.reference_t_s))


def _date(moment: datetime) -> str:
    return moment.isoformat(" ", "seconds")


def _when(field_map: FieldMap) -> str:
    started, times = field_map.readings.context.source.get("started"), field_map.readings.t_s
    text = f"From {_date(datetime.fromisoformat(started))}" if started else "The data gives no date"
    if counts_rows(field_map):
        return f"{text}; row numbers stand in for times"
    if times is None:
        return f"{text} and no times"
    clock = " of simulated time" if field_map.simulated else ""
    return f"{text}; the readings span {duration_text(float(np.ptp(times)))}{clock}"


def _probes(readings: Readings) -> str:
    count, is_turned = len(np.unique(readings.probe)), readings.orientation is not None
    if count == 1:
        return "One, which turns" if is_turned else ""
    return f"{count}, with axes of their own" if is_turned else str(count)


def _stated_noise(sigma_uT: np.ndarray | None, unit: str | None) -> str:
    if sigma_uT is None or np.isnan(sigma_uT).all():
        return "None given"
    return f"{field_text(float(np.nanmedian(sigma_uT)), None, unit, 2)} per component (median)"


def _currents(currents_A: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {current:g} A" for name, current in currents_A.items())


def _calibrations(source: Mapping[str, Any]) -> str:
    if "calibrations" not in source:
        return "None applied here" if source.get("kind") == "table" else ""
    each = [
        f"{kind} of {one['date'][:10]}, from {one['source']}" for kind, one in source["calibrations"].items()
    ]
    return "; ".join(each) or "None: the sensor's nominal gain is taken on trust"


def _expansion(details: Mapping[str, Any]) -> str:
    parts = [f"Harmonics up to degree {details['order']}"] if details.get("order") else []
    if details.get("sources") and details.get("source_depth_mm"):
        parts.append(
            f"{details['sources']} point sources {details['source_depth_mm']:.3g} mm or more outside"
        )
    if details.get("coils"):
        parts.append(f"the nominal fields of the coils {', '.join(details['coils'])}, free to be displaced")
    averaged = details.get("models_averaged", 1)
    return "; ".join(parts) + (f". {averaged} models are averaged" if averaged > 1 else "")


def _network(details: Mapping[str, Any]) -> str:
    sizes = details["sizes"]
    return (
        f"Layers of {', '.join(map(str, sizes['widths']))} ({sizes['weights']:,} weights), with "
        f"{sizes['collocation_points']:,} collocation points; recipe {details['recipe']}, "
        f"seed {details['seed']}, on {details['device']}"
    )
