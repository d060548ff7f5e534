"""A 200³ export of a `bayes` map through the command: its memory, its time and the progress that it shows.

python -m benchmarks.large_export [FORMAT ...]
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import psutil

from benchmarks import cases
from magmapper.fit.reconstruction import reconstruct

TARGET_MB = 1000
USUAL_FORMATS = ("nexus", "vti", "csv")


def run(*arguments: object) -> tuple[float, float, str]:
    """Seconds, peak resident MB and standard error."""
    started, peak = time.perf_counter(), 0
    with TemporaryFile("w+") as log:
        command = [sys.executable, "-m", "magmapper", "export", *map(str, arguments)]
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        log.seek(0)
        return time.perf_counter() - started, peak / 1e6, log.read()


def main(formats: list[str]) -> None:
    with TemporaryDirectory() as folder:
        map_file, output = Path(folder) / "map.h5", Path(folder) / "grid"
        reconstruct(cases.rig(0, flawed=True).readings).save(map_file)
        print("A map of the simulated rig, 200 × 200 × 200 nodes, with error bars where the format has them")
        for name in formats:
            seconds, peak_MB, log = run(map_file, output, "--format", name, "--shape", 200)
            print(
                f"{name}: peak {peak_MB:.0f} MB (target < {TARGET_MB}), {seconds:.1f} s, "
                f"file of {output.stat().st_size / 1e6:.0f} MB, {log.count('Exporting')} progress lines"
            )
            output.unlink()
        seconds, _, log = run(map_file, output, "--format", "csv", "--step-mm", 0.01)
        print(f"A step of 0.01 mm, after {seconds:.1f} s with start-up: {log.strip()}")


if __name__ == "__main__":
    main(sys.argv[1:] or list(USUAL_FORMATS))
