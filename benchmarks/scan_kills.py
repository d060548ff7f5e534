"""Kill simulated scans outright at random moments, and resume them until they end."""

import argparse
import tempfile
from pathlib import Path

from tests.harness.kill_trials import POINTS, kill_trials
from tests.harness.sweep_kill_trials import DURATION_S, sweep_kill_trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument(
        "--sweeps", action="store_true", help="kill sweeps in mid-path, in place of dwell scans"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (kill_sweeps if options.sweeps else kill_dwell_scans)(Path(folder), options.kills)


def kill_sweeps(folder: Path, kills: int) -> None:
    tally, losses = sweep_kill_trials(folder, kills)
    print(f"Simulated: {len(losses)} kills in {tally['scans']} sweeps of {DURATION_S} s")
    for what, seconds in zip(("not stored", "in no reading"), losses.T, strict=True):
        print(
            f"samples {what}: {seconds.mean():.2f} s on average, {seconds.max():.2f} s at most (target 1 s)"
        )
    for failure in ("wrong scans", "stray files"):
        print(f"{failure}: {tally[failure]} (target 0)")


def kill_dwell_scans(folder: Path, kills: int) -> None:
    tally = kill_trials(folder, kills)
    print(f"Simulated: {tally['kills']} kills in {tally['scans']} scans of {POINTS} points")
    for moment in ("before the first point", "after the last"):
        print(f"kills {moment}: {tally[moment]}")
    for failure in ("lost points", "wrong scans", "stray files"):
        print(f"{failure}: {tally[failure]} (target 0)")


if __name__ == "__main__":
    main()
