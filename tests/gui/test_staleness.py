"""No result outlives what it was made from."""

import os
import random
import shutil
import subprocess
import sys
import threading
from collections import Counter
from functools import partial

import numpy as np
import pytest
from PySide6.QtCore import QSettings

import magmapper as mm
from magmapper.errors import MagmapperError
from magmapper.gui.background import children
from magmapper.gui.background.channel import Outcome
from magmapper.gui.background.rig_messages import Reading
from magmapper.gui.pages import rig_controls
from magmapper.gui.widgets.veil import WORKING
from tests.gui.fields import true_field
from tests.gui.hands import PLAN, REAL_RIG, write_plan
from tests.gui.spy import true_currents_A

SETTINGS = "[{name: none}, {name: a, currents_A: {x: 0.5}}, {name: b, currents_A: {z: 0.5}}]"
COIL_PLAN = (
    PLAN.replace("{currents_A: {x: 0.4, z: 0.3}}", SETTINGS).replace("160", "40").replace("e: 5", "e: 2")
)


@pytest.fixture(scope="module")
def coil_scan(tmp_path_factory):
    mm.scan(write_plan(folder := tmp_path_factory.mktemp("coils"), plan=COIL_PLAN))
    return folder


@pytest.fixture
def held(monkeypatch):
    """The workers' jobs wait until the test finishes them, in its own process. So nothing races."""

    class Held:
        waiting = []  # noqa: RUF012

        def __init__(self, serve, on_message, on_end):
            self._hear = on_message

        def send(self, job):
            self._job = job
            self.waiting.append(self)

        def close(self):
            if self in self.waiting:
                self.waiting.remove(self)

        @classmethod
        def finish(cls):
            while cls.waiting:
                function, tells = (one := cls.waiting.pop(0))._job
                try:
                    outcome = Outcome(function(one._hear) if tells else function())
                except MagmapperError as error:
                    outcome = Outcome(error=error)
                one._hear(outcome)

    monkeypatch.setattr(children, "Child", Held)
    monkeypatch.setattr("magmapper.gui.background.jobs.check_plan", lambda text, path, tell: [])
    return Held


@pytest.fixture
def page(held, operator, coil_scan):
    """With a shim that has been worked out for the chosen rig."""
    for name in ("rig.yaml", "plan.h5"):
        shutil.copy(coil_scan / name, operator.folder)
    operator.drop(operator.folder / "rig.yaml", operator.folder / "plan.h5")
    operator.pick(operator.window.header.speed, "At once")
    held.finish()
    operator.turn_to("Analyze")
    operator.open_tab((page := operator.window.analyze_page).tabs, "Shim")
    operator.pick(page.shim.form.kind, "Zero")
    operator.press("Work it out")
    held.finish()
    return page


def test_a_shim_is_applied_only_as_its_boxes_stand_and_the_rig_says_what_it_carries(held, operator, page):
    assert abs(page.view.result.currents_A["x"]) > 0.1 and page.shim.apply.isEnabled()
    operator.wait(lambda: page.pictures.before_after.views[1].sheet)
    before, after = (np.nanmean(one.sheet.values) for one in page.pictures.before_after.views)
    assert after < 0.2 * before == pytest.approx(0.2 * page.view.result.before_uT, rel=0.05)
    for name in "xz":
        operator.type(page.shim.limits.boxes[name], "0.05")
    assert not (page.shim.apply.isEnabled() or page.shim.refine.isEnabled() or page.view.isEnabled())
    operator.press("Work it out")
    held.finish()
    for ending in (operator.bench.rig.stop, operator.bench.rig.disconnect_rig):
        operator.on_rig("Apply to the rig")
        assert (
            true_currents_A(operator.truth)[-1] == pytest.approx(0.05, abs=0.003)
            and "0.05 A" in operator.banner
        )
        ending()
        operator.wait(lambda: not operator.bench.rig.state.coils_on and operator.bench.rig.is_free)
        assert not operator.banner
    operator.pick(page.shim.form.kind, "A uniform field")
    assert not page.shim.apply.isEnabled()

    operator.open_tab(page.tabs, "Excitation")
    operator.type(page.forms["excitation"].fields["coil"].box, "x")
    operator.press("Work it out")
    held.finish()
    assert page.view.result.coil == "x" and page.pictures.stack.currentWidget().curves
    operator.open_tab(page.tabs, "Shim")

    # Another rig, with the same names for its coils.
    operator.pick(page.shim.form.kind, "Zero")
    assert page.shim.apply.isEnabled()
    other = operator.folder / "other.yaml"
    other.write_text(
        (operator.folder / "rig.yaml").read_text("utf-8").replace("name: ", "name: other "), "utf-8"
    )
    operator.bench.rig.choose(str(other))
    assert not page.shim.apply.isEnabled()
    operator.press("Work it out")
    held.finish()
    operator.press("Apply to the rig")
    assert operator.window.foot.banner.message.tone == "error" and not operator.bench.rig.is_open


