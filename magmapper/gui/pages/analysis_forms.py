"""The options of each analysis. An empty box leaves the choice to the library."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtWidgets import QBoxLayout

from magmapper.analysis.catalogue import ANALYSES
from magmapper.gui.state.bench import Bench
from magmapper.gui.widgets.basics import Button
from magmapper.gui.widgets.dialogs import ask_to_open
from magmapper.gui.widgets.fields import Number, OneOf, Pair, Text, Triple, WholeNumber
from magmapper.gui.widgets.group import Group
from magmapper.physics.arrays import AXES

ABOUT = {
    "homogeneity": "How even the field is over a region, and against the size of a sphere.",
    "harmonics": "The field as a sum of spherical harmonics.",
    "beam": "Multipoles, field integrals and effective length along a straight beam.",
    "track": "A particle's path, its bend, and the multipoles along it. Give the momentum or the bend.",
    "excitation": "The field and multipoles against the current, from readings at several currents.",
    "undulator": "Period, K, trajectory and phase errors along one line.",
    "dipoles": "The few compact sources that explain a map, such as a magnetic screw.",
    "slots": "Which shim magnets to put in which slots. Rings are typed as "
    "radius=138, count=48, z=-150:150:13, moment=0.22, along=radial.",
    "zero": "Where the field is least, and its gradient there.",
    "shim": "The coil currents that bring the field closest to a goal.",
}
REGION_HINT = "all; or r=30; or x=-20:20,…"
COMPONENTS = {"strength": "|B|"} | {axis: f"B{axis}" for axis in AXES}
CONVENTIONS = {"schmidt": "Schmidt", "nedm": "Neutron EDM (G_lm)", "mri": "MRI shim terms"}


class Saving(NamedTuple):
    """A file that a result can write."""

    what: str
    method: str
    kinds: dict[str, str]


SAVINGS = {
    "undulator": Saving("kick map", "save_kick_map", {".txt": "As Radia writes it", ".sdds": "For elegant"}),
    "slots": Saving("placement", "save", {".csv": "Table"}),
}


class OtherMap(OneOf):
    def __init__(self, bench: Bench) -> None:
        super().__init__({})
        self._analysis = bench.analysis
        self._analysis.maps_changed.connect(self._offer)
        self._offer()

    def _offer(self) -> None:
        before, entries = self.get(), self._analysis.entries
        self.box.offer({None: "None"} | {one.field_map: one.title for one in entries if not one.is_live})
        if self.get() is not before:
            self.edited.emit()


class TextOrFile(Text):
    """It gives a `Path` if it names a file."""

    def __init__(self, bench: Bench, hint: str) -> None:
        super().__init__(hint=hint)
        self._preferences, layout = bench.preferences, self.layout()
        assert isinstance(layout, QBoxLayout)
        layout.setStretch(0, 1)
        layout.addWidget(Button("File…", self._ask, "quiet"))

    def get(self) -> Any:
        return Path(text) if (text := super().get()) and os.path.isfile(text) else text  # noqa: PTH113

    def _ask(self) -> None:
        def take(path: Path) -> None:
            self.put(path)
            self.edited.emit()

        ask_to_open(self, "Open a table", self._preferences.browsing_folder, "Tables (*.csv *.txt)", take)


def analysis_forms(bench: Bench) -> dict[str, Group]:
    """By the names in `ANALYSES`, with boxes by the functions' keywords."""
    z_first, automatic = {axis: axis for axis in AXES[::-1]}, {None: "As was measured"}
    forms = {
        "homogeneity": Group(
            {
                "region": ("Region (mm)", Text(hint=REGION_HINT)),
                "component": ("Of", OneOf(automatic | COMPONENTS)),
                "tolerance_ppm": ("Tolerance (ppm)", Number(hint="finds the largest sphere")),
            }
        ),
        "harmonics": Group(
            {
                "convention": ("Convention", OneOf(CONVENTIONS)),
                "order": ("Highest degree", WholeNumber(hint="automatic")),
                "radius_mm": ("Radius (mm)", Number(hint="the largest that fits")),
                "center_mm": ("Centre (mm)", Triple(hints=["centre"] * 3)),
                "axis": ("Polar axis", OneOf(z_first)),
                "component": ("MRI terms of", OneOf(automatic | COMPONENTS)),
            }
        ),
        "beam": Group(
            {
                "axis": ("Along", OneOf(z_first)),
                "radius_mm": ("Radius (mm)", Number(hint="two thirds of the aperture")),
                "center_mm": ("Through (mm)", Pair(["on the axis"] * 2)),
                "range_mm": ("From, to (mm)", Pair(["the start", "the end"])),
                "order": ("Highest n", WholeNumber(hint="automatic")),
                "main": ("Main n", WholeNumber(hint="the largest term")),
            }
        ),
        "track": Group(
            {
                "momentum_MeV": ("Momentum (MeV/c)", Number()),
                "bend_deg": ("Or bend (°)", Number(hint="finds the momentum")),
                "charge": ("Charge (e)", Number(hint="1")),
                "start_mm": ("Start (mm)", Triple()),
                "heading": ("Heading", Triple()),
                "radius_mm": ("Radius (mm)", Number(hint="two thirds of the aperture")),
                "order": ("Highest n", WholeNumber(hint="automatic")),
                "main": ("Main n", WholeNumber(hint="the largest term")),
            },
            label_px=130,
        ),
        "excitation": Group(
            {
                "coil": ("Coil", Text(hint="if there are several")),
                "bend_deg": ("Bend (°)", Number(hint="a straight beam")),
                "momentum_MeV": ("Momentum (MeV/c)", Number(hint="finds the current")),
                "branch": ("Branch", OneOf({None: "The first", "rising": "Rising", "falling": "Falling"})),
                "charge": ("Charge (e)", Number(hint="1")),
                "radius_mm": ("Radius (mm)", Number(hint="two thirds of the aperture")),
                "order": ("Highest n", WholeNumber(hint="6")),
            },
            label_px=130,
        ),
        "undulator": Group(
            {
                "axis": ("Along", OneOf({None: "The longest side"} | z_first)),
                "center_mm": ("Through (mm)", Pair(["on the axis"] * 2)),
                "energy_GeV": ("Energy (GeV)", Number(hint="3")),
                "skip_poles": ("End poles", WholeNumber(hint="the weak ones, and two")),
            }
        ),
        "dipoles": Group(
            {"minus": ("Subtract", OtherMap(bench)), "most": ("At most", WholeNumber(hint="3"))}
        ),
        "slots": Group(
            {
                "slots": ("Slots", TextOrFile(bench, "a table, or rings")),
                "states": ("States", Text(hint="-1,0,1")),
                "turn": ("Turn about", OneOf({None: "Pieces are not turned"} | z_first)),
                "steps": ("In steps", WholeNumber(hint="to a whole turn")),
                "region": ("Region (mm)", Text(hint=REGION_HINT)),
                "component": ("Of", OneOf(automatic | COMPONENTS)),
                "most_pieces": ("Most pieces", WholeNumber(hint="any number")),
                "piece": ("Their shape", Text(hint="cube=6, or cylinder=6x3")),
                "scatter_percent": ("Scatter (%)", Number(hint="1")),
                "scatter_deg": ("Scatter (°)", Number(hint="1")),
                "placed": ("Now in place", TextOrFile(bench, "the last placement")),
                "before": ("Map without it", OtherMap(bench)),
            }
        ),
        "zero": Group({"near_mm": ("Near (mm)", Triple(hints=["any"] * 3))}),
    }
    return {kind: forms[kind] for kind in (*ANALYSES, "excitation")}
