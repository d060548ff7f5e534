"""The whole job on a simulated rig with a flawed probe and drift. It never sees the true field."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from magmapper.acquire.plans.plan_file import preset_plan
from magmapper.acquire.scanning import scan
from magmapper.acquire.wording import duration_text
from magmapper.analysis.comparison import compare
from magmapper.errors import InputError, MissingExtraError
from magmapper.files.yaml_file import write_yaml
from magmapper.fit.reconstruction import reconstruct
from magmapper.maps.field_map import FieldMap
from magmapper.physics.readings import Readings
from magmapper.report.page import write_report
from magmapper.report.pictures import save_picture
from magmapper.shell import quoted

Say = Callable[[str], None]

_FITS: dict[str, tuple[str, dict[str, Any]]] = {
    "multipole": ("multipole, trusting the probe", {"self_calibration": False}),
    "bayes": ("bayes, fitting the probe too", {}),
    "pinn": ("PINN, fitting the probe too", {}),
}


def run_demo(folder: Path, say: Say = print) -> Path:
    """Returns where the results are: `folder`, or a new folder inside it if that holds anything."""
    folder = _empty_folder(folder)
    say("Everything here is SIMULATED: the paper's coils, a slightly flawed probe, and a field that drifts.")
    readings = _scan(folder, say)
    maps = _fit(readings, folder, say)
    say("\nWhat the bayes fit found, from the readings alone:")
    for finding in maps["bayes"].summary["findings"]:
        say(f"  {finding['message']}")
    save_picture(maps["bayes"], folder / "field.png")
    save_picture(maps["bayes"], folder / "uncertainty.png", "uncertainty")
    save_picture(compare(maps["bayes"], maps["multipole"]).difference, folder / "difference.png")
    write_report(maps["bayes"], folder / "report.html", map_path=folder / "bayes.h5")
    say(f"\nWrote to {folder}: {', '.join(sorted(path.name for path in folder.iterdir()))}")
    _suggest(folder, say)
    return folder


def _empty_folder(folder: Path) -> Path:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        return folder
    fresh = next(path for number in count(2) if not (path := folder / f"run-{number}").exists())
    fresh.mkdir()
    return fresh


def _scan(folder: Path, say: Say) -> Readings:
    plan = preset_plan("dense").plan.model_copy(update={"name": "demo", "rig": "simulated-flawed"})
    write_yaml(folder / "plan.yaml", plan)
    sweep = preset_plan("sweep").plan.model_copy(update={"name": "demo-sweep", "rig": plan.rig})
    write_yaml(folder / "sweep.yaml", sweep)
    readings = scan(folder / "plan.yaml", folder / "scan.h5")
    assert readings.t_s is not None
    say(
        f"Scanned {np.sum(readings.roles == 'map')} points on the surface of a cube to fit, and "
        f"{np.sum(readings.roles == 'check')} inside to test the fits "
        f"({duration_text(readings.t_s.max())} of rig time)."
    )
    return readings


def _fit(readings: Readings, folder: Path, say: Say) -> dict[str, FieldMap]:
    say(f"\n{'Error at the held-out points (µT)':<35}{'rms':>8}{'largest':>9}")
    maps = {}
    for method, (label, options) in _FITS.items():
        try:
            maps[method] = reconstruct(readings, method, **options)
        except MissingExtraError as missing:
            say(f"  The PINN is skipped. {missing}")
            continue
        maps[method].save(folder / f"{method}.h5")
        held_out = maps[method].summary["held_out"]
        assert held_out is not None
        say(f"  {label:<33}{held_out['rms_uT']:>8.3f}{held_out['largest_uT']:>9.3f}")
    return maps


def _suggest(folder: Path, say: Say) -> None:
    bayes, multipole = str(folder / "bayes.h5"), str(folder / "multipole.h5")
    say(f"\nOpen {folder / 'report.html'} in a browser. Then try:")
    for words, purpose in (
        (["gui", bayes], "explore the map"),
        (["compare", bayes, multipole], "see what trusting the probe costs"),
        (["scan", str(folder / "sweep.yaml")], "measure the same cube in three minutes, on the move"),
        (["init", "my-lab"], "start a plan and a rig file of your own"),
        (["reconstruct", "YOUR-TABLE.csv"], "fit a map that you have already measured"),
    ):
        say(f"  magmapper {' '.join(map(quoted, words))}  # {purpose}")
