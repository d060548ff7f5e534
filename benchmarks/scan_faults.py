"""Each kind of fault, brief and lasting, at every exchange of a short scan with each driver."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from tests.harness.fault_trials import RIGS, Trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stride", type=int, default=1, help="try only every n-th fault")
    parser.add_argument("--rig", choices=RIGS, action="append", help="try only this rig; may be repeated")
    arguments, tally = parser.parse_args(), dict[str, Counter[str]]()
    for name in arguments.rig or RIGS:
        with tempfile.TemporaryDirectory() as folder:
            trial, tally[name] = Trial(Path(folder), name), Counter()
            for fault in trial.faults(arguments.stride):
                tally[name][outcome := trial.outcome(fault)] += 1
                if outcome.startswith("FAILED"):
                    print(name, fault, outcome)
        print(f"{name}: {dict(tally[name])}", flush=True)
    total = sum(tally.values(), Counter[str]())
    failed = sum(count for outcome, count in total.items() if outcome.startswith("FAILED"))
    print(f"Simulated: {total.total()} faults, {dict(total)}. Failures: {failed} (target 0)")


if __name__ == "__main__":
    main()
