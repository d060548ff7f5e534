"""The default PINN against DeepXDE on the simulated rig, with the ideal probe."""

import argparse
import time
from collections.abc import Callable

import numpy as np

import magmapper as mm
from benchmarks.deepxde_baseline import Run, Stopwatch, run_deepxde
from magmapper.fit.pinn.settings import PinnSettings
from magmapper.fit.pinn.training import load_trainer, train
from tests.harness import cases


def run_pinn(case: cases.Case, seed: int = 0, clock: Callable[[], float] = time.perf_counter) -> Run:
    """Imports are not timed."""
    load_trainer()
    stopwatch = Stopwatch(case, clock)
    settings = PinnSettings(seed=seed, device="cpu")
    trained = train(
        case.readings, case.volume, settings, progress=lambda at: stopwatch.score(at.model().field)
    )
    stopwatch.score(trained.model.field)
    return stopwatch.run


def compare(points: int, seeds: int, clock: Callable[[], float]) -> None:
    figures = []
    mm.reconstruct(cases.rig(seeds, 30).readings)  # so that imports are not timed
    for seed in range(seeds):
        case = cases.rig(seed, points)
        ours, peer = run_pinn(case, seed, clock), run_deepxde(case, seed, clock)
        times = (peer.seconds_to(peer.error_uT), ours.seconds_to(peer.error_uT))
        started = clock()
        mm.reconstruct(case.readings, "pinn", seed=seed, device="cpu")
        whole = clock() - started
        figures.append((whole, ours.seconds, ours.error_uT, peer.seconds, peer.error_uT, *times))
    whole, seconds, error, peer_seconds, peer_error, peer_reaches, reaches = np.mean(figures, axis=0)
    is_dense = points == 98
    print(f"Simulated rig, {points} points, mean of {seeds} seed(s)")
    print(f"  DeepXDE       {peer_error:.4f} µT in {peer_seconds:.1f} s")
    print(f"  default pinn  {error:.4f} µT in {seconds:.2f} s")
    print(f"  error ratio   {error / peer_error:.2f} (target: at most {0.5 if is_dense else 1.15})")
    print(f"  ends          {peer_seconds / seconds:.0f} times sooner (target: {10 if is_dense else 30})")
    print(
        f"  reconstruct   {whole:.2f} s with the check, {peer_seconds / whole:.0f} times sooner (target: 100)"
    )
    if is_dense:
        print(f"  reaches DeepXDE's error {peer_reaches / reaches:.0f} times sooner (target: 30, aim: 100)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--cpu-time", action="store_true", help="time by CPU use, for a busy machine")
    parser.add_argument("--points", type=int, nargs="+", choices=(98, 30), default=(98, 30))
    options = parser.parse_args()
    for points in options.points:
        compare(points, options.seeds, time.process_time if options.cpu_time else time.perf_counter)


if __name__ == "__main__":
    main()
