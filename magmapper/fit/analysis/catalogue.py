"""The analyses of one map, by the names that the fronts give them."""

from collections.abc import Callable

from magmapper.fit.analysis.beam import beam_multipoles
from magmapper.fit.analysis.beam_track import track
from magmapper.fit.analysis.dipoles import find_dipoles
from magmapper.fit.analysis.harmonic_terms import harmonics
from magmapper.fit.analysis.homogeneity import homogeneity
from magmapper.fit.analysis.results import Result
from magmapper.fit.analysis.slot_shim import shim_slots
from magmapper.fit.analysis.undulator import undulator
from magmapper.fit.analysis.zero import field_zero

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
