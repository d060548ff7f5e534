"""The field's one model: a sum of bases, each with a prior whose variances the evidence sets.

Harmonics follow far sources, and layers of poles near ones. If most of the field has a symmetry, layers with
that symmetry join them, so that the free ones need only follow the builder's errors. No magnet is quite
square to the stage, so the pose of the symmetric layers is fitted too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from magmapper.fit.bayes.endless import endless_sources
from magmapper.fit.bayes.layers import Layer, Surroundings
from magmapper.physics.arrays import Array, FieldFunction, Indices, as_triple, spread_sample
from magmapper.physics.fields.bases import Basis, Harmonics
from magmapper.physics.fields.misalignment import Misalignment
from magmapper.physics.fields.symmetry import Symmetry
from magmapper.physics.geometry.bodies import Body, ConvexBody, HollowBody
from magmapper.physics.priors import FieldScale, Prior

_AIMS, _AIM_PER_SPARE = (0.07, 0.3), 0.02
"""The γ of a pole. With the least, the mesh leaves no mark on the prior. That matters less as there are more
values for each degree of freedom, so the aim rises with those."""
_MATTERS = 0.1
"""A layer's share of the degrees of freedom."""
_IDLE = 2.0
"""A layer that carries less than so many poles should is dropped."""
_FARTHEST_MOVE = 0.3
"""Of a symmetric layer, in depths, so that no pole comes near the volume."""
_FIXED = 0.9
"""The γ from which a move is taken."""
_POINTS_FOR_SYMMETRY = 200
_SMOOTH = 4
"""The degree of the harmonics whose field is cubic, as the smooth flaws are."""
_NONE = np.empty(0)
_FAINT = -11.0
"""On the prior log variance of a mesh. Sources lie in one or two, and the rest must not take up noise."""
_YIELD = -2.0
"""What the free layers give up in log variance when symmetric ones join them."""
_START = 5.0
"""The log variance, above the prior's centre, at which any one layer could make all of the field."""


@dataclass(frozen=True, eq=False)
class Term:
    """A basis with its prior and its (fields, hyperparameters), and its mesh if it has one."""

    basis: Basis
    priors: tuple[Prior, ...]
    hyperparameters: Array
    layer: Layer | None = None

    @classmethod
    def of(cls, basis: Basis, scales: Sequence[FieldScale], layer: Layer | None = None) -> "Term":
        """With the hyperparameters at their prior's centre."""
        priors = [
            layer.basis.spread_prior(one, layer.gaps_mm) if layer else basis.prior(one) for one in scales
        ]
        priors = [replace(prior, base=prior.base + _FAINT * bool(layer)) for prior in priors]
        return cls(basis, tuple(priors), np.zeros((len(scales), priors[0].loadings.shape[1])), layer)

    def raised(self, level: float) -> "Term":
        """With so much added to all its log variances, by its first hyperparameter."""
        values = self.hyperparameters.copy()
        values[:, 0] += level / self.priors[0].loadings[0, 0]
        return replace(self, hyperparameters=values)


