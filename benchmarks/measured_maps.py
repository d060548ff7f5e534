"""Every method on public measured maps: the rms error inside, as a share of the field's variation there."""

import argparse
from pathlib import Path

from tests.harness.measured import percent_error
from tests.harness.public_data import PUBLIC_DATA


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        type=Path,
        nargs="?",
        default=PUBLIC_DATA,
        help="of the public data",
    )
    parser.add_argument("--bayes-only", action="store_true")
    options = parser.parse_args()
    folder = options.folder
    fits = [("bayes", True), ("multipole", True), ("pinn", True), ("multipole", False), ("pinn", False)]
    fits = fits[:1] if options.bayes_only else fits
    print(
        f"{'%':20}"
        + "".join(f"{method if corrected else f'plain {method}':>17}" for method, corrected in fits)
    )
    for name, counts in {"sabr_bore": (98, 30), "mri4all_drift": (98, 30), "mice_bore": (98, 400)}.items():
        for count in counts:
            errors = (percent_error(folder / name / f"surface_{count}.csv", *fit) for fit in fits)
            print(f"{f'{name}, {count}':20}" + "".join(f"{error:17.3f}" for error in errors), flush=True)


if __name__ == "__main__":
    main()
