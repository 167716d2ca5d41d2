"""All of a ``Family`` that follows from an exact statistic; each family adds only its own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from itertools import pairwise
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from fmodel._engine import (
    EVIDENCE,
    MOST_ITEMS,
    BlockPrior,
    Code,
    FloatForm,
    Stack,
    costs_of,
    scaled,
    stack_of,
    two_part_length,
)
from fmodel.core import (
    Batch,
    CapabilityError,
    DataError,
    Floats,
    ParameterError,
    Real,
    Theta,
    X_contra,
    bound_to,
    columns_in,
    describe,
    remembering,
    require_aligned,
    require_same_columns,
    show,
)
from fmodel.core._batches import as_weights, each
from fmodel.core._display import brief
from fmodel.core._support import non_negative, positive
from fmodel.models.families._calibration import repeated
from fmodel.models.families._prior import Prior, best_prior
from fmodel.models.statistics import Statistic

E = TypeVar("E", bound=Statistic)

_MOST_PARTS = 256  # that a prior is fitted to; more would not change it


@dataclass(frozen=True)
class ExactFamily(ABC, Generic[X_contra, Theta, E]):
    """A family says how to read a batch, and gives its density, its likelihood and its estimate."""

    @property
    @abstractmethod
    def _empty(self) -> E:
        """The statistic of no items."""

    @abstractmethod
    def _read(self, xs: Batch[X_contra]) -> Floats:
        """The batch as checked numbers."""

    def _features(self, values: Floats) -> Floats:
        """The rows that the statistic sums."""
        return values if values.ndim == 2 else values[:, None]

    @abstractmethod
    def _lprs(self, theta: Theta, values: Floats) -> Floats: ...

    @abstractmethod
    def ll(self, s: E, theta: Theta, /) -> float:
        """The log-likelihood of the items that ``s`` summarises."""

    @abstractmethod
    def mle(self, s: E, /) -> Theta:
        """The theta of greatest likelihood."""

    def lpr(self, theta: Theta, x: X_contra, /) -> float:
        """The log-probability, or log-density, of one item."""
        return float(self.lprs(theta, [x])[0])

    def lprs(self, theta: Theta, xs: Batch[X_contra], /) -> Floats:
        """``lpr`` of every item."""
        return self._quiet_lprs(theta, self._read(xs))

    def ss(self, xs: Batch[X_contra], /) -> E:
        """The statistic of a batch."""
        items, names = bound_to(None, xs, self)
        return remembering(self._summarise(self._read(items), None), names)

    def _ss_of_runs(self, xs: Batch[X_contra], ends: Sequence[int]) -> list[E]:
        """``ss`` of ``xs[:ends[0]]``, of ``xs[ends[0]:ends[1]]``, and so on."""
        values, family, statistic = self._read(xs), type(self), type(self._empty)
        if family._summarise is ExactFamily._summarise and statistic._of is Statistic._of:
            return self._empty._of_runs(self._features(values), ends)
        return [self._summarise(values[a:b], None) for a, b in pairwise([0, *ends])]

    def weighted_ss(self, xs: Batch[X_contra], weights: Batch[Real], /) -> E:
        """The statistic in which each item counts as often as its weight says."""
        require_aligned(xs=xs, weights=weights)
        items, names = bound_to(None, xs, self)
        own = as_weights(weights, len(values := self._read(items)))
        return remembering(self._summarise(values, None if (own == 1).all() else own), names)

    def add_ss(self, s: E, xs: Batch[X_contra], /) -> E:
        """The statistic with these items as well."""
        return self._combine(s, self.ss(bound_to(s, xs, self)[0]), 1)

    def merge_ss(self, a: E, b: E, /) -> E:
        """The statistic of the items of both."""
        if self._own(b).column_names:
            require_same_columns(columns_in(a, self), columns_in(b, self))
        return self._combine(a, b, 1)

    def remove_ss(self, s: E, xs: Batch[X_contra], /) -> E:
        """The statistic without these items, which must have been added."""
        rest = self._combine(s, self.ss(bound_to(s, xs, self)[0]), -1)
        if not rest._possible():
            raise DataError(
                f"removing {show(list(each(xs)))} from {s} leaves a statistic that no data could "
                "have; remove only items that were added, and each only once"
            )
        return rest

    def scale_ss(self, s: E, factor: float, /) -> E:
        """The statistic in which every item's weight is multiplied by the factor."""
        return self._own(s)._faded(non_negative("the factor", factor))

    def _positive_if_given(self, *names: str) -> None:
        """Check these optional fields, and keep them as plain floats."""
        for name in names:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, positive(name, value))

    def _quiet_lprs(self, theta: Theta, values: Floats) -> Floats:
        with np.errstate(over="ignore"):  # a density too small for a double has a log of -inf
            return self._lprs(theta, values)

    def _summarise(self, values: Floats, weights: Floats | None) -> E:
        return self._empty._of(self._features(values), weights)

    def _combine(self, s: E, other: E, sign: int) -> E:
        return self._own(s)._plus(other, sign)

    def _own(self, s: E) -> E:
        """The statistic, checked to be of this model."""
        if not isinstance(s, Statistic) or s._shape() != self._empty._shape():
            raise DataError(f"{show(s)} is not a statistic of {self}; make one with its ss(...)")
        return s

    def _some(self, s: E) -> E:
        """The statistic, checked to be of this model and not empty."""
        if not self._own(s).numerators[0]:
            raise DataError(
                f"{type(self).__name__} has no estimate from no data; add items, or test s.n"
            )
        return s


