"""The options of each analysis. An empty box leaves the choice to the library."""

from magmapper.gui.state.bench import Bench
from magmapper.gui.widgets.fields import Number, OneOf, Pair, Text, Triple, WholeNumber
from magmapper.gui.widgets.group import Group
from magmapper.physics.arrays import AXES

ABOUT = {
    "homogeneity": "How even the field is over a region, and against the size of a sphere.",
    "harmonics": "The field as a sum of spherical harmonics.",
    "beam": "Multipoles, field integrals and effective length along a straight beam.",
    "zero": "Where the field is least, and its gradient there.",
    "shim": "The coil currents that bring the field closest to a goal.",
}
REGION_HINT = "all; or r=30; or x=-20:20,…"
COMPONENTS = {"strength": "|B|"} | {axis: f"B{axis}" for axis in AXES}
CONVENTIONS = {"schmidt": "Schmidt", "nedm": "Neutron EDM (G_lm)", "mri": "MRI shim terms"}


def analysis_forms(bench: Bench) -> dict[str, Group]:
    """By the names in `ANALYSES`, with boxes by the functions' keywords."""
    z_first, automatic = {axis: axis for axis in AXES[::-1]}, {None: "As was measured"}
    return {
        "homogeneity": Group(
            {
                "region": ("Region (mm)", Text(hint=REGION_HINT)),
                "component": ("Of", OneOf(automatic | COMPONENTS)),
                "tolerance_ppm": ("Tolerance (ppm)", Number(hint="finds the largest sphere within it")),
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
        "zero": Group({"near_mm": ("Near (mm)", Triple(hints=["anywhere"] * 3))}),
    }