def test_an_edit_while_a_real_rig_asks_voids_the_answer(held, operator):
    points = mm.Box((0, 0, 0), (40, 40, 40)).surface_points(20)[:20]
    rows = [
        np.c_[points, true_field(points) + 200 * np.array([x, 0, z]), [[x, z]] * 20]
        for x, z in np.eye(3)[:, 1:]
    ]
    rows = np.concatenate(rows) + np.random.default_rng(0).normal(0, 0.03, (60, 8)) * [0, 0, 0, 1, 1, 1, 0, 0]
    header, table = "x_mm,y_mm,z_mm,Bx_uT,By_uT,Bz_uT,I_x_A,I_z_A", operator.folder / "coils.csv"
    np.savetxt(table, rows, delimiter=",", header=header, comments="")
    (rig := operator.folder / "rig.yaml").write_text(REAL_RIG.format(port=operator.folder / "no-sensor"))
    operator.drop(rig, table)
    held.finish()
    operator.turn_to("Analyze")
    operator.open_tab((page := operator.window.analyze_page).tabs, "Shim")
    operator.pick(page.shim.form.kind, "Zero")
    operator.press("Work it out")
    held.finish()
    operator.press("Apply to the rig")
    operator.type(page.shim.limits.boxes["x"], "0.01")
    operator.press("Go ahead", operator.dialog())
    assert not operator.bench.rig.is_open and operator.window.foot.banner.message.tone == "error"


@pytest.mark.parametrize("seed", range(int(os.environ.get("WALKS", "1"))))
def test_a_random_walk_finds_no_stale_result_that_is_live(held, operator, page, seed):
    """The walker keeps its own account of the inputs, and asks the window nothing about them."""
    rng, rig, scan = random.Random(seed), operator.bench.rig, operator.folder / "plan.h5"
    own_rig, seen = operator.folder / "rig.yaml", Counter()
    inputs = {"goal": "Zero", "limit": "", "rig": str(own_rig), "data": 0}
    known = {"made": dict(inputs), "asked": None, "applied": False}

    def edit():
        inputs["limit"] = rng.choice(["", "0.05", "0.1"])
        for name in "xz":
            operator.type(page.shim.limits.boxes[name], inputs["limit"])

    def change_goal():
        inputs["goal"] = rng.choice(["Zero", "A uniform field"])
        operator.pick(page.shim.form.kind, inputs["goal"])

    def work():
        known["asked"] = dict(inputs)
        operator.press("Work it out")

    def finish():
        held.finish()
        known["made"], known["asked"] = known["asked"] or known["made"], None

    def cancel():
        if known["asked"]:
            operator.bench.work.cancel(page._worker.job)
            known["asked"] = None

    def leave_and_return():
        operator.open_tab(page.tabs, "Beam")
        assert not page.shim.apply.isEnabled() and page.view.result is None
        operator.open_tab(page.tabs, "Shim")
        known["asked"] = None

    def switch_off():
        rng.choice([rig.stop, rig.disconnect_rig])()
        operator.wait(lambda: rig.is_free and not rig.state.coils_on)
        known["applied"] = False

    def change_rig():
        rig.disconnect_rig()
        operator.wait(lambda: not rig.is_open)
        inputs["rig"], known["applied"] = rng.choice([str(own_rig)] * 3 + ["simulated-flawed"]), False
        rig.choose(inputs["rig"])

    def change_data():
        """Behind the window's back, so that only a press of Apply can find it out."""
        inputs["data"] += 1
        os.utime(scan, ns=(0, inputs["data"]))
        apply()
        operator.bench.changed.emit()

    def apply():
        ramps = rig.jobs_begun
        page.shim.apply.click()
        operator.wait(lambda: rig.is_free)
        is_sound = known["made"] == inputs and not known["asked"] and inputs["rig"] == str(own_rig)
        assert rig.jobs_begun - ramps == is_sound
        seen["applied" if is_sound else "refused"] += 1
        if is_sound:
            known["applied"], largest_A = True, true_currents_A(operator.truth)[-1]
            assert largest_A == pytest.approx(max(map(abs, page.view.result.currents_A.values())), abs=0.003)
            assert largest_A <= float(inputs["limit"] or 3) + 0.003

    steps = [edit, change_goal, cancel, leave_and_return, switch_off, change_rig, change_data]
    for step in [apply, *rng.choices([*steps, work, finish, apply], [2] * len(steps) + [5, 8, 7], k=80)]:
        step()
        is_fresh = known["made"] == inputs and not known["asked"]
        uses = (page.view, page.pictures.stack, page.shim.apply, page.shim.refine, page.shim.show_map)
        assert {one.isEnabled() for one in uses} == {is_fresh}, step.__name__
        assert known["applied"] or "now carry" not in operator.banner, step.__name__
    assert seen["applied"] and seen["refused"]


