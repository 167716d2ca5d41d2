"""All of a ``Family`` that follows from a density and a way to fit it, with no fixed statistic.

The prior is Jeffreys', times the likelihood of two imaginary items that are spread as the data is.
With ``L`` for ``ll`` at the mle, Laplace's approximation to the log evidence of n items is::

    L(the items and the imaginary ones) - L(the imaginary ones) - dof / 2 * ln(1 + n / 2)

A stated or a fitted prior has its own weight in place of the 2.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Generic, Self

import numpy as np

from fmodel._engine import UNFIT, uncertainty
from fmodel.core import Batch, DataError, Floats, ParameterError, Real, Theta, X, describe
from fmodel.core._batches import reals, take
from fmodel.core._display import brief
from fmodel.core._support import optional
from fmodel.models.families._calibration import resolution_of
from fmodel.models.families._optimiser import ThetaSpace, no_peak
from fmodel.models.families._prior import best_factors
from fmodel.models.statistics import Multiset, MultisetModel, listed, multiset, unplaced

_IMAGINED = 2.0  # the weight of the prior, in items
_EXAMPLES = 32  # for each parameter: the items among which that weight is shared
_PARTS = 16  # the most that the weight of a prior is fitted to, since each takes many searches
_CELLS = 8
_ERRORS = (np.arange(_CELLS) - (_CELLS - 1) / 2) / math.sqrt(_CELLS**2 - 1)
"""Evenly spaced errors of rounding to a step of 1, with the variance 1 / 12."""
_SINCE_3 = {"since": 3}


@dataclass(frozen=True)
class DensityFamily(MultisetModel[X, Theta], Generic[X, Theta]):
    """The base of a family whose statistic is the data. It is ``Bayesian`` once it is calibrated.

    A subclass is a frozen dataclass that gives ``dof``, ``read``, ``log_densities`` and ``fit``.
    """

    _imagined: Multiset[X] | None = field(default=None, kw_only=True, repr=False, metadata=_SINCE_3)
    _resolution: float | None = field(default=None, kw_only=True, repr=False, metadata=_SINCE_3)
    _near: Theta | None = field(default=None, kw_only=True, repr=False, metadata=_SINCE_3)
    _prior_is: str = field(default="calibrated", kw_only=True, repr=False, metadata=_SINCE_3)

    def __str__(self) -> str:
        if self._imagined is None:
            return repr(self)
        centre = brief(self._prior_peak[0])
        return f"{self!r} with a {self._prior_is} prior of weight {self._weight:.4g} at {centre}"

    if TYPE_CHECKING:

        @property
        def dof(self) -> int: ...

    @abstractmethod
    def fit(self, values: Any, weights: Floats, near: Theta | None, /) -> Theta:
        """The mle of weighted items that have been ``read``. ``near`` is a theta to start from."""

    @unplaced()
    def mle(self, s: Multiset[X], /) -> Theta:
        """The theta of greatest likelihood."""
        items, weights = listed(s)
        if not len(weights):
            raise DataError("the model has no estimate from no data; add items first")
        return self.fit(self.read(items), weights, self._start)

    def starting_from(self, theta: Theta, /) -> Self:
        """The same model, whose fits start from this theta."""
        model = replace(self, _near=theta)
        if self._imagined is not None:  # the prior is the same, and need not be fitted again
            vars(model)["_prior_peak"] = self._prior_peak
        return model

    def prepared(self, xs: Batch[X], /) -> Batch[X]:
        """The batch as ``read`` gives it."""
        values: Batch[X] = self.read(xs)
        return values

    def calibrated(self, xs: Batch[X], /) -> Self:
        """The model with its resolution and its prior fixed. What is already fixed stays."""
        return self._fitted_to(self.ss(xs))

    def calibrated_on(self, xs: Batch[X], weights: Batch[Real], /) -> Self:
        """``calibrated``, where each item counts as often as its weight says."""
        return self._fitted_to(self.weighted_ss(xs, weights))

    @optional
    def log_evidence(self, s: Multiset[X], /) -> float:
        """The log of the marginal likelihood, by Laplace's approximation."""
        if not (n := float(listed(s)[1].sum())):
            return 0.0
        return self._peak(s)[1] - self._prior_peak[1] - self.dof / 2 * math.log1p(n / self._weight)

    @optional
    def posterior_mean(self, s: Multiset[X], /) -> Theta:
        """The estimate from these items and the prior's imaginary ones."""
        return self._peak(s)[0]

    @optional
    def centred_on(self, s: Multiset[X], /) -> Self:
        """The model with its prior moved toward these items, and no stronger than it was."""
        if self._prior_is != "calibrated":
            return self
        imagined = self._thinned(*listed(multiset(*self._with_prior(s))))
        return replace(self, _imagined=imagined, _near=self._start)

    def with_prior(self, s: Multiset[X], /) -> Self:
        """The model with exactly this prior, which no calibration or centring changes."""
        try:
            uncertainty(self, s)
        except DataError as error:
            raise ParameterError(f"the prior {s} is improper: {error}") from error
        return replace(self, _imagined=s, _prior_is="stated")

    def fit_prior(self, statistics: Sequence[Multiset[X]], /) -> Self:
        """The model with the prior's weight at which these parts have the greatest evidence."""
        parts = [s for s in statistics if s.counts]
        if (imagined := self._imagined) is None or self._prior_is == "stated" or len(parts) < 2:
            return self

        model = replace(self, _prior_is="fitted", _near=self._start)

        def weighed(factor: float) -> Multiset[X]:
            return self.scale_ss(imagined, factor * _IMAGINED / imagined.n)

        @cache
        def cost(factor: float) -> float:
            log_evidence = replace(model, _imagined=weighed(factor)).log_evidence
            with suppress(DataError):
                return -sum(map(log_evidence, parts[:: 1 + len(parts) // _PARTS]))
            return math.inf

        (best,) = best_factors(lambda factors: np.array(list(map(cost, factors[0]))), 1)
        return replace(model, _imagined=weighed(best))

    def _why_not(self, method: str) -> str | None:
        if self._imagined is None:
            return f"the model has no prior until it has seen data; use calibrated(xs).{method}(s)"
        return None

    @property
    def _weight(self) -> float:
        assert self._imagined is not None
        return _IMAGINED if self._prior_is == "calibrated" else self._imagined.n

    @property
    def _start(self) -> Theta | None:
        known = self._near is not None or self._imagined is None
        return self._near if known else self._prior_peak[0]

    @cached_property
    def _prior_peak(self) -> tuple[Theta, float]:
        return self._best(*self._with_prior(Multiset({})), self._near)

    def _peak(self, s: Multiset[X]) -> tuple[Theta, float]:
        return self._best(*self._with_prior(s), self._start)

    @unplaced()
    def _best(self, values: Any, weights: Floats, near: Theta | None) -> tuple[Theta, float]:
        theta = self._posterior_fit(values, weights, near)
        return theta, float(weights @ self.log_densities(theta, values))

    def _posterior_fit(self, values: Any, weights: Floats, near: Theta | None) -> Theta:
        """``fit``, to items that include the prior's."""
        return self.fit(values, weights, near)

    def _with_prior(self, s: Multiset[X]) -> tuple[Any, Floats]:
        assert self._imagined is not None
        (items, weights), (imagined, shares) = listed(s), listed(self._imagined)
        items = items if len(items) else imagined[:0]
        arrays = isinstance(items, np.ndarray) and isinstance(imagined, np.ndarray)
        both = np.concatenate([items, imagined]) if arrays else [*items, *imagined]
        return self.read(both), np.append(weights, shares)

    def _fitted_to(self, s: Multiset[X]) -> Self:
        items, weights = listed(s)
        if not len(weights) or (self._imagined is not None and self._prior_is != "stated"):
            return self
        imagined = self._thinned(items, weights) if self._imagined is None else self._imagined
        resolution = self._resolution or self._resolution_of(items)
        return replace(self, _imagined=imagined, _resolution=resolution)

    def _resolution_of(self, items: Batch[X]) -> float | None:
        with suppress(DataError):  # the items are not real numbers
            return resolution_of(reals(items)) if describe(self).support != "counts" else None
        return None

    def _thinned(self, items: Any, weights: Floats) -> Multiset[X]:
        """Evenly spaced items, and those at the ends of each column, so that none is ruled out."""
        shares, count = weights / weights.sum(), _EXAMPLES * max(self.dof, 1)
        if len(weights) > count:
            picks = shares.cumsum().searchsorted((np.arange(count) + 0.5) / count)
            kept, ends = np.bincount(picks, minlength=len(shares)) / count, np.array([0, -1])
            if isinstance(items, np.ndarray):
                ends = np.append(items.argmin(axis=0), items.argmax(axis=0))
            kept[ends] = np.maximum(kept[ends], shares[ends])
            items, shares = take(items, np.flatnonzero(kept)), kept[kept > 0] / kept.sum()
        return multiset(items, _IMAGINED * shares)

    def _searched(
        self, space: ThetaSpace[Theta], values: Any, weights: Floats, near: Theta | None
    ) -> Theta:
        """The mle, by a numerical search.

        On tied numbers a density can narrow without end. A calibrated model then takes each number
        to be spread as widely as its rounding error.
        """

        def ll(items: Any, shares: Floats) -> Callable[[Theta], float]:
            return lambda theta: float(shares @ self.log_densities(theta, items))

        def spiked(theta: Theta) -> bool:
            """Whether some item is likelier than anything that was rounded to the step can be."""
            with suppress(*UNFIT), np.errstate(all="ignore"):
                return bool(self.log_densities(theta, values).max() > 1 - min(math.log(step), 0))
            return False

        shares, step = weights / weights.sum(), self._resolution or 0.0
        if step:
            theta, converged = space.peak(ll(values, shares), near, spiked)
            if converged and not spiked(theta):
                return theta
            with suppress(*UNFIT):
                spread = self.read(np.add.outer(step * _ERRORS, values).ravel())
                theta, converged = space.peak(ll(spread, np.tile(shares, _CELLS) / _CELLS), near)
                if converged:
                    return theta
        theta, converged = space.peak(ll(values, shares), near)
        if not converged:
            raise no_peak(theta)
        return theta
