"""Asking for shim currents, and putting them to use."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from magmapper.acquire.rigs.rig_file import RigSetup
from magmapper.acquire.rigs.rig_schema import RigConfig
from magmapper.analysis.shimming import Shim
from magmapper.errors import InputError
from magmapper.files.sources import files_of
from magmapper.files.yaml_file import Document
from magmapper.gui.background import jobs
from magmapper.gui.background.recipes import Recipe
from magmapper.gui.pages.analysis_forms import COMPONENTS, REGION_HINT
from magmapper.gui.pages.rig_controls import ramp_to
from magmapper.gui.state.analysis import Entry
from magmapper.gui.state.bench import Bench
from magmapper.gui.state.origin import Made, Origin, stamps
from magmapper.gui.titles import currents_text
from magmapper.gui.widgets.basics import Button, column, holder
from magmapper.gui.widgets.fields import Currents, Number, OneOf, Text, Triple
from magmapper.gui.widgets.group import Group, Kinds
from magmapper.physics.readings import Context, Setting

_ALWAYS = ("region", "component", "hold", "limits_A")
GOALS: Kinds = {
    "A uniform field": ({"goal": "uniform"}, ("field_uT", *_ALWAYS)),
    "Zero": ({"goal": "zero"}, _ALWAYS),
    "A gradient": ({"goal": "gradient"}, ("field_uT", "gradient_uT_per_mm", *_ALWAYS)),
}
NEEDS_SETTINGS = (
    "A shim needs the scan or table itself, with each coil changed in turn. "
    "On the Scan page, press “Each coil alone”, and then “Start scan”."
)


def _steady_currents(settings: Sequence[Setting]) -> dict[str, float]:
    """A coil that was on in every setting is the magnet itself. Left free, a shim would switch it off."""
    first = settings[0].currents_A if settings else {}
    return {name: own for name, own in first.items() if all(one.currents_A.get(name) for one in settings)}


def _wiring(config: RigConfig) -> object:
    coils = {name: (one.supply, one.channel, one.leads_swapped) for name, one in config.coils.items()}
    return config.name, coils


def _why_not_for(setup: RigSetup, context: Context) -> str:
    """Why currents that were found from these readings must not be given to this rig, if so."""
    if context.simulated != setup.simulated:
        return "The readings and the rig must both be simulated, or both be real."
    for text in filter(None, (one.get("rig") for one in files_of(context.source))):
        own = Document.parse(text, "the scan's rig file").validate(RigConfig)
        if _wiring(own) != _wiring(setup.config):
            return f"The scan was taken on “{own.name}”. The chosen rig has another name or other coils."
    coils = {name for setting in context.settings for name in setting.currents_A}
    lacking = sorted(coils - set(setup.config.coils))
    return f"The chosen rig has no coil {', '.join(lacking)}." if lacking else ""


class ShimPanel(QObject):
    refined = Signal()

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._bench = bench
        self._entry: Entry | None = None
        self._made: Made[Shim] | None = None
        self._steady: dict[str, float] = {}
        self.hold, self.limits = Currents(hint="free"), Currents(hint="the rig's")
        boxes = {
            "field_uT": ("Field (µT)", Triple(hints=["any"] * 3)),
            "gradient_uT_per_mm": ("∂Bz/∂z (µT/mm)", Number(hint="round about z")),
            "region": ("Region (mm)", Text(hint=REGION_HINT)),
            "component": ("Of", OneOf({None: "All that was measured"} | COMPONENTS)),
            "hold": ("Hold at (A)", self.hold),
            "limits_A": ("At most (A)", self.limits),
        }
        self.form = Group(boxes, "Goal", GOALS)
        self.show_map = Button(
            "Show its map", self._show_map, tip="The field that is predicted at these currents"
        )
        self.refine = Button(
            "Measure and refine", self._refine, tip="Scan at these currents, and correct them"
        )
        self.apply = Button("Apply to the rig", self._apply, "primary", "Hold these currents until Coils off")
        self.buttons = holder(column(self.apply, self.refine, self.show_map, gap=4))

    def offer(self, entry: Entry | None) -> None:
        self._entry = entry
        data = self._bench.analysis.data
        is_open = entry and entry.recipe and data and data.recipe.reads_as(entry.recipe)
        readings = data.readings if data and is_open else entry and entry.field_map.readings
        settings = readings.context.settings if readings else ()
        coils = list(dict.fromkeys(name for one in settings for name in one.currents_A))
        if (steady := _steady_currents(settings)) != self._steady or coils != list(self.hold.boxes):
            self._steady = steady
            for currents, given in ((self.hold, steady), (self.limits, {})):
                currents.name_coils(coils)
                currents.put(given)

    def inputs(self, entry: Entry) -> dict[str, Callable[[], object]]:
        """What a shim depends on, besides its options and its map."""
        paths = entry.recipe.paths if entry.recipe else ()
        return {"readings": partial(stamps, paths), "rig": self._bench.rig.description}

    def job(self, entry: Entry) -> Callable[[], Shim]:
        """Within the limits that the chosen rig has now, if it is the one that these coils belong to."""
        if entry.recipe is None or not self.hold.boxes:
            raise InputError(NEEDS_SETTINGS)
        keywords, rig = self.form.keywords(), self._bench.rig
        with suppress(InputError):
            self._require_own_rig(entry)
            keywords["rig"] = rig.source
        return partial(jobs.shimmed, entry.recipe, keywords)

    def take(self, made: Made[Shim] | None) -> None:
        self._made, holds = made, made is not None and not made.origin.change
        is_scan = bool(self._entry and self._entry.field_map.readings.context.source.get("kind") == "scan")
        self.show_map.setEnabled(holds)
        self.apply.setEnabled(holds and self._bench.rig.is_free)
        self.refine.setEnabled(holds and self._bench.rig.is_free and is_scan)

    def _require_own_rig(self, entry: Entry) -> None:
        if reason := _why_not_for(self._bench.rig.setup, entry.field_map.readings.context):
            raise InputError(reason)

    def _in_hand(self) -> tuple[Entry, Recipe, Made[Shim]]:
        assert self._made is not None and self._entry is not None and self._entry.recipe is not None
        self._made.origin.require_unchanged()
        return self._entry, self._entry.recipe, self._made

    def _show_map(self) -> None:
        _, recipe, made = self._in_hand()
        self._bench.analysis.mend(replace(recipe, combination=("currents", made.value.currents_A)), {})
        self._bench.analysis.page_wanted.emit("Map")

    def _apply(self) -> None:
        (entry, _, made), rig = self._in_hand(), self._bench.rig
        self._require_own_rig(entry)
        currents_A = dict.fromkeys(rig.setup.config.coils, 0.0) | made.value.currents_A
        rig.run(replace(ramp_to(currents_A), done=self._applied, origin=made.origin))

    def _applied(self, _: None) -> None:
        rig = self._bench.rig
        if rig.state.coils_on:
            text = f"The coils now carry {currents_text(rig.state.setpoints_A)}."
            origin = Origin(currents=lambda: rig.state.setpoints_A)
            self._bench.messages.post("good", text, [("Coils off", rig.stop)], origin=origin)

    def _refine(self) -> None:
        entry, recipe, made = self._in_hand()
        self._require_own_rig(entry)
        self._bench.analysis.follows_scan = False
        self._bench.scan.refine(made, recipe.path, partial(self._take_refined, entry, made))

    def _take_refined(self, entry: Entry, predicted: Made[Shim], shim: Shim) -> None:
        text = f"The shim has been measured and refined: {currents_text(shim.currents_A)}."
        self._bench.messages.post("good", text, origin=predicted.origin)
        if entry.results.get("shim") is predicted:  # or else a newer one has been worked out meanwhile
            entry.results["shim"] = replace(predicted, value=shim)
        self.refined.emit()
