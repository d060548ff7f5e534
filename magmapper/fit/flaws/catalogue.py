"""The list of flaws, and the instrument that their weights make."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from magmapper.fit.flaws import probe, stage, surroundings
from magmapper.fit.flaws.flaw import Flaw, FlawMaker, Setup
from magmapper.physics.arrays import Array, Indices, Mask
from magmapper.physics.measurement.instrument import PART_SIZES, Effect, Instrument
from magmapper.physics.measurement.model import Rows
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.measurement.regressors import Regressor

FLAWS: tuple[FlawMaker, ...] = (
    probe.tilt,
    probe.gain,
    probe.element_offset,
    probe.offset,
    probe.nonlinearity,
    stage.skew,
    stage.carriage,
    stage.motion,
    surroundings.drift,
    surroundings.wander,
    surroundings.temperature,
    surroundings.reference,
    surroundings.between_runs,
)


class FlawModel:
    """All the flaws that some readings can have, with their weights in one vector.

    What is stated of the probes, on a data sheet or by a calibration, applies whatever the `makers` are.
    """

    def __init__(self, setup: Setup, makers: Sequence[FlawMaker] = FLAWS) -> None:
        context = setup.readings.context
        makers = [probe.calibration, *(() if context.computed else makers)]
        self.flaws: list[Flaw] = [flaw for maker in makers for flaw in maker(setup)]
        self._each_probe, self.is_flat = setup.each_probe, setup.flat_directions > 0
        stated = np.zeros((self._each_probe.count, 2, 3, 3))
        self._delays_s = np.zeros((len(stated), 3))
        for index, sheet in enumerate(context.probes):
            stated[index, 1], self._delays_s[index] = sheet.element_positions_mm or 0, sheet.delays_s
        if calibration := context.probe_calibration:
            stated[0] = calibration.probe.matrix - np.eye(3), calibration.probe.offsets_mm
        self._stated = stated.reshape(len(stated), 18)

    @cached_property
    def owners(self) -> Indices:
        """For each weight, the index of its flaw."""
        return np.repeat(np.arange(len(self.flaws)), [len(flaw.modes) for flaw in self.flaws] or 0)

    def values(self, index: int, weights: Array) -> Array:
        """(k, part size, ...): what one flaw makes of the (weights, ...) of all."""
        return np.tensordot(self.flaws[index].modes, weights[self.owners == index], (0, 0))

    def instrument(self, weights: Array, error_modes: Array | None = None) -> Instrument:
        """From (weights,) values and, if given, their (weights, m) error modes."""
        effects = list(_effects("stated", "probe", self._each_probe, self._stated, None))
        for index, flaw in enumerate(self.flaws):
            values = self.values(index, weights)
            if flaw.name == "tilt":
                # The next term of the rotation's series, without which a tilt would also raise the gain.
                turns = values.reshape(-1, 3, 3)
                values = (turns + turns @ turns / 2).reshape(values.shape)
            errors = None if error_modes is None else self.values(index, error_modes)
            effects += _effects(flaw.name, flaw.part, flaw.regressor, values, errors)
        return Instrument(tuple(effects), self._delays_s)

    def jacobian(self, rows: Rows, slopes: Array, placement: Placement) -> Array:
        """(n, channels, weights): the derivatives of the readings."""
        jacobian = np.empty((*rows.sensed.shape, len(self.owners)))
        sensitivities = {part: rows.sensitivity(part, slopes) for part in PART_SIZES}
        sensitivities["probe"] = np.concatenate([sensitivities["matrix"], sensitivities["elements"]], axis=2)
        start = 0
        for flaw in self.flaws:
            count, _, size = flaw.modes.shape
            changes = flaw.regressor(placement) @ flaw.modes.transpose(1, 2, 0).reshape(-1, size * count)
            jacobian[:, :, start : start + count] = sensitivities[flaw.part] @ changes.reshape(
                -1, size, count
            )
            start += count
        return jacobian

    def scalings(self, weights: Array, placement: Placement, values: Array) -> Array:
        """(flaws,) the largest share by which each one scales readings of these (n, 3) components."""
        largest = np.zeros(len(self.flaws))
        for index, flaw in enumerate(self.flaws):
            if weights[self.owners == index][flaw.is_scaling].any():
                part = flaw.regressor(placement) @ self.values(index, weights)
                largest[index] = np.abs(part * values**2 if flaw.part == "cubic" else part[:, 0]).max()
        return largest

    def scaling_weights(self, index: int) -> Mask:
        """(weights,) those by which one flaw scales the readings."""
        return np.concatenate([flaw.is_scaling & (own == index) for own, flaw in enumerate(self.flaws)])

    def without_scaling(self, index: int) -> "FlawModel":
        """With the same weights, of which the flaw's `scaling_weights` are held at zero."""
        other, flaw = copy(self), self.flaws[index]
        other.flaws = list(self.flaws)
        other.flaws[index] = replace(flaw, prior=flaw.prior.pinned(flaw.is_scaling))
        return other


def _effects(
    name: str, part: str, regressor: Regressor, values: Array, errors: Array | None
) -> Iterator[Effect]:
    """A flaw of the part `probe` makes two effects. What is all zero is left out."""
    halves = {"matrix": slice(9), "elements": slice(9, 18)} if part == "probe" else {part: slice(None)}
    for own_part, columns in halves.items():
        own_errors = errors[:, columns] if errors is not None and errors.any() else None
        if own_errors is not None or values[:, columns].any():
            yield Effect(name, own_part, regressor, values[:, columns], own_errors)
