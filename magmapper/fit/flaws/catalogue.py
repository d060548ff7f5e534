"""The list of flaws, and the instrument that their weights make."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from magmapper.fit.flaws import probe, stage, surroundings
from magmapper.fit.flaws.flaw import Flaw, FlawMaker, Setup
from magmapper.physics.arrays import Array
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
    probe.cross_talk,
    stage.skew,
    stage.sag,
    stage.carriage,
    stage.lines,
    stage.motion,
    surroundings.drift,
    surroundings.wander,
    surroundings.temperature,
    surroundings.reference,
    surroundings.between_runs,
    surroundings.misfit,
)
ByFlaw = Mapping[Flaw, Array]


class FlawModel:
    """All the flaws that some readings can have.

    What is stated of the probes, on a data sheet or by a calibration, applies whatever the `makers` are.
    """

    def __init__(self, setup: Setup, makers: Sequence[FlawMaker] = FLAWS) -> None:
        context = setup.readings.context
        makers = [probe.calibration, *(() if context.computed else makers)]
        self.flaws = tuple(flaw for maker in makers for flaw in maker(setup))
        self._each_probe = setup.each_probe
        stated = np.zeros((self._each_probe.count, 2, 3, 3))
        self._delays_s = np.zeros((len(stated), 3))
        for index, sheet in enumerate(context.probes):
            stated[index, 1], self._delays_s[index] = sheet.element_positions_mm or 0, sheet.delays_s
        if calibration := context.probe_calibration:
            stated[0] = calibration.probe.matrix - np.eye(3), calibration.probe.offsets_mm
        self._stated = stated.reshape(len(stated), 18)

    def instrument(self, weights: ByFlaw, error_modes: ByFlaw | None = None) -> Instrument:
        """From the (weights,) of some flaws and, if given, their (weights, m) error modes."""
        effects = list(_effects("stated", "matrix+elements", self._each_probe, self._stated, None))
        for flaw, own in weights.items():
            values = flaw.values(own)
            if flaw.name == "tilt":
                # The next term of the rotation's series, without which a tilt would also raise the gain.
                turns = values.reshape(-1, 3, 3)
                values = (turns + turns @ turns / 2).reshape(values.shape)
            errors = (
                None if error_modes is None else np.tensordot(flaw.linear_modes, error_modes[flaw], (0, 0))
            )
            effects += _effects(flaw.name, flaw.part, flaw.regressor, values, errors)
        return Instrument(tuple(effects), self._delays_s)


def flaw_jacobian(flaws: Sequence[Flaw], rows: Rows, slopes: Array, placement: Placement) -> Array:
    """(n, channels, weights): the derivatives of the readings by each flaw's weights in turn."""
    sensitivities: dict[str, Array] = {}
    blocks = [np.empty((*rows.sensed.shape, 0))]
    for flaw in flaws:
        if flaw.part not in sensitivities:
            each = [rows.sensitivity(part, slopes) for part in flaw.part.split("+")]
            sensitivities[flaw.part] = np.concatenate(each, axis=2)
        count, _, size = flaw.modes.shape
        changes = flaw.regressor(placement) @ flaw.linear_modes.transpose(1, 2, 0).reshape(-1, size * count)
        blocks.append(sensitivities[flaw.part] @ changes.reshape(-1, size, count))
    return np.concatenate(blocks, axis=2)


def _effects(
    name: str, parts: str, regressor: Regressor, values: Array, errors: Array | None
) -> Iterator[Effect]:
    """One for each part. What is all zero is left out."""
    end = 0
    for part in parts.split("+"):
        columns, end = slice(end, end + PART_SIZES[part]), end + PART_SIZES[part]
        own_errors = errors[:, columns] if errors is not None and errors.any() else None
        if own_errors is not None or values[:, columns].any():
            yield Effect(name, part, regressor, values[:, columns], own_errors)
