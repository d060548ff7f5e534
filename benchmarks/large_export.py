"""A 200³ export of a `bayes` map through the command: its memory, its time and the progress that it shows.

python -m benchmarks.large_export [FORMAT ...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.metering import run_python
from magmapper.fit.reconstruction import reconstruct
from tests.harness import cases

TARGET_MB = 1000
USUAL_FORMATS = ("nexus", "vti", "csv")


def main(formats: list[str]) -> None:
    with TemporaryDirectory() as folder:
        map_file, output = Path(folder) / "map.h5", Path(folder) / "grid"
        export = "-m", "magmapper", "export", map_file, output, "--format"
        reconstruct(cases.rig(0, flawed=True).readings).save(map_file)
        print("A map of the simulated rig, 200 × 200 × 200 nodes, with error bars where the format has them")
        for name in formats:
            (seconds, _, peak_MB), log = run_python(*export, name, "--shape", 200)
            print(
                f"{name}: peak {peak_MB:.0f} MB (target < {TARGET_MB}), {seconds:.1f} s, "
                f"file of {output.stat().st_size / 1e6:.0f} MB, {log.count('Exporting')} progress lines"
            )
            output.unlink()
        (seconds, _, _), log = run_python(*export, "csv", "--step-mm", 0.01, status=2)
        print(f"A step of 0.01 mm, after {seconds:.1f} s with start-up: {log.strip()}")


if __name__ == "__main__":
    main(sys.argv[1:] or list(USUAL_FORMATS))
