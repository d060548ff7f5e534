from pathlib import Path

from PySide6.QtTest import QTest

from magmapper.acquire.plans.plan_file import load_plan, parse_plan
from magmapper.acquire.plans.plan_schema import Plan
from magmapper.gui.pages.plan_form import PlanForm
from magmapper.gui.theme import theme
from tests.gui.hands import LEFT, count_of, write_plan

EXAMPLES = sorted((Path(__file__).parents[2] / "scans").glob("*.yaml"))
EVERY_KEY = """
name: "2027"
notes: "The lid: off\\n=1+1"
rig: simulated
volume: {center_mm: [1, 2, 3], radius_mm: 40, length_mm: 90, axis: x}
points: {file: points.csv, length_unit: cm, columns: "x,y,z"}
check_points: [[1, 2, 3], [4, 5, 6.5]]
skip_unreachable: true
field: [{name: a, center_uT: [1, 2, 3], at_mm: [0, 0, 1]}, {currents_A: {x: 1e-5}}, {}]
one_pass: false
dwell_s: 2.5
sample_rate_hz: 20
reference: {every: 0, at_mm: [0, 0, 0]}
tours: 2
steady_limit_s: 0
check_motion: false
"""
OTHERS = [
    "{volume: {size_mm: [9, 8, 7]}, points: {pattern: faces, per_face: 3, random: true, seed: 4}}",
    "{volume: {radius_mm: 9}, target_uT: 1, points: {pattern: optimal, count: 9, region: volume}}",
    "{volume: {size_mm: [9, 8, 7]}, points: {pattern: surface, shape: [3, 4, 5]}}",
    "{volume: {radius_mm: 9}, target_uT: 1, points: {pattern: sweep}}",
    "{volume: {radius_mm: 9}, target_uT: 1, points: {pattern: sweep, duration_s: 99, speed_mm_s: 5}}",
    "{points: [[0, 0, 0]]}",
]


def test_the_form_holds_any_plan(qtbot):
    qtbot.addWidget(form := PlanForm())
    plans = [
        *map(load_plan, EXAMPLES),
        *map(parse_plan, [EVERY_KEY, *("{rig: simulated, " + one[1:] for one in OTHERS)]),
    ]
    assert set(parse_plan(EVERY_KEY).document.data) | {"target_uT"} == set(Plan.model_fields)
    for plan in (one.plan for one in plans):
        form.put(plan.model_dump(mode="json", exclude_unset=True, exclude_none=True))
        again = Plan.model_validate({"rig": plan.rig, **form.get()})
        assert again.model_copy(update={"volume": plan.volume}) == plan
        assert (again.volume and again.volume.volume()) == (plan.volume and plan.volume.volume())


def test_a_plan_is_checked_as_it_is_typed_and_saved_for_the_command_line(operator, cli):
    card, course = operator.window.scan_page.plan, operator.window.scan_page.course
    size = card.form.volume.fields["size_mm"]
    operator.type(size.boxes[0], "1,5")
    operator.wait(lambda: "Size (mm): should be a plain number" in card.verdict.text())
    assert not card.start.isEnabled() and count_of(size, theme().colours.error_tint) > 1000
    operator.type(size.boxes[0], "900")
    operator.wait(lambda: "beyond the stage's travel" in card.verdict.text())
    assert count_of(course, theme().colours.faint) == 0
    operator.pick(card.form.volume.kind, "Cylinder")
    operator.pick(card.form.points.kind, "Optimal")
    operator.type(card.form.points.fields["count"].box, "12")
    operator.wait(lambda: "Points: 12" in card.verdict.text())
    assert "Duration" in card.verdict.text() and count_of(course, theme().colours.faint) > 100
    assert count_of(size, theme().colours.error_tint) == 0
    operator.press("Save…")
    operator.name_file(operator.folder / "mine")
    outcome = cli("scan", operator.folder / "mine.yaml", "--dry-run")
    assert outcome.status == 0 and "Points: 12" in outcome.out


def test_yaml_edits_reach_the_form_and_faults_name_their_line(operator):
    card = operator.window.scan_page.plan
    QTest.mouseClick(card.tabs, LEFT, pos=card.tabs.tabRect(1).center())
    card.text.appendPlainText("tuors: 2")
    operator.wait(lambda: "Did you mean tours?" in card.verdict.text())
    assert "line 11" in card.verdict.text()
    card.text.setPlainText(card.text.toPlainText().replace("tuors", "tours"))
    operator.wait(lambda: card.form.more.fields["tours"].get() == 2)


def test_the_header_always_names_the_rig_that_a_plan_would_run_on(operator):
    card, rig, plan = operator.window.scan_page.plan, operator.bench.rig, write_plan(operator.folder)
    rig.connect_rig()
    operator.drop(plan)
    assert not card.start.isEnabled() and "names another rig" in card.verdict.text()
    operator.press("Use the chosen rig")
    assert card.start.isEnabled() and (card.plan.plan.name, card.plan.plan.rig) == ("small", "simulated")
    rig.disconnect_rig()
    operator.wait(lambda: not rig.is_open)
    operator.drop(plan)
    assert rig.setup.path == card.plan.load_rig().path == operator.folder / "rig.yaml"
