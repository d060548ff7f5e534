"""Making sure that the field has run out of ways to explain the readings before the instrument is blamed.

A flaw can raise the evidence for a wrong reason: a false tilt may make a field look more symmetric than it
is, and so cheaper under the prior. So each claim is put to a fresh fit that must do without it. The claim
stands only if that fit is clearly worse, and if its own residuals, under its own prior, still call for the
flaw or it is worse than a false flaw could make it.
"""

from dataclasses import replace

import numpy as np

from magmapper.fit.bayes.noise import absurd_variances
from magmapper.fit.bayes.selection import FlawEvidence
from magmapper.fit.bayes.solver import FAR_FREER, HOPELESS, MANY_VALUES, Solver
from magmapper.physics.arrays import Mask
from magmapper.progress import stage

MOST_ROUNDS = 6
_BENEFIT_OF_DOUBT = 4.0
"""The log evidence by which a claim on the instrument must beat a fresh fit without it."""
_FAR_BEHIND = 0.3
"""Log evidence per value that no change in the noise's make-up has been seen to make up."""
_FALSE_GAIN_PER_VALUE = 0.7
"""To gain more, a flaw of the usual size must make every value twice as easy to predict."""
_LARGE = 3.0
"""The rms of a flaw's weights, in its expected sizes."""
_MARGIN = 2.0
"""The usual factor on the widths of a field's prior, which was tuned to these readings."""


def first_rounds(fit: Solver, to_beat: float = -np.inf) -> Solver:
    """The field has the first claim: until it has had it, the noise stays white and no reading is marked.

    The rounds end early once they gain too little to reach `to_beat`.
    """
    fit.may_shape_noise = False
    for _ in range(fit.affordable(MOST_ROUNDS)):
        fit.improve(may_flag=False, may_choose=False)
        if fit.optimum.has_converged or fit.log_evidence + fit.last_gain < to_beat - HOPELESS:
            break
    fit.weigh_flaws()
    return fit


def needed_flaws(layered: Solver, claimed: Mask) -> Mask:
    """Which of the flaws that harmonics claim are also needed by layers, which can follow any field."""
    needed = layered.flaw_evidence.best(claimed, claimed) & layered.allowed
    unexpected = layered.is_unexpected
    if (needed & unexpected).any():
        needed &= layered.evidence_on_flaws(_MARGIN).best(needed, needed) | ~unexpected
    needed |= claimed & layered.present & layered.may_shape_noise
    # A real probe has all its flaws, and a poor stage several, so one that is needed vouches for its like.
    for family in [*layered.flaw_evidence.families, unexpected & claimed]:
        needed |= family & (needed & family).any()
    return needed


def overstates_probe(smooth: Solver, layered: Solver | None = None) -> bool:
    """Whether harmonics claim a large flaw of the probe, and one far larger than any `layered` fit needs.

    A true flaw opens the way: once it is fitted, only its size keeps it from bending the field into one that
    harmonics can follow.
    """
    needed = 0 if layered is None else _MARGIN * layered.flaw_sizes()
    of_probe = np.array([flaw.family is not None for flaw in smooth.problem.flaw_model.flaws], bool)
    return bool((of_probe & (smooth.flaw_sizes() > np.maximum(needed, _LARGE))).any())


