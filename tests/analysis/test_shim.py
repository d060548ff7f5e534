import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear

import magmapper as mm
from magmapper.acquire.calibrate.coils import calibrate_coils
from magmapper.acquire.field_control import set_field
from magmapper.acquire.rig import open_rig
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.acquire.rigs.simulation import true_rig
from magmapper.physics.arrays import nodes_of
from tests.analysis.fields import fitted, formula

EXAMPLES = Path(__file__).parents[2]
RIG = EXAMPLES / "calibration" / "shim-rig.yaml"
TRUTH = true_rig(load_rig(RIG))[0]
POINTS = mm.Box((0, 0, 0), (100, 100, 100)).even_points(20_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("shim")
    for name in ("calibration/shim-rig.yaml", "scans/shim.yaml"):
        (root / name).parent.mkdir()
        shutil.copy(EXAMPLES / name, root / name)
    mm.scan(root / "scans" / "shim.yaml")
    return root / "scans"


@pytest.fixture(scope="module")
def maps(folder):
    return mm.coil_maps(mm.read(folder / "shim.h5"))


def unevenness(currents):
    return np.linalg.norm(TRUTH.field(POINTS, list(currents)).std(axis=0))


def least_unevenness(limits):
    base, shims = TRUTH.field(POINTS, [1, 0, 0, 0]), TRUTH.per_ampere(POINTS)[:, :, 1:]
    design, offset = (shims - shims.mean(axis=0)).reshape(-1, 3), (base - base.mean(axis=0)).ravel()
    return unevenness([1, *lsq_linear(design, -offset, (-np.array(limits), limits), "bvls").x])


def test_four_coils_with_one_held_reach_the_least_unevenness(maps):
    best = mm.shim(maps, hold={"main": 1})
    left = unevenness(best.currents_A.values())
    assert left < 1.01 * least_unevenness([1, 1, 2]) < 0.7 * best.before_uT
    assert best.remaining_uT == pytest.approx(left, abs=4 * best.std_remaining_uT)
    assert best.limits_A["z2"] == (-2, 2) and best.held == ("main",) and not best.warnings
    assert np.linalg.norm(best.field_map.field(POINTS).std(axis=0)) == pytest.approx(
        best.remaining_uT, rel=0.01
    )


def test_limits_are_kept_and_never_widened(maps):
    best = mm.shim(maps, limits_A={"z2": 0.2, "gx": (-5, 5)})
    assert best.at_limit == ("z2",) and best.currents_A["z2"] == 0.2 and best.limits_A["gx"] == (-1, 1)
    assert unevenness(best.currents_A.values()) < 1.01 * least_unevenness([1, 1, 0.2])
    assert "main was never changed by itself, so it stays at 1 A" in best.warnings[0]
    assert max(map(abs, mm.shim(maps, "zero").currents_A.values())) == 2


def test_a_stated_gradient_and_an_even_strength(maps):
    region = mm.Sphere((0, 0, 0), 10)
    graded = mm.shim(maps, "gradient", gradient_uT_per_mm=[0.1, -0.15, 0.05], region=region)
    ends = TRUTH.field(np.r_[np.eye(3), -np.eye(3)], list(graded.currents_A.values()))
    assert np.diag(ends[:3] - ends[3:]) / 2 == pytest.approx([0.1, -0.15, 0.05], abs=0.003)

    def spread(best):
        return np.linalg.norm(TRUTH.field(POINTS, list(best.currents_A.values())), axis=1).std()

    even = mm.shim(maps, component="strength")
    assert spread(even) == pytest.approx(even.remaining_uT, rel=0.05) and spread(even) < spread(mm.shim(maps))


BACKGROUND = formula(lambda x, y, z: (20 - 0.02 * x, -0.02 * y, -40 + 0.04 * z))
COILS = {
    "z": formula(lambda x, y, z: (0, 0, 100)),
    "g": formula(lambda x, y, z: (-0.05 * x, -0.05 * y, 0.1 * z)),
}


@pytest.fixture(scope="module")
def separate():
    coils = {
        name: (fitted(lambda at, own=own: BACKGROUND(at) + 2 * own(at), seed=seed, count=40), 2.0)
        for seed, (name, own) in enumerate(COILS.items(), 1)
    }
    return fitted(BACKGROUND, count=40), coils


def test_one_map_for_each_coil(separate, cli, tmp_path):
    background, coils = separate
    best = mm.shim(background, "zero", coils=coils)
    for name, wanted in {"z": 0.4, "g": -0.4}.items():
        assert best.currents_A[name] == pytest.approx(wanted, abs=4 * best.std_currents_A[name])
    assert best.remaining_uT == pytest.approx(20, abs=0.03) and best.std_currents_A["z"] < 1e-4

    background.save(tmp_path / "off.h5")
    words = ["shim", tmp_path / "off.h5", "--goal=uniform", "--field-uT", 20, 0, 60, "--json"]
    for name, (field_map, _) in coils.items():
        field_map.save(tmp_path / f"{name}@home.h5")
        words += ["--coil", f"{name}={tmp_path / name}@home.h5@2"]
    assert json.loads(cli(*words).out)["currents_A"] == pytest.approx({"z": 1, "g": -0.4}, abs=2e-3)


def test_one_simulated_coil_makes_the_shim_simulated(separate):
    background, coils = separate
    made_up = replace(coils["z"][0], readings=coils["z"][0].readings.with_context(simulated=True))
    assert not background.simulated
    assert mm.shim(background, "zero", coils=coils | {"z": (made_up, 2.0)}).simulated


def test_a_table_with_current_columns(cli, tmp_path):
    points, rng = mm.Box((0, 0, 0), (100, 100, 100)).surface_points(26), np.random.default_rng(0)
    blocks = []
    for z, g in ((0, 0), (1, 0), (0, 2)):
        field = BACKGROUND(points) + z * COILS["z"](points) + g * COILS["g"](points)
        blocks.append(np.c_[points, rng.normal(field, 0.03), np.tile([z, g], (len(points), 1))])
    header = "x_mm,y_mm,z_mm,Bx_uT,By_uT,Bz_uT,I_z_A,I_g_A"
    np.savetxt(
        table := tmp_path / "coils.csv", np.concatenate(blocks), delimiter=",", header=header, comments=""
    )
    printed = json.loads(cli("shim", table, "--goal", "uniform", "--hold", "z=2", "--json").out)
    assert printed["currents_A"] == pytest.approx({"z": 2, "g": -0.4}, abs=0.005)
    assert printed["mean_uT"] == pytest.approx([20, 0, 160], abs=0.1)


def test_a_coil_that_cannot_help_is_not_driven_by_noise(separate):
    background, coils = separate
    best = mm.shim(background, "uniform", coils=coils)
    assert best.currents_A == pytest.approx({"z": 0, "g": -0.4}, abs=0.002) and best.open == ("z",)
    assert best.to_json()["std_currents_A"]["z"] is None and "coil z open" in best.warnings[0]
    at = POINTS[:5]
    assert best.before.field(at) == pytest.approx(BACKGROUND(at), abs=0.1)
    assert best.after.field(at) == pytest.approx(np.tile([20, 0, -40], (5, 1)), abs=0.1)


def midplane(points, current_A):
    x, y, z = points.T
    return current_A * np.c_[-0.2 * x * y, 2000 - 0.1 * (x**2 - y**2), 0 * z]


def test_planar_readings_are_shimmed_in_their_plane_and_what_is_open_is_refused(cli, tmp_path):
    points, rng = (
        nodes_of([np.linspace(-30, 30, 5), np.zeros(1), np.linspace(-40, 40, 5)]),
        np.random.default_rng(0),
    )
    rows = [
        np.c_[points, rng.normal(midplane(points, own)[:, 1], 20), np.full(25, own)] for own in (100, 200)
    ]
    table = tmp_path / "plane.csv"
    np.savetxt(
        table, np.concatenate(rows), delimiter=",", header="x_mm,y_mm,z_mm,By_uT,I_main_A", comments=""
    )
    words = "shim", table, "--field-uT", 0, 7e5, 0, "--limits-A", "main=500", "--json"
    per_ampere = 2000 - 0.1 * np.linspace(-30, 30, 1001) ** 2
    wanted = 7e5 * per_ampere.sum() / (per_ampere**2).sum()
    assert json.loads(cli(*words).out)["currents_A"]["main"] == pytest.approx(wanted, rel=2e-3)
    refused = cli(*words, "--component", "x")
    assert refused.status == 2 and "coil main open" in refused.err and "--symmetry" in refused.err
    beside = json.loads(cli(*words, "--symmetry", "normal:y=0", "--region", "y=-2:2").out)
    assert beside["currents_A"]["main"] == pytest.approx(wanted, rel=2e-3)


def test_a_coil_that_saturates_is_followed_and_kept_to_what_was_mapped():
    points, rng = mm.Sphere((0, 0, 0), 20).surface_points(14), np.random.default_rng(0)
    rows = [
        np.c_[points, rng.normal(4 * np.tanh(own / 4) * COILS["z"](points), 0.03), np.full(14, own)]
        for own in (1, 2, 3, 4, 5)
    ]
    names = ["x_mm", "y_mm", "z_mm", "Bx_uT", "By_uT", "Bz_uT", "I_z_A"]
    maps = mm.coil_maps(mm.read(pd.DataFrame(np.concatenate(rows), columns=names)), self_calibration=False)
    best = mm.shim(maps, field_uT=[0, 0, 400 * np.tanh(3.6 / 4)])
    assert best.currents_A["z"] == pytest.approx(3.6, abs=0.01)
    beyond = mm.shim(maps, field_uT=[0, 0, 390])
    assert beyond.currents_A["z"] == 5 and "saturates" in beyond.warnings[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hold": {"mian": 1}}, "no coil 'mian', only main"),
        ({"hold": {"gx": 1.5}}, "limits are -1 to 1 A"),
        ({"hold": {"main": 2}}, "known only at 1 A"),
        ({"hold": {"gx": 0, "gz": 0, "z2": 0}}, "No coil is left"),
        ({"limits_A": {"gx": (1, 0)}}, "must rise"),
        ({"goal": "gradient"}, "needs a gradient"),
        ({"goal": "gradient", "gradient_uT_per_mm": [1, 1, 1]}, "sum to zero"),
        ({"goal": "zero", "component": "strength"}, "only be made uniform"),
        ({"region": "r=60"}, "does not cover"),
    ],
)
def test_mistakes_are_named(maps, options, cause):
    with pytest.raises(mm.InputError, match=cause):
        mm.shim(maps, **options)


