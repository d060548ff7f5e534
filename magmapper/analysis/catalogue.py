"""The analyses of one map, by the names that the fronts give them."""

from collections.abc import Callable

from magmapper.analysis.beam import beam_multipoles
from magmapper.analysis.beam_track import track
from magmapper.analysis.dipoles import find_dipoles
from magmapper.analysis.harmonic_terms import harmonics
from magmapper.analysis.homogeneity import homogeneity
from magmapper.analysis.results import Result
from magmapper.analysis.slot_shim import shim_slots
from magmapper.analysis.undulator import undulator
from magmapper.analysis.zero import field_zero

ANALYSES: dict[str, Callable[..., Result]] = {
    "homogeneity": homogeneity,
    "harmonics": harmonics,
    "beam": beam_multipoles,
    "track": track,
    "undulator": undulator,
    "zero": field_zero,
    "dipoles": find_dipoles,
    "slots": shim_slots,
}
"""Each takes a map, and keywords that all have defaults."""
