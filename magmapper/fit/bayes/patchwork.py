"""A field with more detail than one piece can hold: overlapping patches that share the flaws.

Fine detail is local, so each patch has a field model of its own. With that integrated out, a patch gives the
flaws w a Gaussian likelihood (a Schur complement), and its field follows them as c = c₀ + R (w − w₀). The
likelihoods multiply, each to the power of the share of its readings that lie in its own box, so that a
reading counts once. A few patches settle which flaws there are, and all of them how large those are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from magmapper.fit.bayes.cells import Cell, Partition
from magmapper.fit.bayes.flaw_sizes import Likelihood, Weighing
from magmapper.fit.bayes.inference import FREER, WORTH_WEIGHING, Inference
from magmapper.fit.bayes.linearisation import Comparison, Problem
from magmapper.fit.bayes.noise import Noise
from magmapper.fit.bayes.patch_size import Starter
from magmapper.fit.bayes.solution import QUIET, SLACK, Solution
from magmapper.fit.bayes.uncertainty import SAMPLING, ErrorModes, patch_modes
from magmapper.fit.flaws.catalogue import ByFlaw
from magmapper.fit.flaws.flaw import EXPECTED, Flaw
from magmapper.physics.arrays import Array, as_triple, chunks, mixing
from magmapper.physics.cores import in_parallel
from magmapper.physics.fields.windows import Windowed
from magmapper.physics.priors import FieldScale
from magmapper.progress import each, stage

_PILOTS, _WEIGHINGS, _AT_ONCE, _FEW_COLUMNS = 4, 3, 8, 60
_FIELD_MODES, _FLAW_MODES = 64, 32
"""A patch's errors, and those of each flaw, are mixed at random into so many. An error bar is then good to
9 %."""
_PASSES, _WORTH_A_PASS = 3, 0.1
"""Over all the patches; and the χ² per value by which the flaws may still move after the last."""


@dataclass(frozen=True, eq=False)
class _Patch:
    """All that is kept of one. Arrays of the field's weights are (basis size, fields, ...).

    Attributes:
        basis: With its window.
        coefficients: With every flaw at zero.
        response: R.
        modes: Of the errors, with the flaws held.
        likelihood: Of the flaws.
        seen: Of the readings in its box.
        extra: Its `Noise.extra`.
    """

    basis: Windowed
    coefficients: Array
    response: Array
    modes: Array
    likelihood: Likelihood
    seen: Comparison
    extra: Array
    log_evidence: float
    is_saturated: bool


class Patchwork(Solution):
    """Fitted as it is made. `fitted` are patches that have been followed already."""

    def __init__(
        self, whole: Problem, partition: Partition, start: Starter, fitted: dict[Cell, Inference]
    ) -> None:
        self._partition, self._start, self._fitted = partition, start, fitted
        self.variation = FieldScale.of(whole.values).variation
        self._noise_uT = 0.0
        self.problem = replace(whole, flaws=whole.flaw_model.flaws)
        self.beliefs = self.first_beliefs()
        with stage("Weighing the flaws"):
            self._known = self._weigh()
        self.problem = replace(whole, flaws=tuple(self.open))
        for _ in range(_PASSES):  # Gauss–Newton steps in the flaws
            held = self._fit_patches()
            self._take(stepped := self._likelihood.solved(self.flaw_widths())[0])
            change = (stepped - held) @ self._likelihood.precision @ (stepped - held)
            # A step that the readings hardly see may still be too long for the patches' linear response.
            if change < _WORTH_A_PASS * whole.values.size and self.nonlinear_uT < QUIET * self.variation:
                break
            self._known = self._by_flaw(stepped)
        if self.nonlinear_uT**2 > np.mean(self.seen.residuals**2):
            self._take(held)  # the error bars have the step
        patches = self._patches
        self.noise = replace(self.noise, extra=np.median([patch.extra for patch in patches], axis=0)).revised(
            self.problem, self.seen, may_shape=True
        )
        self.log_evidence = sum(patch.log_evidence for patch in patches)

    @property
    def is_saturated(self) -> bool:
        return any(patch.is_saturated for patch in self._patches)

    def error_modes(self, widening: float) -> ErrorModes:
        """As for one piece. The patches' own errors are independent, though they share their columns."""
        mean, root = self._likelihood.solved(self.flaw_widths(upper=True))
        columns, causes = [(mean - self._flaws)[:, None]], [SAMPLING] * (_FIELD_MODES + 1)
        for flaw, own in self.problem.columns.items():
            of_flaw = root[:, own.start - self.problem.field_size : own.stop - self.problem.field_size]
            columns.append(of_flaw @ mixing(len(flaw.modes), _FLAW_MODES))
            causes += [flaw.cause] * columns[-1].shape[1]
        flaws = np.concatenate([np.zeros((len(mean), _FIELD_MODES)), *columns], axis=1)
        pad = [(0, 0), (0, 0), (0, flaws.shape[1] - _FIELD_MODES)]
        modes = self._weights(flaws, [np.pad(widening * patch.modes, pad) for patch in self._patches])
        return ErrorModes(modes, np.array(causes), _FIELD_MODES)

    def _fit_patches(self) -> Array:
        """All of them, with the flaws held at the weights that it returns."""
        cells, self._patches = self._partition.cells, list[_Patch]()
        for some in each(list(chunks(len(cells), _AT_ONCE)), "Fitting patches"):
            self._patches += in_parallel(self._patch, cells[some])
        self._likelihood = Likelihood.product([patch.likelihood for patch in self._patches])
        self.problem = replace(self.problem, bases=tuple(patch.basis for patch in self._patches))
        order = np.argsort(np.concatenate([cell.rows for cell in cells]))
        self.seen = Comparison(
            *(np.concatenate(own)[order] for own in zip(*(one.seen for one in self._patches), strict=True))
        )
        self.noise = Noise.white(self.problem, self.variation)
        return self.problem.joined(self._known)

    def _take(self, flaws: Array) -> None:
        """These weights of the flaws, and the fields that go with them."""
        fields = [patch.coefficients[..., None] for patch in self._patches]
        self._flaws, self.weights = flaws, self._weights(flaws[:, None], fields)[:, 0]
        self.estimate = self.problem.estimate(self.weights)

    def _weights(self, flaws: Array, fields: Sequence[Array]) -> Array:
        """(weights, m): those of each patch's field, with its response to the flaws, and then the flaws'."""
        each = [own + patch.response @ flaws for patch, own in zip(self._patches, fields, strict=True)]
        return np.r_[np.concatenate(each).swapaxes(0, 1).reshape(-1, flaws.shape[1]), flaws]

    def _share(self, cell: Cell) -> float:
        return len(cell.rows) / len(self._partition.patch(cell))

    def _weigh(self) -> ByFlaw:
        """Revise the beliefs. Returns the weights at which all patches hold the flaws."""
        cells, flaws, pilots = self._partition.cells, self.problem.flaws, self._fitted
        # Flaws show where the field varies, so the pilots are spread in proportion to that.
        total = np.cumsum([FieldScale.of(self.problem.values[cell.rows]).variation for cell in cells])
        spread = [cells[k] for k in np.searchsorted(total, (np.arange(_PILOTS) + 0.5) / _PILOTS * total[-1])]
        more = [cell for cell in dict.fromkeys(spread) if cell not in pilots][: _PILOTS - len(pilots)]
        started = [self._start(self._partition, cell) for cell in more]
        quiet_uT = min((pilot.noise.variance**0.5 for pilot in pilots.values()), default=0.0)
        in_parallel(lambda pilot: pilot.follow(quiet_uT), started)
        pilots |= zip(more, started, strict=True)
        if not flaws:
            return {}
        for _ in range(_WEIGHINGS):
            # What too few poles leave over must not pass for a flaw.
            heard = [cell for cell in pilots if not pilots[cell].is_saturated] or list(pilots)
            freer, before = self._joint(heard), set(self.present)
            # With no symmetric layers, the poles miss a regular magnet alike all along.
            slack = SLACK * sum(self._share(cell) * pilots[cell].details for cell in heard)
            weighing = Weighing(flaws, cache(partial(freer, 1)), freer(FREER), partial(self._slack, slack))
            self.beliefs = weighing.beliefs(self.beliefs)
            for pilot in pilots.values():
                pilot.beliefs, pilot.is_weighed = self.beliefs, True
            if before >= set(self.present):
                break
            in_parallel(lambda pilot: pilot.advance(pilot.open), list(pilots.values()))
            if np.median([pilot.gain for pilot in pilots.values()]) < WORTH_WEIGHING:
                break  # no lesser flaw could hide behind these
            in_parallel(Inference.follow, list(pilots.values()))
        self._noise_uT = float(np.median([pilot.noise.variance for pilot in pilots.values()])) ** 0.5
        return self._by_flaw(freer(FREER).solved(self.flaw_widths())[0])

    def _slack(self, slack: float, flaw: Flaw) -> float:
        return slack * (flaw.log_odds < EXPECTED or self._is_unchecked(flaw))

    def _by_flaw(self, weights: Array) -> ByFlaw:
        columns = replace(self.problem, bases=()).columns
        return {flaw: weights[own] for flaw, own in columns.items() if weights[own].any()}

    def _joint(self, cells: list[Cell]) -> Callable[[float], Likelihood]:
        """Of all the flaws, by how much wider the fields' priors are."""
        each = in_parallel(lambda cell: self._fitted[cell].likelihoods(self.problem.flaws), cells)
        shares = [self._share(cell) for cell in cells]
        return cache(
            lambda freedom: Likelihood.product(
                [of(freedom).power(share) for of, share in zip(each, shares, strict=True)]
            )
        )

    def _patch(self, cell: Cell) -> _Patch:
        flaws = self.problem.flaws
        is_pilot = cell in self._fitted
        fit = self._fitted.pop(cell) if is_pilot else self._start(self._partition, cell)
        fit.hold(self._known, flaws if len(self.flaw_widths()) <= _FEW_COLUMNS else ())
        if not is_pilot:
            fit.follow(self._noise_uT)
        elif not fit.has_more:
            fit.advance(fit.open, may_shape=True)
        likelihood, response = fit.finish().response(flaws)
        problem, share = fit.problem, self._share(cell)
        response = problem.by_field(response)
        own = np.searchsorted(self._partition.patch(cell), cell.rows)
        return _Patch(
            Windowed(problem.bases, as_triple(cell.low_mm), as_triple(cell.high_mm), self._partition.band_mm),
            fit.estimate.coefficients - response @ problem.joined(self._known),
            response,
            problem.by_field(patch_modes(fit, _FIELD_MODES, cell.rows[0])),
            likelihood.power(share),
            Comparison(*(values[own] for values in fit.seen)),
            fit.noise.extra,
            share * fit.log_evidence,
            fit.is_saturated,
        )
