"""Maps of the ambient field and of each coil per ampere, from a scan with several coil settings."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from magmapper.errors import InputError
from magmapper.fit.bayes.fitting import BayesOptions, fit_together
from magmapper.fit.bayes.result import BayesFit
from magmapper.fit.checks.checking import check_wiring, stop_at_faults
from magmapper.fit.checks.diagnosis import fit_findings
from magmapper.fit.checks.findings import Finding
from magmapper.fit.extent import Extent
from magmapper.fit.flaws.catalogue import FLAWS
from magmapper.fit.reconstruction import accepted_kinds, as_direction, with_summary
from magmapper.fit.saturation import BRANCHES, Saturation, find_saturation, ways_of
from magmapper.fit.selecting import (
    as_texts,
    setting_names,
    training_part,
    volume_of,
    with_holdout,
    with_statements,
    without_repeats,
)
from magmapper.fit.summarising import summarise_bayes
from magmapper.maps.field_map import FieldMap
from magmapper.maps.regions import averaging_points
from magmapper.maps.summary import rms_length
from magmapper.physics.arrays import Array
from magmapper.physics.cores import one_blas_thread
from magmapper.physics.geometry.outline import Coverage
from magmapper.physics.measurement.model import MAGNITUDE
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.measurement.probe import Tolerances
from magmapper.physics.readings import Readings
from magmapper.progress import stage
from magmapper.remedies import Remedy

_INDEPENDENT = 1e-3
"""Settings that differ by less than this share, in some combination of currents, do not measure it."""
_MOST_DRIFT, _BY_CHANCE = 0.03, 4.0
"""A smaller departure from linearity may be drift or the probe's own, so the linear fit is tried too."""
_SLOPE_STEP, _POINTS_PER_AXIS = 0.005, 7
_PER_AMPERE = "for coil {} alone, per ampere"


