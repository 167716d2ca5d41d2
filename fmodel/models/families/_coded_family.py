"""What calibration adds to an exact family: its message length, its prior and its float form."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from typing import ClassVar, Self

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
    describe,
    require_aligned,
    show,
)
from fmodel.core._batches import as_weights
from fmodel.core._display import brief
from fmodel.models.families._calibration import repeated
from fmodel.models.families._family import ExactFamily
from fmodel.models.families._prior import Prior, best_prior
from fmodel.models.statistics import E

_MOST_PARTS = 256  # that a prior is fitted to; more would not change it


@dataclass(frozen=True, repr=False)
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

    def _call(self) -> str:
        shown = (f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if f.repr)
        return f"{type(self).__name__}({', '.join(shown)})"

    def __repr__(self) -> str:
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
        form, description = self._form_of(values), describe(self)
        if description.support == "reals" and description.resolution is None:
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
        """The model with its prior moved toward these items, and no stronger than it was.

        A model that has no prior yet gets the one that calibration on these items would give.
        """
        if self._known_prior() is None and self._has_peak(self.merge_ss(s, self._smoothing())):
            return replace(self, _prior=self._prior_from(s))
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
            model = replace(
                self, _prior=Prior(self._nonempty(s), s, self._weights_of(s), stated=True)
            )
            proper = math.isfinite(model.log_evidence(s)) and self._has_peak(s)
        except (DataError, ArithmeticError) as error:
            raise ParameterError(f"the prior {show(s)} is improper: {error}") from error
        if not proper:
            raise ParameterError(
                f"the prior {show(s)} is improper, since its items lack some outcome or have no "
                "spread; add imaginary items that differ from them, with small weights if you like"
            )
        return model

    def _has_peak(self, s: E) -> bool:
        return bool(s.n) and math.isfinite(self.ll(s, self.mle(s))) and s._has_spread()

    def fit_prior(self, statistics: Sequence[E], /) -> Self:
        """The model with the prior under which these parts have the greatest total evidence."""
        parts = [s for s in statistics if self._own(s).numerators[0]]
        if (prior := self._known_prior()) is None or prior.stated or len(parts) < 2:
            return self
        some = parts[:: 1 + len(parts) // _MOST_PARTS]
        return replace(self, _prior=self._fitted_prior(prior, some))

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
