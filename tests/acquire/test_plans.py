from pathlib import Path

import numpy as np
import pytest

from magmapper.acquire.plans.plan_file import load_plan, parse_plan, preset_plan
from magmapper.acquire.plans.preparation import prepare
from magmapper.acquire.presets import PLAN_PRESETS, built_in_rig, template
from magmapper.errors import InputError
from magmapper.files.yaml_file import to_yaml
from tests.harness.scans import write_plan

ROOT = Path(__file__).parents[2]
DENSE = template("dense")
HOLDER = {"stage": {"keep_out": [{"min_mm": [-10, -10, -150], "max_mm": [10, 10, -70]}]}}


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("dwell_s: 10", "dwel_s: 10", 8, "unknown key. Did you mean dwell_s?"),
        ("dwell_s: 10", "dwell_s: 10\ndwell_s: 5", 9, "dwell_s is repeated"),
        ("dwell_s: 10", "dwell_s: 10\nDwell_s: 5", 9, "repeated"),
        ("dwell_s: 10", "dwell_s: -1", 8, "greater than 0"),
        ("dwell_s: 10", "dwell_s: 0,5", 8, "decimal point"),
        ("dwell_s: 10", "dwell_s: .nan", 8, "finite"),
        ("dwell_s: 10", "dwell_s: true", 8, "makes no sense"),
        ("rate_hz: 10", "rate_hz: 500", 9, "at most 147 samples"),
        (
            "[160, 160, 160]",
            "[160, 900, 160]",
            5,
            "point 1 at (-80, -450, -80) mm is beyond the stage's travel",
        ),
        ("[160, 160, 160]", "[160, 160]", 4, "too few values"),
        ("size_mm", "radius_mm: 3, size_mm", 4, "size_mm for a box"),
        ("[5, 5, 5]", "[500, 500, 500]", 5, "limit of 100,000"),
        ("shape: [5, 5, 5]", "per_face: 5", 5, "takes no per_face"),
        ("{pattern: grid, shape: [5, 5, 5]}", "gone.csv", 5, "no file gone.csv"),
        ("[231, 231, 231]", "[0, 0, 5000]", 7, "beyond its limit of 3 A"),
        ("[231, 231, 231]", "[850, 0, 0]", 7, "sensor reads up to 800"),
        ("[231, 231, 231]", "[750, 0, 0]", 7, "sensor reads up to 800"),
        ("center_uT: [231, 231, 231]", "currents_A: {x: 4}", 7, "beyond its limit of 3 A"),
        ("center_uT: [231, 231, 231]", "currents_A: {w: 1}", 7, "no coil named w"),
        ("center_uT: [231, 231, 231]", "currents_A: [1, 1]", 7, "has 3 coils"),
        ("center_uT: [231, 231, 231]", "currents_A: 1", 7, "amperes by coil"),
        ("rig: simulated", "rig: gone.yaml", 3, "no file"),
        ("rig: simulated", 'rig: "lab\\rig.yaml"', 3, "control characters"),
        ("{pattern: grid, shape: [5, 5, 5]}", '""', 5, "at least 1 character"),
        ("[5, 5, 5]", "[1, 1, 1]", 6, "none is left to fit"),
    ],
)
def test_a_wrong_plan_is_refused_with_file_line_and_cause(cli, tmp_path, monkeypatch, old, new, line, cause):
    monkeypatch.chdir(tmp_path)
    Path("plan.yaml").write_text(DENSE.replace(old, new), encoding="utf-8")
    outcome = cli("scan", "plan.yaml")
    assert outcome.status == 2
    assert f"plan.yaml, line {line}:" in outcome.err
    assert cause in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["plan.yaml"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("driver: grbl ", "driver: reprap ", "no such driver"),
        ("cycle_count: 200", "cycle_count: 2000", "cycle_count"),
        ("port: /dev", "prot: /dev", "port"),
        ("supply: supply_y", "supply: other", "no supply is named other"),
        ("axes: x,y,z  ", "axes: x,x,z  ", "once each"),
        ("diameter_mm: 440, ", "", "either diameter_mm"),
        ("calibration: []", "calibration: [gone.yaml]", "gone.yaml"),
    ],
)
def test_a_wrong_rig_file_is_refused_with_file_line_and_cause(cli, tmp_path, old, new, cause):
    plan, text = write_plan(tmp_path), built_in_rig("simulated")
    (tmp_path / "rig.yaml").write_text(text.replace(old, new, 1), encoding="utf-8")
    outcome = cli("scan", plan)
    line = text[: text.index(old)].count("\n") + 1
    assert outcome.status == 2
    assert any(f"rig.yaml, line {near}:" in outcome.err for near in (line - 2, line - 1, line))
    assert cause in outcome.err


def test_a_bare_simulation_key_does_not_open_real_instruments(tmp_path):
    plan = write_plan(tmp_path, {"simulation": None})
    assert not load_plan(plan).load_rig().simulated
    with (tmp_path / "rig.yaml").open("a") as file:
        file.write("simulation:\n")
    assert load_plan(plan).load_rig().simulated


def test_a_unipolar_supply_says_which_leads_to_swap(tmp_path):
    plan = write_plan(tmp_path, {"supplies": {"supply_z": {"options": {"model": "dp832"}}}})
    with pytest.raises(InputError, match=r"line 4: field.currents_A: .*swap the two leads of coil z"):
        prepare(plan)


