"""An electromagnet's strength and multipoles against its current, and the current for a bend."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from magmapper.analysis.beam import beam_multipoles
from magmapper.analysis.beam_path import is_curved, longest_axis, scan_middle
from magmapper.analysis.beam_terms import IntegratedTerms, Series, T, tesla_curve
from magmapper.analysis.beam_track import Track, path_of, track
from magmapper.analysis.results import Curve, Result, Table, cells, rows_of, si_unit
from magmapper.errors import InputError
from magmapper.fit.coil_maps import CoilMaps
from magmapper.maps.posterior import sampled, summed_up
from magmapper.physics.arrays import AXES, Array
from magmapper.progress import each, stage

_TERMS_SHOWN = 3
_MOST_ROUNDS, _SETTLED = 10, 1e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class Excitation(Result):
    """What `excitation` gives. Arrays have a row for each measured current, and terms start at n = 1."""

    coil: str
    is_linear: bool
    currents_A: Array
    branches: tuple[str | None, ...]
    """Of each row: rising, falling, or None where the order of the readings shows none."""
    field_T: Array
    """|B| in the middle of the scan."""
    std_field_T: Array
    radius_mm: float
    main: int
    main_is_skew: bool
    main_Tm: Array
    std_main_Tm: Array
    normal_units: Array
    std_normal_units: Array
    skew_units: Array
    std_skew_units: Array
    effective_length_mm: Array
    std_effective_length_mm: Array
    momenta_MeV: Array | None
    """That has the stated bend, at each current."""
    std_momenta_MeV: Array | None
    current_A: float | None
    """That gives the stated momentum the stated bend."""
    std_current_A: float | None
    at_current: Track | None

    def headline(self, unit: str | None = None) -> Table:
        """The current for the bend if that was asked for, or else the excitation curve."""
        if self.at_current is None:
            return self.tables(unit)[0]
        path = self.at_current.headline(unit)
        current = (f"Current in {self.coil} (A)", *cells(self.current_A or 0.0, self.std_current_A))
        return Table("The current for that bend", path.columns, [current, *path.rows[1:]])

    def tables(self, unit: str | None = None) -> list[Table]:
        """The excitation curve, and the multipoles against the current."""
        labels = [
            f"{one:.6g} {way or ''}".strip() for one, way in zip(self.currents_A, self.branches, strict=True)
        ]
        field, main = si_unit(self.field_T, unit), si_unit(self.main_Tm, unit, 1)
        columns = {
            f"|B| ({field.symbol})": cells(self.field_T, self.std_field_T, field),
            f"{self._main_name} ({main.symbol})": cells(self.main_Tm, self.std_main_Tm, main),
            "Length (mm)": cells(self.effective_length_mm, self.std_effective_length_mm),
        }
        if self.momenta_MeV is not None:
            columns["Momentum (MeV/c)"] = cells(self.momenta_MeV, self.std_momenta_MeV)
        terms = {name: cells(*own) for name, own in self._largest_terms().items()}
        title = f"Coil {self.coil}: the field is {'' if self.is_linear else 'not '}linear in its current"
        beam = "a straight beam" if self.momenta_MeV is None else "the path with the stated bend"
        return [
            Table(title, ("Current (A)", *columns), rows_of(labels, *columns.values())),
            Table(
                f"The largest other multipoles at R = {self.radius_mm:g} mm, in units",
                ("Current (A)", *terms),
                rows_of(labels, *terms.values()),
                f"|B| is in the middle of the scan. The terms are integrated along {beam}.",
            ),
        ]

    def curves(self, unit: str | None = None) -> list[Curve]:
        """The main term, the same per ampere, and the largest others, along the ramp."""
        label, is_on = f"Current in {self.coil} (A)", self.currents_A != 0
        main: Series = {self._main_name: (self.main_Tm, self.std_main_Tm)}
        per_ampere = self.main_Tm[is_on] / self.currents_A[is_on]
        scale = 100 / per_ampere[np.abs(per_ampere).argmax()]
        shares = {
            self._main_name: (
                scale * per_ampere,
                np.abs(scale * self.std_main_Tm[is_on] / self.currents_A[is_on]),
            )
        }
        others = {
            name: (values[is_on], errors[is_on]) for name, (values, errors) in self._largest_terms().items()
        }
        return [
            tesla_curve("Excitation", label, self.currents_A, main, unit, 1),
            Curve("Per ampere", label, self.currents_A[is_on], "% of the most", shares),
            Curve("Largest others", label, self.currents_A[is_on], "units", others),
        ]

    @property
    def _main_name(self) -> str:
        return f"{'A' if self.main_is_skew else 'B'}{self.main}"

    def _largest_terms(self) -> dict[str, tuple[Array, Array]]:
        """Those that stand furthest above their errors at the strongest current."""
        kinds = {"b": (self.normal_units, self.std_normal_units), "a": (self.skew_units, self.std_skew_units)}
        terms = {
            f"{kind}{n + 1}": (values[:, n], errors[:, n])
            for kind, (values, errors) in kinds.items()
            for n in range(values.shape[1])
        }
        del terms[self._main_name.lower()]
        top = np.abs(self.main_Tm).argmax()
        names = sorted(
            (name for name in terms if terms[name][0].any()),
            key=lambda name: 3 * terms[name][1][top] - abs(terms[name][0][top]),
        )
        return {name: terms[name] for name in sorted(names[:_TERMS_SHOWN])}


@stage("Following the current")
def excitation(
    maps: CoilMaps,
    coil: str | None = None,
    *,
    bend_deg: float | None = None,
    momentum_MeV: float | None = None,
    branch: str | None = None,
    start_mm: ArrayLike | None = None,
    heading: ArrayLike | None = None,
    charge: float = 1.0,
    radius_mm: float | None = None,
    order: int = 6,
) -> Excitation:
    """The field and the integrated multipoles at each current of one coil, with the other coils off.

    Args:
        maps: From `coil_maps`.
        coil: By default the one that is not linear, or the only one.
        bend_deg: Take the terms along the path with this bend. Without it the beam is straight, along the
            map's longest side.
        momentum_MeV: Also find the current that gives this momentum that bend.
        branch: On which to find it: "rising" or "falling".
        start_mm: This and the rest are as for `track`.
    """
    if coil is None and (len(maps.names) == 1 or not maps.is_linear):
        coil = (*maps.limits_A, *maps.names)[0]
    if coil not in maps.names:
        raise InputError(f"Name one of the coils: {', '.join(maps.names)}.")
    if bend_deg is None and any(one is not None for one in (momentum_MeV, start_mm, heading)):
        raise InputError(
            "A momentum, a start and a heading are for a path with a stated bend. Give that too."
        )
    particle: dict[str, Any] = {"start_mm": start_mm, "heading": heading, "charge": charge}
    # With no current there is no path to follow.
    states = [state for state in maps.states(coil) if state[0] or bend_deg is None]
    found: dict[tuple[float, str | None], IntegratedTerms] = {}
    fields, main = {}, None
    for state in each(sorted(states, key=lambda state: -abs(state[0])), "At each current"):
        # Only the first has to bring the fit's warnings.
        field_map = (maps.bare if found else maps.at)({coil: state[0]}, state[1])
        if bend_deg is not None:
            found[state] = track(
                field_map, bend_deg=bend_deg, radius_mm=radius_mm, order=order, main=main, **particle
            )
        elif is_curved(field_map, axis := longest_axis(field_map)):
            raise InputError("The magnet is curved. Give its bend, so that the beam can follow it.")
        else:
            found[state] = beam_multipoles(field_map, radius_mm, axis=AXES[axis], order=order, main=main)
        radius_mm, main = found[state].radius_mm, found[state].main
        fields[state] = summed_up(
            np.linalg.norm(sampled(field_map, scan_middle(field_map)[0][None]), axis=2)[:, 0] / T
        )
    strongest = next(iter(found.values()))
    kind = "skew" if strongest.main_is_skew else "normal"

    def column(key: str) -> Any:
        return np.array([getattr(found[state], key) for state in states]) if hasattr(strongest, key) else None

    current_A = std_current_A = at_current = None
    if bend_deg is not None and momentum_MeV is not None:

        def momentum_at(current_A: float) -> float:
            path = path_of(maps.bare({coil: current_A}, branch), None, bend_deg, **particle)
            return path.momentum_MeV(charge)

        if branch not in (None, *(state[1] for state in states)):
            raise InputError(f"The order of the rows shows no branch {branch!r}.")
        measured = {} if coil in maps.limits_A else {0.0: 0.0}
        momenta = zip(states, column("momentum_MeV"), strict=True)
        measured |= {at: own for (at, way), own in momenta if way == (branch or states[0][1])}
        current_A, per_MeV = _current_for(momentum_at, measured, momentum_MeV)
        at_current = track(
            maps.at({coil: current_A}, branch),
            bend_deg=bend_deg,
            radius_mm=radius_mm,
            order=order,
            **particle,
        )
        std_current_A = abs(per_MeV) * (at_current.std_momentum_MeV or 0.0)
    return Excitation(
        coil=coil,
        is_linear=coil not in maps.limits_A,
        currents_A=np.array([state[0] for state in states]),
        branches=tuple(state[1] for state in states),
        field_T=np.array([fields[state].value for state in states]),
        std_field_T=np.array([fields[state].std for state in states]),
        radius_mm=strongest.radius_mm,
        main=strongest.main,
        main_is_skew=strongest.main_is_skew,
        main_Tm=column(f"{kind}_Tm")[:, strongest.main - 1],
        std_main_Tm=column(f"std_{kind}_Tm")[:, strongest.main - 1],
        **{
            std + key: column(std + key)
            for key in ("normal_units", "skew_units", "effective_length_mm")
            for std in ("", "std_")
        },
        momenta_MeV=column("momentum_MeV"),
        std_momenta_MeV=column("std_momentum_MeV"),
        current_A=current_A,
        std_current_A=std_current_A,
        at_current=at_current,
        simulated=strongest.simulated,
        warnings=strongest.warnings,
    )


def _current_for(
    momentum_at: Callable[[float], float], measured: dict[float, float], momentum_MeV: float
) -> tuple[float, float]:
    """The current for a momentum, and its change in amperes per MeV/c. `measured` has momenta by current."""
    from scipy.interpolate import PchipInterpolator

    top = max(measured, key=abs)
    momenta, currents = np.array(sorted((own, at) for at, own in measured.items() if at * top >= 0)).T
    if not momenta[0] <= momentum_MeV <= momenta[-1] or len(momenta) < 2:
        raise InputError(
            f"From {currents[0]:g} to {currents[-1]:g} A, that bend is for {momenta[0]:.5g} to "
            f"{momenta[-1]:.5g} MeV/c; not for {momentum_MeV:g}."
        )
    inverse = PchipInterpolator(momenta, currents)
    current_A, per_MeV = float(inverse(momentum_MeV)), float(inverse(momentum_MeV, 1))
    excess = momentum_at(current_A) - momentum_MeV
    for _ in range(_MOST_ROUNDS):
        step = float(np.clip(current_A - per_MeV * excess, currents.min(), currents.max())) - current_A
        if abs(excess) < _SETTLED * momentum_MeV or not step:
            break
        current_A, last = current_A + step, excess
        excess = momentum_at(current_A) - momentum_MeV
        per_MeV = step / (excess - last)
    return current_A, per_MeV
