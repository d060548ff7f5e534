"""The whole study: scans, fits, tables and figures."""

from functools import partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from magmapper.errors import InputError, require_extra
from magmapper.files.outputs import Content, require_output
from magmapper.progress import each, stage
from magmapper.studies.paper import figures, loop_cases, rig_cases, tables
from magmapper.studies.paper.jobs import Job, run_jobs
from magmapper.studies.paper.scope import FULL, Scope

OUTPUTS = ("tables.md", "table1.csv", "table2.csv", *(f"figure{number}.png" for number in (3, 4, 5, 6)))
_FIGURE_3_PER_FACE, _FIGURE_4_PER_FACE = 18, 3
"""The paper states the second. For its training curves it states none, so they have its densest set."""


@stage("Reproducing the paper")
def reproduce_paper(
    folder: str | PathLike[str], scope: Scope = FULL, *, workers: int | None = None
) -> list[Path]:
    """Write the tables and figures into `folder`, carrying on from whatever an earlier run left there.

    Fits that another version of magmapper stored are made again.

    The fits run in `workers` new processes (by default one per core), so a script must call this under
    `if __name__ == "__main__":`.
    """
    require_extra("pinn", "torch")
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder.")
    outputs = [folder / name for name in OUTPUTS]
    folder.mkdir(parents=True, exist_ok=True)
    for output in outputs:  # the names are the study's own
        require_output(output, Content.EXPORT, overwrite=True)
    scan_folder, result_folder = folder / "scans", folder / f"fits-{scope.name}"
    for inner in (scan_folder, result_folder):
        inner.mkdir(parents=True, exist_ok=True)

    rigs = list(product(scope.probes, scope.center_uT))
    scans = {case: rig_cases.scan_grid(scan_folder, *case) for case in each(rigs, "Scanning")}
    results = run_jobs(_jobs(scope, scans), result_folder, workers)

    def of(prefix: str) -> list[Any]:
        return [result for name, result in results.items() if name.startswith(prefix)]

    table1, table2 = (tables.from_rows(of(name)) for name in ("table1", "table2"))
    tables.write(folder, table1, table2, of("figure3") + of("figure4"), of("figure6"), scope.label)
    drawn = {
        3: figures.convergence(results["figure3"]),
        4: figures.section(results["figure4"]),
        5: figures.sampling_density(table1),
        6: figures.ablations(of("figure6")),
    }
    for number, figure in each(drawn.items(), "Drawing"):
        figures.save(figure, folder / f"figure{number}.png", scope.label)
    return outputs


def _jobs(scope: Scope, scans: dict[tuple[str, float], Path]) -> dict[str, Job]:
    """The long ones first, so that no core idles at the end."""
    jobs: dict[str, Job] = {
        "figure3": partial(loop_cases.paper_recipe_run, _FIGURE_3_PER_FACE, scope.sizes),
        "figure4": partial(loop_cases.paper_recipe_run, _FIGURE_4_PER_FACE, scope.sizes),
    }
    for probe, method in product(scope.probes, rig_cases.FIGURE_METHODS):
        path = scans[probe, scope.center_uT[-1]]
        jobs[f"figure6 {probe} {method}"] = partial(rig_cases.figure_curve, path, probe, method, scope.sizes)
    for case in product(loop_cases.FIELDS, scope.per_face, scope.samplings, scope.noise_percent):
        jobs[f"table1 {case}"] = partial(loop_cases.table_rows, *case)
    for (rig, path), points in product(scans.items(), (rig_cases.SPARSE_POINTS, rig_cases.DENSE_POINTS)):
        jobs[f"table2 {rig} {points}"] = partial(rig_cases.table_rows, path, *rig, points)
    return jobs