def test_old_pictures_are_veiled_until_the_new_ones_are_drawn(operator, map_page, stored_map):
    operator.wait_for_pictures()
    gate, slices, compare = threading.Event(), map_page.slices, operator.window.compare_page
    operator.bench.sampler.request(gate, gate.wait, bool)
    try:
        operator.pick(map_page.look.quantity, "Uncertainty")
        assert (
            slices.veil.isVisible() and map_page.profile.veil.isVisible() and slices.bar.title == "|B| (µT)"
        )
        assert not map_page.profile.copy.isEnabled()
        operator.open(stored_map)
        operator.turn_to("Compare")
        assert compare.slices.veil.isVisible()
        operator.wait(lambda: compare.comparison)
        assert compare.slices.veil.words == WORKING
    finally:
        gate.set()
    operator.wait_for_pictures()
    assert compare.slices.views[2].sheet and not compare.slices.veil.isVisible()
    operator.turn_to("Map")
    operator.wait_for_pictures()
    assert "error" in slices.bar.title and not (slices.veil.isVisible() or map_page.profile.veil.isVisible())


def test_fits_are_kept_through_close_quit_and_cancel_and_marked_when_their_file_changes(
    held, new_operator, table
):
    with new_operator() as operator:
        analysis, page = operator.bench.analysis, operator.window.fits_page
        operator.drop(own := operator.folder / shutil.copy(table, operator.folder))
        held.finish()
        made = analysis.last_fit.field_map
        operator.turn_to("Fits")
        operator.press("Fit")
        operator.click(page.fit.cancel)
        assert analysis.last_fit.field_map is made and page.summary.tables and page.summary.isEnabled()
        operator.press("Fit")
        held.finish()
        assert len(page.kept.fits) == 1, "the same fit is kept once"
        own.write_text("".join(own.read_text().splitlines(keepends=True)[:-4]))
        operator.press("Fit")
        held.finish()
        assert len(analysis.last_fit.field_map.readings) == 60
        analysis.select(analysis.entries[0])
        operator.turn_to("Map")
        assert operator.window.map_page.chooser.stale.isVisible()
        operator.click(operator.window.map_page.close_map)
        assert not operator.window.map_page.chooser.stale.isVisible()
        assert operator.window.close() and not operator.dialogs()
    with new_operator() as operator:
        card = operator.window.fits_page.kept
        operator.turn_to("Fits")
        assert [one.title for one in card.fits] == ["table, bayes"] * 2
        card.list.setCurrentItem(card.list.topLevelItem(1))
        operator.press("Show")
        held.finish()
        assert operator.bench.analysis.current.field_map.field([[1, 2, 3]]) == pytest.approx(
            made.field([[1, 2, 3]])
        )
        operator.turn_to("Fits")
        (own := card.fits[0].path.with_name("mine.h5")).write_text("not a kept fit")
        card.list.selectAll()
        for answer, left in (("Cancel", 2), ("Delete", 0)):
            operator.press("Delete…")
            assert operator.dialog().words.text().startswith("2 fits")
            operator.press(answer, operator.dialog())
            assert len(card.fits) == left and card.total.text().startswith(f"{left} fits")
        assert list(own.parent.iterdir()) == [own] and not operator.bench.analysis.entries