@stage("Testing the flaws")
def challenged(fit: Solver) -> Solver:
    """Without the claims on the instrument that a fresh fit can do without, the weakest first."""
    upheld = fit.is_certain | _beyond_doubt(fit)
    while (claim := _weakest_claim(fit, upheld)) is not None:
        rival = fit.afresh()
        rival.bar(claim | ~fit.present)
        first_rounds(rival, fit.log_evidence)
        freedom = FAR_FREER if (claim & _distorting(fit)).any() else _MARGIN
        is_called_for = _odds(rival.evidence_on_flaws(freedom), fit.present, claim) > 0
        if not is_called_for or _may_catch_up(rival, fit):
            rival.refined(MOST_ROUNDS, fit.log_evidence - HOPELESS if is_called_for else -np.inf)
            doubt = _BENEFIT_OF_DOUBT if is_called_for else _false_gain(fit, claim)
            if rival.log_evidence > fit.log_evidence - doubt:
                fit = rival
        upheld |= claim
    absurd = absurd_variances(fit.problem.values)
    if fit.has_layers and (fit.noise.is_wild & (absurd == 0)).any():
        rival = fit.afresh()
        rival.noise = replace(rival.noise, wild=absurd)
        rival.bar(~fit.present)
        if _may_catch_up(first_rounds(rival, fit.log_evidence), fit):
            rival.refined(MOST_ROUNDS, fit.log_evidence - HOPELESS)
        if rival.may_shape_noise and rival.log_evidence > fit.log_evidence - _BENEFIT_OF_DOUBT:
            fit = rival
    return fit


def _false_gain(fit: Solver, claim: Mask) -> float:
    """The most log evidence that a false claim may have gained.

    A rival that passes through few readings leaves no residuals to call for anything, however badly it does.
    """
    is_usual = not (claim & (fit.is_unexpected | (fit.flaw_sizes() > _LARGE))).any()
    return _FALSE_GAIN_PER_VALUE * fit.optimum.posterior.system.count if is_usual else np.inf


def _beyond_doubt(fit: Solver) -> Mask:
    """The flaws that ample readings call for even of a field that is far freer than its fitted prior."""
    # Harmonics can give up whole classes of terms, which no such factor brings back.
    is_free = fit.has_layers or fit.optimum.posterior.system.count > MANY_VALUES
    if not (is_free and fit.has_spare_rows() and fit.present.any()):
        return np.zeros_like(fit.present)
    evidence = fit.evidence_on_flaws(FAR_FREER)
    is_sure = fit.present & (evidence.log_odds(fit.present) > HOPELESS)
    for family in evidence.families:
        is_sure |= family & (is_sure & family).any()
    # Far from zero, the linear model exaggerates the odds of a flaw that moves or distorts the field.
    is_large = fit.flaw_sizes() > _LARGE
    is_linear = np.array([flaw.part in ("ambient", "offset") for flaw in fit.problem.flaw_model.flaws], bool)
    is_sure &= is_linear | ~is_large
    for group in [*evidence.families, _distorting(fit)]:
        is_sure &= ~(group & (group & is_large).any())
    return is_sure


def _may_catch_up(rival: Solver, fit: Solver) -> bool:
    """The rival's noise may still be white, where the fit's has a make-up that gains it something."""
    is_white = np.array_equal(fit.noise.extra > 0, rival.noise.extra > 0) and np.ptp(fit.noise.extra[:4]) == 0
    ahead = HOPELESS + (0 if is_white else _FAR_BEHIND * rival.problem.is_measured.sum())
    return bool(rival.log_evidence > fit.log_evidence - ahead)


def _distorting(fit: Solver) -> Mask:
    """The unexpected flaws that act on the field itself, so that their effects have all its fine detail."""
    return fit.is_unexpected & np.array(
        [flaw.part != "ambient" for flaw in fit.problem.flaw_model.flaws], bool
    )


def _weakest_claim(fit: Solver, upheld: Mask) -> Mask | None:
    """A family of fitted flaws, the unexpected ones of one sort, or one other."""
    families, present = (
        [*fit.flaw_evidence.families, _distorting(fit), fit.is_unexpected & ~_distorting(fit)],
        fit.present,
    )
    alone = present & ~np.any([np.zeros_like(present), *families], axis=0)
    claims = [
        claim
        for claim in (*families, *np.eye(len(present), dtype=bool)[alone])
        if (claim & present & ~upheld).any()
    ]
    return min(claims, key=lambda claim: _odds(fit.flaw_evidence, present, claim), default=None)


def _odds(evidence: FlawEvidence, present: Mask, claim: Mask) -> float:
    """The log odds of a claim beside the other `present` flaws."""
    return evidence.score(present) - evidence.score(present & ~claim)
