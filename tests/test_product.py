"""Every probe, shape, number of runs and of coil settings, through each command for readings or maps.

A cell gives the right number for an analytic field, or a refusal that names the cause. Each kind of data is
fitted once. Unless WHOLE_PRODUCT is set, each probe and shape meets every command, but takes the runs and
settings in turn.
"""

import json
import os
import re
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
import typer

import magmapper as mm
from magmapper.fit.coil_maps import coil_maps
from magmapper.physics.arrays import nodes_of
from tests.analysis.fields import dipole

NOISE_uT, BEST_A, MAPPED_A = 0.05, 0.4, 1.0
SIDE = np.linspace(-20, 20, 5)
SHAPES = {
    "volume": np.r_[mm.Sphere((0, 0, 0), 20).surface_points(26), mm.Sphere((0, 0, 0), 9).surface_points(6)],
    "plane": nodes_of([SIDE, np.zeros(1), SIDE]),
    "line": nodes_of([np.zeros(1), np.zeros(1), np.linspace(-20, 20, 15)]),
    "r-z": nodes_of([np.linspace(0, 20, 4), np.zeros(1), SIDE]),
}
PROBES = {"three": ["Bx_uT", "By_uT", "Bz_uT"], "one": ["Bz_uT"], "strength": ["B_uT"]}
SLOTS = "radius=45,count=6,z=-30:30:3,moment=0.004,along=z"
DATA = list(product(PROBES, SHAPES, (1, 2), ("steady", "coils")))


def field(points, current_A=MAPPED_A):
    """Round about z. At BEST_A the coil cancels the gradient, and only a curvature is left."""
    x, y, z = points.T
    slope, bend = current_A - BEST_A, 0.004
    return np.c_[
        -x * (slope / 2 + bend * z),
        -y * (slope / 2 + bend * z),
        5000 + slope * z + bend * (z**2 - (x**2 + y**2) / 2),
    ]


def columns(points, fields):
    table = pd.DataFrame(np.c_[points, fields], columns=["x_mm", "y_mm", "z_mm", *PROBES["three"]])
    return table.assign(B_uT=np.linalg.norm(fields, axis=1))


class Cell:
    """One kind of data in files, and its map."""

    joint = None

    def __init__(self, folder, probe, shape, runs, settings):
        self.folder, self.probe, self.shape, self.has_coils = folder, probe, shape, settings == "coils"
        self.is_thin, self.map, self.measured = shape in ("plane", "line"), folder / "map.h5", PROBES[probe]
        self.files, points = [folder / f"run{run}.csv" for run in range(runs)], SHAPES[shape]
        self.inside, rng = (
            0.6 * points[1::4],
            np.random.default_rng(DATA.index((probe, shape, runs, settings))),
        )
        for path in self.files:
            blocks = [
                columns(points, field(points, own)).assign(I_g_A=own)
                for own in ((0.0, MAPPED_A) if self.has_coils else (MAPPED_A,))
            ]
            table = pd.concat(blocks)[["x_mm", "y_mm", "z_mm", *self.measured, *["I_g_A"] * self.has_coils]]
            table[self.measured] += rng.normal(0, NOISE_uT, (len(table), len(self.measured)))
            if shape == "r-z":
                table = table.drop(columns=["y_mm", "By_uT"], errors="ignore")
                table = table.rename(columns={"x_mm": "r_mm", "Bx_uT": "Br_uT"})
            table.to_csv(path, index=False)
        self.options = ["--direction=z"] * (probe == "strength") + ["--symmetry=axial:z"] * (shape == "r-z")

    def true_ppm(self, points, fields):
        values = fields[:, 2] if self.probe == "one" else np.linalg.norm(fields, axis=1)
        return 1e6 * np.ptp(values) / values.mean()

    def region(self):
        """Points that fill what the map covers."""
        field_map = mm.load_map(self.map)
        points = np.r_[field_map.volume.surface_points(2000), field_map.volume.even_points(500)]
        return points[field_map.covers(points)]