@pytest.mark.parametrize(
    ("changes", "count", "on_surface"),
    [
        ({"points": {"pattern": "grid", "shape": [3, 4, 5]}}, 60, 54),
        ({"points": {"pattern": "grid", "shape": [3, 3, 1]}}, 9, 8),
        ({"points": {"pattern": "surface", "shape": [5, 5, 5]}}, 98, 98),
        ({"points": {"pattern": "faces", "per_face": 7, "random": True}}, 42, 42),
        ({"points": {"pattern": "random", "count": 11}}, 11, 0),
        ({"volume": {"radius_mm": 70}, "points": {"pattern": "surface", "count": 40}}, 40, 40),
        ({"volume": {"radius_mm": 70}, "points": {"pattern": "grid", "shape": [3, 3, 3]}}, 7, 6),
        (
            {"volume": {"radius_mm": 50, "length_mm": 90}, "points": {"pattern": "grid", "shape": [3, 3, 3]}},
            15,
            14,
        ),
    ],
)
def test_patterns(tmp_path, changes, count, on_surface):
    prepared = prepare(write_plan(tmp_path, **changes))
    gauge = prepared.context.volume.gauge(prepared.layout.points_mm)
    assert (len(gauge), np.isclose(gauge, 1).sum()) == (count, on_surface)
    assert gauge.max() < 1 + 1e-9
    assert sorted(prepared.layout.order) == list(range(count))


def test_points_come_from_a_table_in_its_order_and_units(tmp_path):
    (tmp_path / "points.csv").write_text("X (cm);Y (cm);Z (cm)\n1,5;0;0\n0;-2;3\n")
    layout = prepare(
        write_plan(tmp_path, points="points.csv", volume=None, check_points=[[0, -20, 30], [1, 1, 1]])
    ).layout
    assert layout.points_mm.tolist() == [[15, 0, 0], [0, -20, 30], [1, 1, 1]]
    assert layout.is_check.tolist() == [False, True, True]


def test_points_in_a_keep_out_box_are_refused_or_skipped(tmp_path):
    with pytest.raises(InputError, match=r"point 5 at \(0, 0, -80\) mm is in keep-out box 1"):
        prepare(write_plan(tmp_path, HOLDER))
    assert len(prepare(write_plan(tmp_path, HOLDER, skip_unreachable=True)).layout.points_mm) == 5


def test_the_order_is_short_and_keeps_time_from_looking_like_position():
    prepared = prepare(preset_plan("dense"))
    path = prepared.layout.points_mm[prepared.layout.order]
    x, y, z = path.T
    smooth, time = np.c_[np.ones(125), path, path**2, x * y, y * z, z * x], np.linspace(-1, 1, 125)
    explained = np.var(smooth @ np.linalg.lstsq(smooth, time)[0]) / np.var(time)
    assert explained < 0.15
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).mean() < 1.6 * 40
    roles = "".join(step.role[0] for step in prepared.steps)
    assert roles.endswith("r")
    assert max(map(len, roles[1:].split("r"))) == 8


@pytest.mark.parametrize(("speed_mm_s", "one_pass"), [(1, True), (100, False)])
def test_settings_share_one_pass_where_that_is_quicker(tmp_path, speed_mm_s, one_pass):
    settings = [{"name": "off"}, {"currents_A": {"x": 1}}]
    prepared = prepare(
        write_plan(
            tmp_path, {"stage": {"options": {"speed_mm_s": speed_mm_s}}}, field=settings, steady_limit_s=60
        )
    )
    assert prepared.one_pass == one_pass
    assert np.count_nonzero(np.diff([step.setting for step in prepared.steps])) == (7 if one_pass else 1)


@pytest.mark.parametrize("path", sorted((ROOT / "scans").glob("*.yaml")), ids=lambda path: path.name)
def test_example_plans_hold_and_can_be_saved_elsewhere(tmp_path, path):
    source = load_plan(path)
    assert parse_plan(to_yaml(source.plan)).plan == source.plan
    source.save(tmp_path / "copy.yaml")
    assert prepare(tmp_path / "copy.yaml").setup.config == source.load_rig().config


def test_the_examples_are_the_packages_own():
    for name in PLAN_PRESETS:
        assert (ROOT / "scans" / f"{name}.yaml").read_text(encoding="utf-8") == template(name)
    assert (ROOT / "calibration/flawed-rig.yaml").read_text(encoding="utf-8") == built_in_rig(
        "simulated-flawed"
    )


@pytest.mark.parametrize(
    ("rig", "plan"),
    [
        ({}, {"points": {"pattern": "sweep", "duration_s": 100, "speed_mm_s": 1e-9}}),
        ({"stage": {"options": {"speed_mm_s": 1e-9}}}, {}),
        ({"stage": {"options": {"sweep_speed_mm_s": 1e-9}}}, {}),
    ],
)
def test_a_speed_of_next_to_nothing_is_refused_by_name(cli, tmp_path, rig, plan):
    outcome = cli("scan", write_plan(tmp_path, rig, **plan), "--dry-run")
    assert outcome.status == 2 and "speed_mm_s" in outcome.err


@pytest.mark.parametrize("size_mm", [[1e-300] * 3, [0.01, 0.01, 100]])
def test_a_volume_of_next_to_nothing_is_refused_by_name(cli, tmp_path, size_mm):
    plan = write_plan(tmp_path, points={"pattern": "sweep", "duration_s": 100}, volume={"size_mm": size_mm})
    outcome = cli("scan", plan, "--dry-run")
    assert outcome.status == 2 and "volume" in outcome.err
