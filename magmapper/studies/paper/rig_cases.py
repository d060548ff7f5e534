"""The paper's experiment, on the simulated rig: Table 2 and Figure 6.

A 5×5×5 grid over ±80 mm is scanned, with the centre field B₀ along (1, 1, 1). Each method is fitted to points
of the surface, and scored at the 27 inside.

Source: the paper's section II.2.

Limits: the rig is a model with the paper's coil sizes. The paper gives neither the direction of B₀ nor its
probe's flaws, so those are ours.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from magmapper.acquire.plans.plan_schema import Plan
from magmapper.acquire.scanning import scan
from magmapper.files.scan_file import is_scan, read_scan
from magmapper.fit.pinn.settings import ABLATIONS, PaperSizes, PinnSettings
from magmapper.fit.pinn.training import train
from magmapper.fit.reconstruction import reconstruct
from magmapper.physics.geometry import patterns
from magmapper.physics.geometry.volumes import Box
from magmapper.physics.readings import Readings
from magmapper.studies.paper.methods import HINDSIGHT, Row, compare_methods, errors, multipole_in_hindsight

CUBE = Box((0.0, 0.0, 0.0), (160.0, 160.0, 160.0))
SPARSE_POINTS, DENSE_POINTS = 30, 98
"""The paper's two sets: five points on each face, and the whole surface of the grid."""
SELF_CALIBRATED = "bayes, self-calibrated"
NETWORKS = {"plain network": PinnSettings.data_only(recipe="paper"), **ABLATIONS}
FIGURE_METHODS = (HINDSIGHT, *NETWORKS)
_RIGS = {"ideal": "simulated", "flawed": "simulated-flawed"}


def scan_grid(folder: Path, probe: str, center_uT: float) -> Path:
    """Scan the 5×5×5 grid, or what an earlier run left of it."""
    path = folder / f"{probe}-{center_uT:g}uT.h5"
    plan = {
        "name": path.stem,
        "rig": _RIGS[probe],
        "volume": {"center_mm": CUBE.center_mm, "size_mm": CUBE.size_mm},
        "points": {"pattern": "grid", "shape": [5, 5, 5]},
        "check_points": "interior",
        "field": {"center_uT": [center_uT / math.sqrt(3)] * 3},
    }
    scan(Plan.model_validate(plan), path, resume=is_scan(path))
    return path


def split(readings: Readings, points: int) -> tuple[Readings, Readings]:
    """98 or 30 surface readings, and the 27 inside in the grid's order. The 30 are nodes of the same grid."""
    surface, inside = readings.select(readings.roles == "map"), readings.select(readings.roles == "check")
    if points == SPARSE_POINTS:
        wanted_mm = patterns.faces(CUBE, SPARSE_POINTS // 6)
        distances = np.linalg.norm(surface.positions_mm - wanted_mm[:, None], axis=2)
        surface = surface.select(np.sort(distances.argmin(axis=1)))
    return surface, inside.select(np.argsort(inside.rows))


def table_rows(scan_path: Path, probe: str, center_uT: float, points: int) -> list[Row]:
    """As in the paper, the errors are those against the readings inside, which have errors of their own."""
    surface, inside = split(read_scan(scan_path), points)
    strength = np.linalg.norm(inside.field_uT, axis=1)
    case: Row = {"probe": probe, "center_uT": center_uT, "points": points}
    case |= {"least_uT": strength.min(), "greatest_uT": strength.max()}
    ours = reconstruct(surface).as_probe(inside.positions_mm, inside.t_s)
    rows = compare_methods(surface, CUBE, inside)
    rows.append({"method": SELF_CALIBRATED, "order": None, **errors(ours, inside.field_uT)})
    return [case | row for row in rows]


def figure_curve(scan_path: Path, probe: str, method: str, sizes: PaperSizes) -> dict[str, Any]:
    """What one of FIGURE_METHODS makes of the 27 points inside, from the 98 on the surface."""
    surface, inside = split(read_scan(scan_path), DENSE_POINTS)
    if method == HINDSIGHT:
        field = multipole_in_hindsight(surface, CUBE, inside)[0]
    else:
        field = train(surface, CUBE, replace(NETWORKS[method], sizes=sizes)).model.field(inside.positions_mm)
    return {
        "probe": probe,
        "method": method,
        "errors": errors(field, inside.field_uT),
        "strength_uT": np.linalg.norm(field, axis=1).tolist(),
        "measured_uT": np.linalg.norm(inside.field_uT, axis=1).tolist(),
    }