@dataclass(frozen=True)
class CodedFamily(ExactFamily[X_contra, Theta, E]):
    """A family that also has a message length and an evidence, once data has fixed its priors."""

    _code: Code | None = field(default=None, kw_only=True, repr=False)
    _prior: Prior[E] | None = field(default=None, kw_only=True, repr=False)

    _prior_items: ClassVar[float] = 2.0
    """The imaginary items that calibration keeps, which say how far centring moves the prior."""
    _usual_weights: ClassVar[tuple[float, ...]] = ()
    """What the prior is worth, as ``_worth`` counts, if that is not simply its imaginary items.
    A second weight is about the variance."""
    _root_share: ClassVar[float] = 0.0
    """How much of the root's prior stays in one that is centred anew."""
    _has_units: ClassVar[bool] = True
    """If not, the family has priors before it is calibrated."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__repr__ = CodedFamily._shown  # type: ignore[method-assign, assignment]

    def _call(self) -> str:
        shown = (f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if f.repr)
        return f"{type(self).__name__}({', '.join(shown)})"

    def _shown(self) -> str:
        if (prior := self._prior) is None or not prior.weights:
            return self._call()
        return f"with_prior({self._call()}, {prior.imagined})" if prior.stated else f"<{self}>"

    def __str__(self) -> str:
        if (prior := self._prior) is None or prior.stated:
            return repr(self)
        kind, centre = "fitted" if prior.weights else "calibrated", brief(self.mle(prior.imagined))
        return f"{self._call()} with a {kind} prior of weight {brief(self._weights)} at {centre}"

    def _calibrated(self, values: Floats) -> Self:
        """The model with its code, and any resolution, fixed by some values."""
        return self

    @abstractmethod
    def _form_of(self, values: Floats) -> FloatForm[Theta, E]:
        """The float form of checked values. With no values, its units must suit the prior."""

    def _log_base(self, s: E) -> float:
        """The sum of the form's ``bases`` over these items."""
        return 0.0

    def _smoothing(self) -> E:
        """Items to add to the data when it sets the prior, so that no outcome is impossible."""
        return self._empty

    def stack(self, xs: Batch[X_contra], /) -> Stack[Theta, E]:
        """One entry for each item."""
        values = self._read(xs)
        form, said = self._form_of(values), describe(self)
        if said.support == "reals" and said.resolution is None:
            form = replace(form, blocks=tuple(replace(b, floorless=True) for b in form.blocks))
        bases, lprs = form.bases and cache(form.bases), partial(self._quiet_lprs, values=values)
        return stack_of(
            replace(form, bases=bases, lprs=lprs, source=xs, runs=self._ss_of_runs), self
        )

    def _form_for(self, s: E) -> FloatForm[Theta, E]:
        """A form of no values, whose state can hold this statistic."""
        return self._form_of(self._read([]))

    def calibrated(self, xs: Batch[X_contra], /) -> Self:
        """The model with its resolution and its priors fixed. What is already fixed stays."""
        return self._fitted_to(self._read(xs), None)

    def calibrated_on(self, xs: Batch[X_contra], weights: Batch[Real], /) -> Self:
        """``calibrated``, where each item counts as often as its weight says."""
        require_aligned(xs=xs, weights=weights)
        values = self._read(xs)
        own = as_weights(weights, len(values))
        if (own == 1).all():
            return self._fitted_to(values, None)
        return self._fitted_to(values[own > 0], own[own > 0])

    def _fitted_to(self, values: Floats, weights: Floats | None) -> Self:
        if not len(values):
            return self
        model = self._calibrated(repeated(values, weights)) if self._code is None else self
        prior = self._prior or model._prior_from(model._summarise(values, weights))
        return model if prior is model._prior else replace(model, _prior=prior)

    def message_length(self, s: E, /) -> float:
        """The nats that it takes to state the mle, and then the data (Wallace and Freeman)."""
        if not self._own(s).numerators[0]:
            return 0.0
        if self._code is None:
            raise self._uncalibrated("message length", "message_length")
        return two_part_length(*self._code, s.n, -self.ll(s, self.mle(s)))

    def log_evidence(self, s: E, /) -> float:
        """The log of the marginal likelihood: the likelihood, averaged over the prior."""
        if not self._own(s).numerators[0]:
            return 0.0
        self._required_prior("log_evidence")
        form = self._form_for(s)
        cost = float(costs_of(form, form.state(s)[:, None], EVIDENCE)[0])
        return self._log_base(s) - s.n * sum(block.left_out for block in form.blocks) - cost

    def posterior_mean(self, s: E, /) -> Theta:
        """The estimate from these items and the prior's imaginary ones. Nothing is ruled out."""
        return self.mle(self._posterior(s))

    def centred_on(self, s: E, /) -> Self:
        """The model with its prior moved toward these items, and no stronger than it was."""
        prior, share = self._required_prior("centred_on"), self._root_share
        if prior.weights:
            return self
        posterior = self.merge_ss(prior.imagined, s)
        moved = posterior._scaled((1 - share) * prior.imagined.n / posterior.n)
        imagined = self.merge_ss(moved, prior.root._scaled(share))
        return replace(self, _prior=Prior(imagined, prior.root))

    def with_prior(self, s: E, /) -> Self:
        """The model with exactly this prior, which no calibration, centring or fitting changes."""
        try:
            model = replace(self, _prior=Prior(self._some(s), s, self._weights_of(s), stated=True))
            proper = math.isfinite(model.log_evidence(s) + self.ll(s, self.mle(s)))
        except (DataError, ArithmeticError) as error:
            raise ParameterError(f"the prior {show(s)} is improper: {error}") from error
        if not (proper and s._has_spread()):
            raise ParameterError(
                f"the prior {show(s)} is improper, since its items lack some outcome or have no "
                "spread; add imaginary items that differ from them, with small weights if you like"
            )
        return model

    def fit_prior(self, statistics: Sequence[E], /) -> Self:
        """The model with the prior under which these parts have the greatest total evidence."""
        parts = [s for s in statistics if self._own(s).numerators[0]]
        if (prior := self._known_prior()) is None or prior.stated or len(parts) < 2:
            return self
        return replace(
            self, _prior=self._fitted_prior(prior, parts[:: 1 + len(parts) // _MOST_PARTS])
        )

    def _fitted_prior(self, prior: Prior[E], parts: Sequence[E]) -> Prior[E]:
        centre = self._centre(prior.root, parts)
        weights, stretches = self._best_weights(centre, parts)
        imagined = self._stretched(centre, stretches)
        imagined = imagined._scaled(weights[0] / self._worth(imagined))
        return Prior(imagined, imagined, tuple(weights))

    def _best_weights(self, centre: E, parts: Sequence[E]) -> tuple[list[float], list[float]]:
        """The weights of all the blocks, and the factor on the spread of each."""
        form, worth = self._form_for(centre), self._worth(centre)
        states = np.column_stack(list(map(form.state, parts)))
        states = scaled(form, states, np.minimum(MOST_ITEMS / states[0], 1.0))
        narrow = self._stretched(centre, [0.0] * len(form.blocks))
        centres = scaled(form, np.column_stack([form.state(narrow), form.state(centre)]), 1 / worth)
        usual = self._likely_weights(centre)
        found = [
            best_prior(b, states[own], centres[own], usual, worth / centre.n)
            for b, own in zip(form.blocks, form.fields, strict=True)
        ]
        return [weight for own, _ in found for weight in own], [stretch for _, stretch in found]

    def _likely_weights(self, centre: E) -> Sequence[float]:
        """The weights that a fitted prior keeps, unless the parts speak for others."""
        return self._usual_weights or (self._prior_items,)

    def _centre(self, overall: E, parts: Sequence[E]) -> E:
        """The items on which a fitted prior is centred, from the calibrated prior's."""
        return overall

    def _stretched(self, centre: E, factors: Sequence[float]) -> E:
        """Those items with the spread of each block multiplied, if the family has a spread."""
        return centre

    def _worth(self, s: E) -> float:
        """The weight of these items as a prior: their number, or their events or trials."""
        return s.n

    def _weights_of(self, s: E) -> tuple[float, ...]:
        """The weights at which a prior is exactly these items."""
        return (float(self._worth(s)), float(s.n))[: len(self._usual_weights) or 1]

    @property
    def _weights(self) -> tuple[float, ...]:
        prior = self._prior or Prior(self._empty, self._empty)
        return prior.weights or self._usual_weights or (prior.imagined.n or self._prior_items,)

    @property
    def _is_fitted(self) -> bool:
        return self._prior is not None and bool(self._prior.weights) and not self._prior.stated

    def _posterior(self, s: E) -> E:
        """The statistic of these items and the prior's."""
        imagined = self._required_prior("posterior_mean").imagined
        return self.merge_ss(s, imagined._scaled(self._weights[0] / self._worth(imagined)))

    def _prior_from(self, s: E) -> Prior[E]:
        smoothed = self.merge_ss(s, self._smoothing())
        imagined = smoothed._scaled(self._prior_items / smoothed.n)
        return Prior(imagined, imagined)

    def _known_prior(self) -> Prior[E] | None:
        return self._prior or (None if self._has_units else self._prior_from(self._empty))

    def _required_prior(self, method: str) -> Prior[E]:
        if (prior := self._known_prior()) is None:
            raise self._uncalibrated("prior", method)
        return prior

    def _block_prior(self, state: Callable[[E], Floats]) -> BlockPrior | None:
        """The prior in a float form, whose function from statistics to states is given."""
        if (prior := self._known_prior()) is None:
            return None
        own = state(prior.imagined)
        root = own if prior.root is prior.imagined else state(prior.root)
        return BlockPrior(own, root, 1.0 if prior.weights else self._root_share)

    def _uncalibrated(self, what: str, method: str) -> CapabilityError:
        return CapabilityError(
            f"{type(self).__name__} has no {what} until data fixes its scale; "
            f"use model.calibrated(xs).{method}(s)"
        )

    def _coded(self, code: Code) -> Self:
        return replace(self, _code=code)
