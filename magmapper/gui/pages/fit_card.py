"""Choosing a fit, and launching it."""

from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from PySide6.QtCore import Signal

from magmapper.errors import InputError
from magmapper.gui.background.jobs import Dataset
from magmapper.gui.background.recipes import Recipe
from magmapper.gui.pages.analysis_forms import REGION_HINT
from magmapper.gui.state.analysis import Analysis
from magmapper.gui.titles import title_of
from magmapper.gui.widgets.basics import STRETCH, Button, Card, Form, Paragraph, column, row, scrolling
from magmapper.gui.widgets.fields import Currents, Field, Number, OneOf, Switch, Text, whole_number
from magmapper.gui.widgets.group import Group
from magmapper.gui.widgets.keyboard import move_focus, tab_stops
from magmapper.gui.widgets.symmetry_field import SymmetryField
from magmapper.physics.arrays import AXES
from magmapper.physics.measurement.probe import Tolerances

METHODS = {
    "bayes": ("Bayes", "The default. It fits the probe's flaws with the field, and gives error bars."),
    "pinn": ("PINN", "A neural network that is held to Maxwell's equations. No error bars."),
    "multipole": ("Multipole", "Least squares on harmonics, up to one order. No error bars."),
    "nn": ("Plain network (nn)", "The same network without the physics, for comparison. No error bars."),
}