def answer(outcome):
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out) if outcome.out.startswith("{") else None


def is_refused(outcome, cause):
    """False for an answer. A refusal must name `cause`."""
    assert outcome.status == 0 or (outcome.status in (1, 2) and re.search(cause, outcome.err)), outcome.err
    return outcome.status != 0


def holds(found, std, true, floor):
    """A number that is not known is None, and any other is within its error."""
    return found is None or std is None or abs(found - true) <= 5 * std + floor


def reconstruct(cell, cli):
    at = ["--currents-A", f"g={MAPPED_A}"] * cell.has_coils
    summary = answer(cli("reconstruct", *cell.files, *cell.options, *at, "-o", cell.map, "--json"))
    assert not [one for one in summary["findings"] if one["severity"] == "fault"]
    assert holds(summary["center_uT"][2], summary["std_center_uT"][2], 5000, NOISE_uT)


def evaluate(cell, cli):
    true = columns(cell.inside, field(cell.inside))
    true.iloc[:, :3].to_csv(cell.folder / "points.csv", index=False)
    answer(cli("evaluate", cell.map, cell.folder / "points.csv", "-o", cell.folder / "values.csv"))
    found = pd.read_csv(cell.folder / "values.csv")
    assert np.abs(found - true)[cell.measured].to_numpy().max() < 10 * NOISE_uT
    for name in PROBES["three"]:
        assert not (np.abs(found[name] - true[name]) > 5 * found[f"sigma_{name}"] + NOISE_uT).any()


def export(cell, cli):
    answer(cli("export", cell.map, cell.folder / "grid.csv", "--step-mm", 5))
    found = pd.read_csv(cell.folder / "grid.csv").dropna(subset="Bz_uT")
    misses = found["Bz_uT"] - field(found.iloc[:, :3].to_numpy())[:, 2]
    assert len(found) and (np.abs(misses) <= 5 * found["sigma_Bz_uT"] + NOISE_uT).all()


def compare(cell, cli):
    field_map = mm.load_map(cell.map)
    assert mm.compare(field_map, field).agree is True
    more_A = 2.5 if cell.shape == "line" else 0.5  # along a line, a drift passes for a slight gradient
    steeper = mm.compare(field_map, lambda points: field(points, MAPPED_A + more_A))
    assert steeper.agree is False and "gradient" in steeper.verdict


def homogeneity(cell, cli):
    outcome, points = cli("analyze", "homogeneity", cell.map, "--json"), cell.region()
    true, found = cell.true_ppm(points, field(points)), answer(outcome)
    assert found["peak_to_peak_ppm"] == pytest.approx(true, rel=0.1)


def harmonics(cell, cli):
    outcome = cli("analyze", "harmonics", cell.map, "--convention", "nedm", "--order", 2, "--json")
    if not (cell.is_thin and is_refused(outcome, "plane|line|sphere")):
        true = {(0, 0): 5000, (1, 0): MAPPED_A - BEST_A, (2, 0): 0.004}
        terms = {(one["l"], one["m"]): one for one in answer(outcome)["terms"]}
        assert all(
            holds(one["value"], one["std"], true.get(key, 0), NOISE_uT / 20 ** key[0])
            for key, one in terms.items()
        )
        assert cell.is_thin or terms[1, 0]["value"] == pytest.approx(true[1, 0], rel=0.05)


def beam(cell, cli):
    outcome = cli("analyze", "beam", cell.map, "--range-mm", -8, 8, "--json")
    if not is_refused(outcome, "plane|line|measured" if cell.is_thin or cell.probe != "three" else "^$"):
        found = answer(outcome)
        for kind in ("normal_Tm", "skew_Tm"):
            assert all(holds(*pair, 0, 1e-9) for pair in zip(found[kind], found[f"std_{kind}"], strict=True))


def zero(cell, cli):
    assert is_refused(cli("analyze", "zero", cell.map, "--json"), "no zero|no minimum|measured|edge")