@dataclass(frozen=True, eq=False)
class CoilMaps:
    """One joint fit, with one probe and one drift. The field need not be linear in one of the currents."""

    names: tuple[str, ...]
    """The coils that carried current."""
    readings: Readings
    """Of all the settings."""
    _mix: Array
    _fit: BayesFit
    _findings: list[Finding]
    _options: dict[str, Any]
    _seconds: float
    _saturation: Saturation | None = None

    @property
    def is_linear(self) -> bool:
        """Whether the fit found the field to be linear in all the currents."""
        return self._saturation is None

    @property
    def limits_A(self) -> dict[str, tuple[float, float]]:
        """For a coil that is not linear: its lowest and highest current, beyond which nothing is known."""
        if (iron := self._saturation) is None:
            return {}
        low, high = iron.currents_A[iron.on_branch(None)[[0, -1]]].tolist()
        return {iron.coil: (low, high)}

    def states(self, name: str) -> list[tuple[float, str | None]]:
        """A coil's measured currents, each with its branch: up the rising one, and down the falling one."""
        self._require_known([name])
        if (iron := self._saturation) is None or name != iron.coil or not iron.branches:
            return [
                (current, None) for current in np.unique(self._mix[:, 1 + self.names.index(name)]).tolist()
            ]
        return [
            (current, branch)
            for branch in iron.branches
            for current in iron.currents_A[iron.on_branch(branch)][:: BRANCHES[branch]].tolist()
        ]

    def at(self, currents_A: Mapping[str, float], branch: str | None = None) -> FieldMap:
        """The whole field at these currents. Coils not named are off.

        `branch` is "rising" or "falling", where the readings show both. By default it is the first.
        """
        shares, options = self._shares(currents_A, branch), dict[str, Any](currents_A=dict(currents_A))
        if self._saturation and self._saturation.branches:
            options["branch"] = branch or self._saturation.branches[0]
        return self._summarised(shares, _setting_text(currents_A, options.get("branch")), options)

    def bare(self, currents_A: Mapping[str, float], branch: str | None = None) -> FieldMap:
        """As `at`, and quicker: the field and its errors, with no summary and the scan's own readings."""
        return self._bare(self._shares(currents_A, branch), _setting_text(currents_A, branch))

    def ambient(self) -> FieldMap:
        """The field with the coils off."""
        return self.at({})

    def per_ampere(self, name: str) -> FieldMap:
        """One coil's own field at one ampere."""
        if name in self.limits_A:
            raise InputError(
                f"The field is not linear in coil {name}, so it has no one field per ampere.",
                remedies=[Remedy("map it at one current", currents_A=None)],
            )
        return self._summarised(self._slope(name, {}), _PER_AMPERE.format(name), {"per_ampere": name})

    def slope(self, name: str, about: Mapping[str, float]) -> FieldMap:
        """The change of the field per ampere in one coil, near the currents `about`, as a `bare` map."""
        return self._bare(self._slope(name, about), _PER_AMPERE.format(name))

    def _slope(self, name: str, about: Mapping[str, float]) -> Array:
        self._require_known([name])
        rows = np.eye(1 if self.is_linear else 3, 1)  # as `_shares` has, with no error of interpolation
        if not (limits := self.limits_A.get(name)):
            return rows * np.eye(self._mix.shape[1])[1 + self.names.index(name)]
        low, high = np.clip(about.get(name, 0.0) + _SLOPE_STEP * np.ptp(limits) * np.array([-1, 1]), *limits)
        return (self._shares({name: high}) - self._shares({name: low})) / (high - low) * rows

    def _require_known(self, names: Iterable[str]) -> None:
        if unknown := sorted(set(names) - set(self.names)):
            raise InputError(
                f"The scan has no current in coil {unknown[0]!r}, only in {', '.join(self.names)}."
            )

    def _shares(self, currents_A: Mapping[str, float], branch: str | None = None) -> Array:
        """Of the fitted fields, in the first row. Any others are independent errors of those."""
        self._require_known(name for name, current in currents_A.items() if current)
        linear = np.array([[1.0, *[currents_A.get(name, 0.0) for name in self.names]]])
        if not np.isfinite(linear).all():
            raise InputError(f"The currents must be finite numbers, not {dict(currents_A)}.")
        if (iron := self._saturation) is None:
            if branch is not None:
                raise InputError("The field is linear in the currents, so it has no branches.")
            return linear
        own = iron.at(currents_A.get(iron.coil, 0.0), branch)
        shares = np.c_[np.eye(len(own), 1) * linear, own[:, 1:]]
        shares[:, 1 + self.names.index(iron.coil)] = own[:, 0]
        return shares

    @cached_property
    def _coverage(self) -> Coverage:
        """A setting that was measured over half the volume leaves the other half open for all."""
        fit, planes = self._fit, [self._fit.coverage.planes]
        for setting in () if len(fit.extent.across) else np.unique(fit.readings.setting):
            extent = Extent.of(fit.readings.select(fit.readings.setting == setting))
            planes.append(extent.coverage(fit.coverage.volume).planes)
        return replace(fit.coverage, planes=np.unique(np.concatenate(planes), axis=0))

    @cached_property
    def _misses_uT(self) -> Array:
        """(n, 4): of each reading, from the field of its own setting."""
        misses, fit = np.empty((len(self.readings), 4)), self._fit
        for own in np.unique(self._mix, axis=0):
            rows = (self._mix == own).all(axis=1)
            field_map = FieldMap("bayes", fit.model(own), self._coverage, self.readings, fit.instrument)
            misses[rows] = field_map.misses(self.readings.select(rows))
        return misses

    def _bare(self, shares: Array, field_of: str) -> FieldMap:
        measured, readings = np.unique(self._mix, axis=0), self.readings
        units = np.abs(measured).max(axis=0)
        wanted, spanned = shares[0] / units, np.linalg.pinv(measured / units, rtol=_INDEPENDENT)
        if np.linalg.norm(wanted - spanned @ (measured / units) @ wanted) > 0.01 * np.linalg.norm(wanted):
            raise InputError(
                f"The scan's coil settings do not fix the field {field_of}. "
                "Measure with the coils off, and with each coil alone."
            )
        if not shares[0, 0]:
            errors = replace(readings.context.common_errors, offset_uT=0.0)
            readings = readings.with_context(common_errors=errors)
        model, *between = map(self._fit.model, shares)
        assert model.error_modes is not None
        # Each map of one fit has the same modes, so that their draws stay in step.
        modes = np.column_stack([*(one.coefficients for one in between), model.error_modes])
        return FieldMap(
            "bayes", replace(model, error_modes=modes), self._coverage, readings, self._fit.instrument
        )

    def _summarised(self, shares: Array, field_of: str, options: dict[str, Any]) -> FieldMap:
        """The map's readings are the scan's, each moved to these currents with its residual kept."""
        started, fit, field_map = perf_counter() - self._seconds, self._fit, self._bare(shares, field_of)
        moved = self._misses_uT + field_map.expected(Placement.of(self.readings))
        magnitudes = None if self.readings.magnitude_uT is None else moved[:, MAGNITUDE]
        readings = replace(field_map.readings, values_uT=moved[:, :3], magnitude_uT=magnitudes)
        field_map = replace(field_map, readings=readings)
        particulars = summarise_bayes(fit, replace(field_map, model=fit.model(shares[0])))
        particulars |= {"field_of": field_of, "options": self._options | options}
        if (iron := self._saturation) is not None:
            points, weights = averaging_points(field_map, per_axis=_POINTS_PER_AXIS)
            size = rms_length(np.hstack([fit.model(one).field(points) for one in shares[1:]]), weights)
            particulars["error_budget_uT"] = {
                **(particulars["error_budget_uT"] or {}),
                f"saturation of {iron.coil}": size,
            }
            particulars["measured_error_uT"] = float(np.hypot(particulars["measured_error_uT"], size))
        return with_summary(field_map, fit, self._findings, particulars, started)