def test_a_round_on_the_rig_corrects_a_field_that_has_changed(maps, folder):
    stale = mm.shim(maps, hold={"main": 1})
    # Another seed moves the windings and the stray dipole.
    text = RIG.read_text(encoding="utf-8").replace("seed: 0", "seed: 3")
    (moved := folder / "moved.yaml").write_text(text, encoding="utf-8")
    refined = mm.refine_shim(stale, folder / "shim.yaml", folder / "again.h5", rig=load_rig(moved))
    first, last = refined.rounds[0], refined.rounds[-1]
    assert last.measured_uT < 0.9 * first.measured_uT and first.predicted_uT == stale.remaining_uT
    true_field = true_rig(load_rig(moved))[0].field(POINTS, list(refined.currents_A.values()))
    assert np.linalg.norm(true_field.std(axis=0)) == pytest.approx(refined.remaining_uT, rel=0.03)
    assert Path(first.scan).name == "again-shim1.h5" and len(refined.rounds) == 2
    with pytest.raises(mm.InputError, match="both be simulated"):
        mm.refine_shim(replace(stale, simulated=False), folder / "shim.yaml")


def test_commands(cli, folder, maps, monkeypatch):
    monkeypatch.setattr("magmapper.acquire.shimming.coil_maps", lambda *_, **__: maps)  # saves two slow fits
    scan = folder / "shim.h5"
    words = "shim", scan, "--hold", "main=1", "--limits-A", "z2=0:0.25"
    applied = cli(*words, "--apply", folder / "shim.yaml", "--keep-on-s", 5, "--json")
    printed = json.loads(applied.out)
    assert printed["currents_A"]["main"] == 1 and printed["currents_A"]["z2"] == 0.25
    assert len(printed["rounds"]) == 1 and applied.err.endswith("The coils are off.\n")
    nulled = cli("null", scan, "--region", "r=20").out
    assert nulled.startswith("currents_A: {main: 1, gx: ") and "at its limit" in nulled