class FitCard(Card):
    edited = Signal()

    def __init__(self, analysis: Analysis) -> None:
        super().__init__("Fit")
        self._analysis = analysis
        self.method = OneOf({key: title for key, (title, _) in METHODS.items()})
        self.about = Paragraph(role="muted")
        self.field_of, self.currents = OneOf({}), Currents()
        self.region = Text(hint=REGION_HINT)
        self.order, self.seed = Number(hint="cross-validated"), Number(0)
        self.recipe = OneOf({"fast": "Fast", "paper": "The paper's (minutes)"})
        self.self_calibration = Switch("Fit the probe's flaws and the drift", True)
        self.holdout = Switch("Hold out the interior, to test the map")
        self.symmetry, self._shown = SymmetryField(), analysis.recipe
        ways = {f"{sign}{axis}": f"Along {sign or '+'}{axis}" for axis in AXES for sign in ("", "-")}
        self.direction = OneOf({None: "Infer it"} | ways)
        self.tolerances = Group(
            {one.name: (title_of(one.name), Number(hint="unstated")) for one in fields(Tolerances)},
            label_px=150,
        )
        self.show_tolerances = Button("How flawed the probe may be…", self._unfold, "quiet")
        self.tolerances.hide()
        self.run, self.cancel = Button("Fit", self._fit, "primary", "F7"), Button("Cancel", analysis.cancel)
        self.run.setMinimumHeight(36)
        self.cancel.setMinimumHeight(36)
        self._form = Form(92)
        self._form.add("Method", self.method)
        self._form.addRow(self.about)
        rows = {"Field of": self.field_of, "Currents (A)": self.currents, "Null over": self.region}
        for title, field in (rows | {"Order": self.order, "Recipe": self.recipe, "Seed": self.seed}).items():
            self._form.add(title, field)
        self._form.add("Symmetry", self.symmetry)
        self._form.add("Direction of B", self.direction)
        flaws = column(row(self.show_tolerances, STRETCH), self.tolerances)
        options = scrolling(column(self._form, self.self_calibration, self.holdout, flaws, STRETCH))
        self.add(options, row(self.run, self.cancel, grow=self.run), grow=options)
        for choice in (self.method, self.field_of):
            choice.edited.connect(self._refresh)
        for field in self.findChildren(Field):
            field.edited.connect(self.edited)
        analysis.changed.connect(self._refresh)
        analysis.fit_option_wanted.connect(self._point_to)
        self._refresh()

    def _unfold(self) -> None:
        self.tolerances.setVisible(self.tolerances.isHidden())

    def _point_to(self, keyword: str) -> None:
        if keyword == "tolerances":
            self.tolerances.show()
        wanted = {"tolerances": self.tolerances, "direction": self.direction, "symmetry": self.symmetry}
        if stops := list(tab_stops(wanted.get(keyword))):
            move_focus(stops, None, forwards=True)

    def _follow(self, recipe: Recipe) -> None:
        """What was stated of other data must not be taken for this data's."""
        options, before, self._shown = recipe.fitting, self._shown, recipe
        if before and replace(before, reading=recipe.reading) == recipe:
            return
        self.symmetry.put(options.get("symmetry"))
        self.direction.put(options.get("direction"))
        self.tolerances.put(options.get("tolerances") or {})
        self.method.put(options.get("method"))
        self.holdout.put(options.get("holdout"))
        self.self_calibration.put(options.get("self_calibration", True))
        self.field_of.box.offer(self._fields_on_offer(self._analysis.data))
        kind, given = recipe.combination or ("setting", options.get("setting"))
        self.field_of.put((kind, given if isinstance(given, str) and kind != "nulling" else None))
        if kind == "currents":
            self.currents.put(given)

    def wanted(self) -> Recipe | None:
        """What "Fit" would make, or None while a box holds a fault."""
        with suppress(InputError):
            return self._analysis.recipe and self._recipe()
        return None

    def _fit(self) -> None:
        self._analysis.fit(self._recipe())

    def _recipe(self) -> Recipe:
        assert self._analysis.recipe is not None
        method, (kind, name) = self.method.get(), self.field_of.get() or ("setting", None)
        options: dict[str, Any] = {"method": method, "self_calibration": bool(self.self_calibration.get())}
        stated = {
            "symmetry": self.symmetry.get(),
            "direction": self.direction.get(),
            "tolerances": self.tolerances.keywords(),
        }
        options |= {keyword: value for keyword, value in stated.items() if value}
        if self.holdout.get():
            options["holdout"] = "interior"
        if method == "multipole" and self.order.get() is not None:
            options["order"] = whole_number(self.order.get(), "Order")
        if method in ("pinn", "nn"):
            options |= {"recipe": self.recipe.get(), "seed": whole_number(self.seed.get(), "Seed")}
        if accepted := self._analysis.recipe.fitting.get("accept"):
            options["accept"] = accepted
        combination: tuple[str, Any] | None = None
        if kind == "setting":
            options["setting"] = name
        elif kind == "currents":
            combination = kind, self.currents.amperes()
        else:
            combination = kind, self.region.get() if kind == "nulling" else name
        return replace(self._analysis.recipe, fitting=options, combination=combination)

    def _fields_on_offer(self, data: Dataset | None) -> dict[Any, str]:
        if data is None or len(data.settings) < 2:
            return {}
        offered: dict[Any, str] = {("setting", name): f"Setting {name}" for name in data.settings}
        if self.method.get() == "bayes":
            coils = list(
                dict.fromkeys(
                    n for one in data.readings.context.settings for n, i in one.currents_A.items() if i
                )
            )
            self.currents.name_coils(coils)
            offered[("ambient", None)] = "Ambient, with the coils off"
            offered |= {("per ampere", coil): f"Coil {coil}, per ampere" for coil in coils}
            offered |= {("currents", None): "Any currents", ("nulling", None): "The currents that null it"}
        return offered

    def _refresh(self) -> None:
        analysis = self._analysis
        if analysis.recipe and analysis.recipe is not self._shown:
            self._follow(analysis.recipe)
        method = self.method.get()
        self.about.setText(METHODS[method][1])
        self.field_of.box.offer(offered := self._fields_on_offer(analysis.data))
        kind = (self.field_of.get() or ("",))[0]
        shown = {
            self.field_of: bool(offered),
            self.currents: kind == "currents",
            self.region: kind == "nulling",
            self.direction: analysis.data is not None and analysis.data.readings.magnitude_uT is not None,
            self.order: method == "multipole",
            self.recipe: method in ("pinn", "nn"),
            self.seed: method in ("pinn", "nn"),
        }
        for field, is_shown in shown.items():
            self._form.setRowVisible(field, is_shown)
        self.run.setEnabled(analysis.data is not None and not analysis.fitting)
        self.cancel.setEnabled(bool(analysis.fitting or analysis.opening))