def _setting_text(currents_A: Mapping[str, float], branch: str | None) -> str:
    each = [f"{name} = {current:g} A" for name, current in currents_A.items()]
    return f"at {', '.join([*each, branch] if branch else each)}" if each else "with the coils off"


@stage("Fitting the coils")
@one_blas_thread()
def coil_maps(
    readings: Readings,
    *,
    self_calibration: bool = True,
    holdout: str | None = None,
    accept: Iterable[str] = (),
    tolerances: Tolerances | None = None,
    symmetry: Iterable[str] = (),
    direction: str | ArrayLike | None = None,
) -> CoilMaps:
    """Fit all the coil settings of a scan together. The options are those of `reconstruct`."""
    stated = as_texts(symmetry)
    readings = with_statements(readings, stated, tolerances)
    started, volume, accepted = perf_counter(), volume_of(readings), accepted_kinds(accept)
    if len(setting_names(readings)) < 2 or not readings.context.settings:
        raise InputError(
            "Telling the coils from the ambient field needs a scan with several coil settings. Map the "
            "background and then each coil in turn: in a plan, by field: [{name: ambient}, {name: x, "
            "currents_A: {x: 1}}, ...]; in a table, with columns I_<coil>_A."
        )
    readings = with_holdout(readings, volume, holdout)
    currents = [setting.currents_A for setting in readings.context.settings]
    names = tuple(
        dict.fromkeys(n for index in np.unique(readings.setting) for n, i in currents[index].items() if i)
    )
    mix = np.array([[1.0, *[own.get(name, 0.0) for name in names]] for own in currents])[readings.setting]
    # The two branches at one current may be two fields.
    findings = check_wiring(
        training_part(readings.select(ways_of(readings, mix[:, 1:]).min(axis=1, initial=0) == 0))
    )
    stop_at_faults(findings, accepted)
    along = as_direction(direction)
    fitting = BayesOptions(FLAWS if self_calibration else (), direction=along)

    def fitted(mix: Array) -> BayesFit:
        kept = without_repeats(training_part(replace(readings, logged={**readings.logged, "mix": mix})))
        shares, logged = (
            np.array(kept.logged["mix"]),
            {k: own for k, own in kept.logged.items() if k != "mix"},
        )
        coils = [{}, *[{name: 1.0} for name in names], *[{}] * (mix.shape[1] - len(names) - 1)]
        return fit_together(replace(kept, logged=logged), volume, shares, coils, fitting)

    saturation, state = find_saturation(readings, names, mix[:, 1:], volume, fitting) or (None, None)
    wider = mix if saturation is None else np.c_[mix, saturation.shares[state]]
    fit = fitted(wider)
    if saturation and saturation.departure < _MOST_DRIFT and _predicts_as_well(linear := fitted(mix), fit):
        saturation, fit = None, linear
    else:
        mix = wider
    findings += fit_findings(fit)
    stop_at_faults(findings, accepted)
    options: dict[str, Any] = {"method": "bayes", "self_calibration": self_calibration, "holdout": holdout}
    options |= {"accept": sorted(accepted), "tolerances": tolerances and asdict(tolerances)}
    options |= {"symmetry": stated, "direction": along and list(along)}
    return CoilMaps(names, readings, mix, fit, findings, options, perf_counter() - started, saturation)


def _predicts_as_well(simple: BayesFit, rich: BayesFit) -> bool:
    """Whether the readings that are left out miss it by no more than chance allows."""
    squares = [np.sum(fit.misses_uT[~rich.is_outlier] ** 2) for fit in (simple, rich)]
    return bool(squares[0] <= squares[1] * (1 + _BY_CHANCE / np.sqrt(rich.misses_uT.size)))