@dataclass(frozen=True, eq=False)
class FieldModel:
    """Attributes:
    terms: The first is of harmonics.
    scales: Of each field.
    surroundings: Where poles may be, with the stated symmetry.
    symmetry: That of the layers whose pose is fitted.
    pose: (6,) how far they have moved, as `Misalignment` counts it.
    """

    terms: tuple[Term, ...]
    scales: tuple[FieldScale, ...]
    surroundings: Surroundings
    symmetry: Symmetry
    pose: Array

    @classmethod
    def of(
        cls, bases: Sequence[Basis], scales: Sequence[FieldScale], surroundings: Surroundings
    ) -> "FieldModel":
        """With no poles yet."""
        terms = tuple(Term.of(basis, scales) for basis in bases)
        return cls(terms, tuple(scales), surroundings, surroundings.symmetry, np.zeros(6))

    def with_layers(
        self, poles: int, level: float = 0.0, *, close: bool = False, power: float = 0.0
    ) -> "FieldModel":
        """With about so many `poles`, whose log variance starts at `level` against the whole field's.

        That is two spacings deep. The variance changes as this `power` of the depth.
        """
        around = self.surroundings
        terms = [Term.of(basis, self.scales) for basis in ([] if self.symmetry else endless_sources(around))]
        layers = around.layers(poles, np.random.default_rng(0), close=close)
        for one in layers:
            lean = power * np.log(one.depth_mm / around.spacing_mm / 2)
            terms.append(Term.of(one.basis, self.scales, one).raised(lean - _FAINT))
        return replace(self, terms=(*self.terms, *(term.raised(_START + level) for term in terms)))

    @property
    def poles(self) -> int:
        return sum(term.basis.size for term in self.terms if term.layer)

    @cached_property
    def bases(self) -> tuple[Basis, ...]:
        return tuple(term.basis for term in self.terms)

    @cached_property
    def prior(self) -> Prior:
        """Of each field in turn."""
        return Prior.joined([term.priors[k] for k in range(len(self.scales)) for term in self.terms])

    @property
    def hyperparameters(self) -> Array:
        return np.hstack([term.hyperparameters for term in self.terms]).ravel()

    @property
    def smooth_widths(self) -> Array:
        """Of the low harmonics before any reading, and zero for all other weights."""
        first = self.terms[0]
        assert isinstance(first.basis, Harmonics)
        each = [np.exp(prior.base / 2) * (first.basis.degrees <= _SMOOTH) for prior in first.priors]
        return np.pad(each, [(0, 0), (0, sum(basis.size for basis in self.bases[1:]))]).ravel()

    def with_hyperparameters(self, values: Array) -> "FieldModel":
        ends = np.cumsum([term.hyperparameters.shape[1] for term in self.terms])
        each = np.split(values.reshape(len(self.scales), -1), ends[:-1], axis=1)
        terms = (replace(term, hyperparameters=own) for term, own in zip(self.terms, each, strict=True))
        return replace(self, terms=tuple(terms))

    def _by_term(self, members: Array) -> dict[Term, Array]:
        each = np.split(members, np.cumsum([basis.size for basis in self.bases])[:-1])
        return dict(zip(self.terms, each, strict=True))

    def shallowest_load(self, resolved: Array) -> float:
        """The mean γ of the shallowest poles that matter, from that of the (size, fields) weights."""
        each = [
            (term.layer.depth_mm, -own.mean())
            for term, own in self._by_term(resolved.max(axis=1)).items()
            if term.layer and own.sum() > _MATTERS * resolved.sum()
        ]
        return float(-min(each, default=(0, 0))[1])

    def with_symmetric_layers(self, field: FieldFunction) -> "FieldModel":
        """If most of the one `field` has a symmetry beyond that stated."""
        around = self.surroundings
        if len(self.scales) > 1 or self.symmetry.axis is not None:
            return self
        outline, points = around.body.points, around.readings.data
        points = self.symmetry.unfolded(points[spread_sample(len(points), _POINTS_FOR_SYMMETRY)])
        center = self.symmetry.centered((outline.min(axis=0) + outline.max(axis=0)) / 2)
        symmetry = Symmetry.nearly_had_by(field, points, center)
        if (
            symmetry.axis is not None
            and np.delete(np.ptp(points, axis=0), symmetry.axis).min() < around.spacing_mm / 2
        ):
            symmetry = Symmetry(symmetry.mirrors)  # the turn leaves the readings' plane, so it shows nothing
        if not symmetry.goes_beyond(self.symmetry):
            return self
        body: Body = around.body
        if isinstance(body, HollowBody) and symmetry.axis is None:
            body = HollowBody(symmetry.unfolded(outline), body.radius_mm)
        else:
            body = ConvexBody(symmetry.unfolded(ConvexBody(outline).corners))
        own = Surroundings(body, KDTree(symmetry.folded(around.readings.data)), around.spacing_mm, symmetry)
        free, symmetric = [], []
        for term in self.terms:
            if term.layer and (mirrored := term.layer.within(own)):
                symmetric.append(self._inheriting(term, *mirrored))
                term = term.raised(_YIELD)
            free.append(term)
        return replace(self, terms=(*free, *symmetric), symmetry=symmetry)

    def adapted(
        self, coefficients: Array, resolved: Array, values: int, most_poles: int, clear_mm: float
    ) -> "FieldModel":
        """Moved and remeshed, after a fit of so many `values` with these (size, fields) weights and γ.

        No source can be where the probe has been, so no layer but the deepest is shallower than `clear_mm`.
        """
        aim = np.clip(_AIM_PER_SPARE * values / resolved.sum(), *_AIMS)
        carried = {term.layer: own for term, own in self._by_term(resolved.max(axis=1)).items() if term.layer}
        clear_mm = min(clear_mm, max((layer.depth_mm for layer in carried), default=0.0))
        carried = {layer: own for layer, own in carried.items() if layer.depth_mm >= clear_mm}
        loads = {layer: layer.pooled(own) / aim for layer, own in carried.items() if own.sum() > _IDLE * aim}
        while loads:
            counts = {one: np.sum((one.gaps_mm / one.wanted_gaps_mm(own)) ** 2) for one, own in loads.items()}
            growing = [one for one, own in loads.items() if own.max() > 1]
            if sum(counts.values()) <= most_poles or not growing:
                break
            # The largest layers give way. A deep one is cheap to refine, and others must cancel its ripple.
            most = max(counts[one] for one in growing)
            loads = {one: own / 1.15 ** min(counts[one] / most, 1) for one, own in loads.items()}
        model, rng, terms = self._posed(coefficients, resolved), np.random.default_rng(len(coefficients)), []
        shallowest_mm = min((layer.depth_mm for layer in loads), default=0.0)
        shallowest = {layer: own for layer, own in carried.items() if layer.depth_mm == shallowest_mm}
        is_short = sum(own.sum() for own in shallowest.values()) > resolved.sum() / 2
        for term in model.terms:
            if term.layer is None or term.layer in loads:
                terms.append(model._remeshed(term, loads[term.layer], rng) if term.layer else term)
            # Where the shallowest layer carries most of the field, its sources may be shallower still.
            nearer = term.layer.nearer(shallowest[term.layer], is_short) if term.layer in shallowest else None
            if nearer and nearer[0].depth_mm >= clear_mm:
                terms.append(model._inheriting(term, *nearer).raised(_YIELD))
        return replace(model, terms=tuple(terms))

    def _remeshed(self, term: Term, loads: Array, rng: np.random.Generator) -> Term:
        assert term.layer is not None
        if np.array_equal(gaps_mm := term.layer.wanted_gaps_mm(loads), term.layer.gaps_mm):
            return term
        return self._inheriting(term, *term.layer.remeshed(gaps_mm, rng))

    def _inheriting(self, term: Term, layer: Layer, parents: Indices) -> Term:
        """New poles start with the variance per area of their `parents` in `term`."""
        new = Term.of(self._placed(layer), self.scales, layer)
        loadings, levels = new.priors[0].loadings, (term.priors[0].loadings @ term.hyperparameters.T)[parents]
        gram = loadings.T @ loadings + 0.1 * np.eye(loadings.shape[1])
        return replace(new, hyperparameters=np.linalg.solve(gram, loadings.T @ levels).T.astype(float))

    def _is_posed(self, layer: Layer | None) -> bool:
        return layer is not None and bool(layer.surroundings.symmetry)

    def _placed(self, layer: Layer) -> Basis:
        if not (self._is_posed(layer) and self.pose.any()):
            return layer.basis
        return self._moves().applied(layer.basis, self._safe(self.pose, layer.depth_mm))

    def _safe(self, pose: Array, depth_mm: float) -> Array:
        """As much of a pose as keeps poles of this depth clear of the volume."""
        moved_mm = self._moves().farthest_mm(self.surroundings.body.points, pose)
        return pose / max(1, moved_mm / (_FARTHEST_MOVE * depth_mm))

    def _moves(self, bases: tuple[Basis, ...] = (), coefficients: Array = _NONE) -> Misalignment:
        body = self.surroundings.body
        center = as_triple(self.symmetry.centered(body.center_mm))
        return Misalignment(
            bases, coefficients, center, body.reach_mm, tuple(self.symmetry.spoiling_moves().tolist())
        )

    def _posed(self, fitted: Array, resolved: Array) -> "FieldModel":
        """The symmetric layers take the step that these (size, fields) weights hold, where their γ fixes it.

        A move that shows only to second order would grow from step to step.
        """
        if len(self.scales) > 1:
            return self
        coefficients = self._by_term(fitted[:, 0])
        posed = [term for term in self.terms if self._is_posed(term.layer)]
        steps = [term for term in self.terms if isinstance(term.basis, Misalignment)]
        if not posed:
            return replace(self, terms=tuple(term for term in self.terms if term not in steps))
        shares = self._by_term(resolved[:, 0])
        pose = self.pose + sum(coefficients[term] * (shares[term] > _FIXED) for term in steps)
        model = replace(self, pose=self._safe(pose, max(term.basis.length_mm for term in posed)))
        moved = {term: replace(term, basis=model._placed(term.layer)) for term in posed if term.layer}
        moves = self._moves(
            tuple(term.basis for term in moved.values()),
            np.concatenate([coefficients[term] for term in posed]),
        )
        terms = [moved.get(term, term) for term in self.terms if term not in steps]
        return replace(model, terms=(*terms, Term.of(moves, self.scales)))
