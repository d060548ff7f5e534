"""The time of the demo, and of a report, picture, comparison and plane, on simulated readings."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.metering import seconds
from magmapper.analysis.comparison import compare
from magmapper.maps.field_map import load_map
from magmapper.maps.slices import Cut, plane
from magmapper.report.page import write_report
from magmapper.report.pictures import save_picture


def show(name: str, job: Callable[[], object]) -> float:
    clock_s, cpu_s = seconds(job)
    print(f"{name}: {clock_s:.3f} s ({cpu_s:.3f} s of CPU)")
    return cpu_s


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        command = [sys.executable, "-m", "magmapper", "demo", name]
        clock_s, _ = seconds(partial(subprocess.run, command, check=True, capture_output=True))
        print(f"magmapper demo, from a cold start: {clock_s:.1f} s (target: under 30 s on two cores)")

        bayes, multipole = load_map(folder / "bayes.h5"), load_map(folder / "multipole.h5")
        show("Picture", lambda: save_picture(bayes, folder / "picture.png"))
        show("Comparison", lambda: compare(bayes, multipole))
        few_s = show(
            f"Report of {len(bayes.readings)} readings", lambda: write_report(bayes, folder / "few.html")
        )
        many = replace(bayes, readings=bayes.readings.select(np.arange(1_000_000) % len(bayes.readings)))
        many_s = show("The same, repeated to a million", lambda: write_report(many, folder / "many.html"))
        print(f"  {many_s / few_s:.1f} times the CPU, {(folder / 'many.html').stat().st_size / 1e6:.1f} MB")

        quick_s = show("A 128 × 128 plane", lambda: plane(bayes, count=128).field_uT)
        direct_s = seconds(lambda: Cut(bayes, plane(bayes, count=128).points_mm).field_uT)[1]
        print(f"  {direct_s / quick_s:.0f} times faster than evaluating the map at each point")


if __name__ == "__main__":
    main()