def test_each_remedy_of_apply_runs_and_gets_further(cli, folder, maps, monkeypatch):
    monkeypatch.setattr("magmapper.acquire.shimming.coil_maps", lambda *_, **__: maps)
    rig = RIG.read_text(encoding="utf-8").replace(
        "seed: 0", "seed: 0, faults: [{kind: unplugged, instrument: sensor, at_s: 90, duration_s: 9000}]"
    )
    (folder / "loose.yaml").write_text(rig, encoding="utf-8")
    (plan := folder / "small.yaml").write_text(
        "rig: loose.yaml\nvolume: {size_mm: [40, 40, 40]}\npoints: {pattern: grid, shape: [3, 3, 3]}",
        encoding="utf-8",
    )
    words = [
        "shim",
        folder / "shim.h5",
        "--hold=main=1",
        "--region=r=45",
        "--apply",
        plan,
        "--rounds=1",
        "--json",
    ]

    def mended(outcome):
        return shlex.split(re.findall(r"give (.*?)\.(?:\s|$)", outcome.err)[-1])

    too_large = cli(*words)
    assert too_large.status == 2 and not list(folder.glob("small-*")), "refused before any coil is on"
    words += mended(too_large)
    broken = cli(*words)
    assert broken.status == 1 and 0 < len(mm.read(folder / "small-shim1.h5")) < 27
    assert "does not allow" in cli(*words, "--limits-A=z2=0.01", *mended(broken)).err
    (first,) = json.loads(cli(*words, *mended(broken)).out)["rounds"]
    assert Path(first["scan"]).name == "small-shim1.h5" and len(mm.read(first["scan"])) >= 27
    assert first["measured_uT"] == pytest.approx(first["predicted_uT"], abs=0.1)
    shutil.copy(RIG, folder / "loose.yaml")
    assert Path(json.loads(cli(*words).out)["rounds"][0]["scan"]).name == "small-shim2.h5"


def test_opposed_pairs_make_gradients_and_stay_out_of_setting_a_field():
    on_axis = load_rig(RIG).coils[2].field_per_ampere(np.array([[0, 0, 0], [0, 0, 1.0]]))[:, 2]
    slope = 3 * 400 * np.pi * 20 * 200**2 * 173 / (200**2 + 173**2) ** 2.5
    assert on_axis == pytest.approx([0, slope], abs=1e-6)
    with open_rig(RIG) as rig:
        coils = calibrate_coils(rig)
        target = coils.ambient_uT + 0.5 * coils.per_ampere[:, 0]
        state = set_field(rig, target)
    assert state.on_target and state.currents_A["gx"] == state.currents_A["gz"] == 0