def shim(cell, cli):
    outcome = cli("shim", *cell.files, *cell.options, "--json")
    if cell.has_coils:
        assert answer(outcome)["currents_A"]["g"] == pytest.approx(BEST_A, abs=0.02)
    else:
        assert is_refused(outcome, "several coil settings")


def null(cell, cli):
    outcome = cli("shim", *cell.files, *cell.options, "--goal=zero", "--limits-A=g=2", "--json")
    if not is_refused(
        outcome,
        "several coil settings"
        if not cell.has_coils
        else r"Only \|B\|"
        if cell.probe == "strength"
        else "^$",
    ):
        found = answer(outcome)
        assert found["remaining_uT"] == pytest.approx(5000, rel=1e-3)
        assert holds(found["currents_A"]["g"], found["std_currents_A"]["g"], BEST_A, 0.02)


def slots(cell, cli):
    found = answer(cli("shim", cell.map, "--slots", SLOTS, "--json"))
    points = cell.region() * {"plane": (1, 0, 1), "line": (0, 0, 1)}.get(cell.shape, 1)
    pairs = zip(found["positions_mm"], 1e8 * np.array(found["moments_Am2"]), strict=True)
    true = cell.true_ppm(points, field(points) + sum(dipole(*pair)(points) for pair in pairs))
    assert found["after_ppm"] == pytest.approx(true, rel=0.15) and true < 0.8 * found["before_ppm"]


def report(cell, cli):
    answer(cli("report", cell.map, "-o", cell.folder / "report.html"))
    text = re.sub(r"(<[^>]*>|\s)+", " ", (cell.folder / "report.html").read_text(encoding="utf-8"))
    assert re.search(r"\b(5(\.00\d*)?|4\.99\d*)( ± \S+)?\)? mT", text) and not re.search(
        r"\bnan\b|script changed", text
    )


QUICK, SLOW = (
    [reconstruct, evaluate, shim],
    [export, compare, homogeneity, harmonics, beam, zero, null, slots, report],
)


def is_in_turn(index, turn):
    """Two of the four kinds of runs and settings, one with coils. They share the slow commands."""
    pair, (second_run, coils) = index // 4 + index // 16, divmod(index % 4, 2)
    return (pair + second_run + coils) % 2 == 0 and (turn < len(QUICK) or (pair // 2 + turn) % 2 == coils)


CELLS = [
    pytest.param(data, command, id="-".join([*map(str, data), command.__name__]))
    for index, data in enumerate(DATA)
    for turn, command in enumerate(QUICK + SLOW)
    if is_in_turn(index, turn) or os.environ.get("WHOLE_PRODUCT")
]


@pytest.fixture(scope="module")
def made():
    return {}


@pytest.fixture
def cell(request, made, tmp_path_factory, monkeypatch):
    """With one joint fit for all the commands, and fewer points than a user would get."""
    if request.param not in made:
        made.clear()
        made[request.param] = Cell(tmp_path_factory.mktemp("cell"), *request.param)
    own = made[request.param]

    def shared_fit(*arguments, **options):
        own.joint = own.joint or coil_maps(*arguments, **options)
        return own.joint

    monkeypatch.setattr(mm, "coil_maps", shared_fit)
    monkeypatch.setattr("magmapper.acquire.shimming.coil_maps", shared_fit)
    monkeypatch.setattr("typer.main.get_command", _get_command)
    monkeypatch.setattr("magmapper.report.figures.data_address", lambda figure: "")
    monkeypatch.setattr("magmapper.analysis.slot_shim._SEARCH_POINTS", 100)
    monkeypatch.setattr("magmapper.analysis.slot_shim._JUDGING_POINTS", 400)
    monkeypatch.setattr("magmapper.analysis.comparison._JUDGED_POINTS", 150)
    return own


_get_command = cache(typer.main.get_command)


@pytest.mark.parametrize(("cell", "command"), CELLS, indirect=["cell"])
def test_a_right_number_or_a_named_refusal(cell, command, cli):
    if not cell.map.exists() and command is not reconstruct:
        reconstruct(cell, cli)
    command(cell, cli)
