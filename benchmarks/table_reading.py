"""A million-row table: `read` against a bare `pandas.read_csv` of the same file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.metering import seconds
from magmapper.files.data import read
from magmapper.files.tables.writing import write_table

ROWS = 1_000_000
TARGET_RATIO = 2.0
REPEATS = 5


def compare(name: str, path: Path, bare: Callable[[Path], object]) -> None:
    pairs = [(seconds(partial(read, path)), seconds(partial(bare, path))) for _ in range(REPEATS)]
    ours, theirs = np.min(pairs, axis=0)
    ratio, processor_ratio = ours / theirs
    print(
        f"{name}: read {ours[0]:.2f} s, pandas {theirs[0]:.2f} s; ratio {ratio:.2f} "
        f"(target ≤ {TARGET_RATIO:g}), {processor_ratio:.2f} in processor time"
    )


def main() -> None:
    rng = np.random.default_rng(0)
    positions, field = rng.uniform(-80, 80, (ROWS, 3)), rng.normal(230, 10, (ROWS, 3))
    with TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        print(f"write_table: {seconds(lambda: write_table(path, positions, field))[0]:.2f} s")
        compare("Our header, 12 digits", path, pd.read_csv)
        write_table(path, positions.round(1), field.round(3))
        compare("Our header, short numbers", path, pd.read_csv)
        rows = path.read_text().replace(",", ";").replace(".", ",").replace("_uT", " (µT)")
        path.write_text(f"Bore map\n{rows}", encoding="utf-8-sig", newline="\r\n")
        told = partial(pd.read_csv, sep=";", decimal=",", skiprows=1)
        compare("Title, decimal commas, CRLF (pandas is told the layout)", path, told)


if __name__ == "__main__":
    main()