def test_a_fit_that_cannot_be_kept_is_not_lost_without_a_question(held, operator, table):
    (operator.folder / "fits").write_text("in the way")
    operator.drop(table)
    held.finish()
    for leave in (operator.window.close, operator.window.map_page.close_map.click):
        leave()
        operator.press("Cancel", operator.dialog())
    assert operator.window.isVisible() and operator.bench.analysis.current


def test_coils_that_a_killed_program_left_on_are_shown_until_they_have_been_read(new_operator, tmp_path):
    rig = write_plan(tmp_path).with_name("rig.yaml")
    QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat).setValue("rig", str(rig))
    kill = f"""
import os
from magmapper.acquire.rig import open_rig
with open_rig({str(rig)!r}) as rig:
    rig.set_currents({{"x": 0.5}})
    os._exit(1)"""
    subprocess.run([sys.executable, "-c", kill], check=False)
    with new_operator() as operator:
        foot, header = operator.window.foot, operator.window.header
        assert foot.banner.message.is_alarm and header.coils.text() == "COILS MAY BE ON"
        operator.bench.messages.post("good", "Something else happened.")
        operator.press("Connect and switch off")
        operator.wait(lambda: operator.window.header.coils.text() == "Coils off")
        assert not operator.bench.rig.left_on and not operator.banner


def test_nothing_of_one_magnet_or_rig_carries_over_to_the_next(operator, map_page, stored_map):
    profile, card = map_page.profile, operator.window.rig_page.calibration
    map_page.slices.line_drawn.emit(np.array([0.0, 0, 0]), np.array([9.0, 9, 0]))
    operator.enter(map_page.look.high.box, "150")
    operator.open(stored_map)
    assert profile.way.value == "" and map_page.look.limits.value == "locked"
    shutil.copy(stored_map.with_name("table.csv"), other := operator.folder / "other.csv")
    operator.open(other)
    operator.wait_for_pictures()
    assert profile.way.value == "x" and not map_page.slices.views[2].line.isVisible()
    assert map_page.look.limits.value == "slices"

    operator.turn_to("Rig")
    operator.pick(operator.window.header.speed, "At once")
    operator.click(card.buttons["coils"])
    operator.wait(lambda: "µT/A" in card.result.text())
    operator.on_rig("Disconnect")
    assert card.result.text() and operator.bench.rig.setup.config.coils
    coilless = REAL_RIG.format(port=operator.folder / "no-sensor").partition("supplies")[0]
    (rig := operator.folder / "bare.yaml").write_text(coilless)
    operator.drop(rig)
    assert not card.result.text() and not operator.banner and "coil" not in card.purposes["sensor"].text()


def test_the_strip_chart_draws_no_line_across_a_gap(operator, monkeypatch):
    card, rig, now_s = operator.window.rig_page.reading, operator.bench.rig, [0.0]
    operator.turn_to("Rig")
    with monkeypatch.context() as patch:
        patch.setattr(rig_controls, "time", type("Clock", (), {"monotonic": partial(now_s.__getitem__, 0)}))
        patch.setattr(type(rig), "is_open", True)
        for now_s[0], value in ((0.0, 1.0), (0.5, 1.0), (9.0, 400.0), (9.5, 400.0)):
            rig.read.emit(Reading(np.full(3, value), None))
        card._draw()
    assert card.chart.curves["Bx"].yData == pytest.approx([1, 1, np.nan, 400, 400], nan_ok=True)
