"""The network and the multipole on the four hard cubes: their errors, and whether they warn of them."""

import argparse

import magmapper as mm
from benchmarks.families.reference import ON_THE_CUBE
from benchmarks.hard_fields import readings_of
from benchmarks.pole_layer import fit_poles
from magmapper.maps.summary import rms_length


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["pinn", "multipole"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print("Simulated. Each error as a multiple of the baseline's; * marks a map that says not to trust it.")
    for make in ON_THE_CUBE:
        for method in options.methods:
            cells = []
            for seed in range(options.seeds):
                case, values = readings_of(make, seed, flawed=False)
                field_map, truth = (
                    mm.reconstruct(mm.Readings(case.points, values), method),
                    case.field(case.inside),
                )
                theirs = fit_poles(case.points, values).field(case.inside)
                mark = "*" if any(one["kind"] == "method" for one in field_map.summary["findings"]) else ""
                ratio = rms_length(field_map.field(case.inside) - truth) / rms_length(theirs - truth)
                cells.append(f"{ratio:.2f}{mark}")
            print(f"{make.__name__:16}{method:11}{'  '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
