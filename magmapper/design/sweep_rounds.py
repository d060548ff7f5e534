"""How much longer a sweep to a target should go on. After each round, all of it is fitted."""

from dataclasses import dataclass, field

import numpy as np

from magmapper.errors import InputError
from magmapper.fit.checks.findings import DataFaultError
from magmapper.fit.reconstruction import reconstruct
from magmapper.physics.arrays import Array
from magmapper.physics.measurement.probe import CommonErrors
from magmapper.physics.readings import Readings

MARGIN = 1.35
"""The true error scatters about the predicted one, so the prediction must beat the target by this factor."""
SHORTEST_ROUND_S = 30.0
GROWTH = (0.25, 1.0)
"""The least and the most that a round adds, as shares of what has been swept."""
AGREEMENT = 2.0
"""A round may move the map by this many times the error that was predicted before it."""
HOPELESS = 4.0
"""A target is given up once it would take this many times the limit, at the pace of the last round."""
VOLUME_POINTS = 400
_MEAN_OVER_RMS = np.sqrt(8 / (3 * np.pi))


@dataclass(frozen=True)
class RoundAdvice:
    more_s: float
    """Zero when the sweep should end."""
    message: str
    met: bool = False


@dataclass(eq=False)
class Rounds:
    """A target is met only once a fresh round has left the map where its error bars said."""

    target_uT: float
    """For the mean vector error over the volume, apart from the sensor's common errors."""
    limit_s: float
    _before: list[tuple[float, float, Array]] = field(default_factory=list)
    """The seconds swept, the predicted error and the field, after each round."""

    def advise(self, readings: Readings, swept_s: float, left_s: float) -> RoundAdvice:
        """`left_s` is what remains of the limit."""
        target, volume = f"The target of {self.target_uT:g} µT", readings.context.volume
        assert volume is not None
        points, growth = volume.even_points(VOLUME_POINTS), GROWTH[1]
        try:
            field_map = reconstruct(readings.with_context(common_errors=CommonErrors()))
        except DataFaultError as fault:
            return RoundAdvice(0.0, f"{target} cannot be judged. {fault.message}")
        except InputError as refusal:  # so far, the path leaves too much of the volume open
            state = refusal.message
        else:
            field_uT = field_map.field(points, extrapolate=True)
            predicted = (
                _MEAN_OVER_RMS * np.linalg.norm(field_map.std(points, extrapolate=True), axis=1).mean()
            )
            state = f"After {swept_s:.0f} s of sweeping, the predicted error is {predicted:.2g} µT."
            shortfall = MARGIN * predicted / self.target_uT
            if self._before:
                then_s, then_predicted, then_uT = self._before[-1]
                moved = np.linalg.norm(field_uT - then_uT, axis=1).mean()
                if shortfall <= 1 and field_map.covers(points).all() and moved <= AGREEMENT * then_predicted:
                    confirmed = f"The last {swept_s - then_s:.0f} s moved the map by {moved:.2g} µT."
                    return RoundAdvice(0.0, f"{target} is met. {state} {confirmed}", met=True)
                # Noise falls as the root of the time. Gaps in the path may close faster.
                power = max(np.log(then_predicted / predicted) / np.log(swept_s / then_s), 0.5)
                if len(self._before) > 1 and swept_s * shortfall ** (1 / power) > HOPELESS * self.limit_s:
                    beyond = f"It would take many times the limit of {self.limit_s:g} s."
                    return RoundAdvice(0.0, f"{target} is out of reach. {state} {beyond}")
            self._before.append((swept_s, predicted, field_uT))
            growth = np.clip(shortfall**2 - 1, *GROWTH)
        if left_s < SHORTEST_ROUND_S:
            return RoundAdvice(
                0.0, f"{target} was not confirmed within the limit of {self.limit_s:g} s. {state}"
            )
        return RoundAdvice(min(max(growth * swept_s, SHORTEST_ROUND_S), left_s), state)
