"""All of a ``Family`` that follows from an exact statistic; each family adds only its own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Self, TypeVar

import numpy as np

from fmodel._engine import SUMS, Block, Code, Cost, FloatForm, cost_address, two_part_length
from fmodel.core import Batch, CapabilityError, DataError, Floats, Real, Theta, X_contra, show
from fmodel.core._batches import as_weights, each
from fmodel.core._support import positive
from fmodel.models.statistics import Statistic

E = TypeVar("E", bound=Statistic)


@dataclass(frozen=True)
class ExactFamily(ABC, Generic[X_contra, Theta, E]):
    """A family says how to read a batch, and gives its density, its likelihood and its estimate."""

    _code: Code | None = field(default=None, kw_only=True, repr=False)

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
        return self._summarise(self._read(xs), None)

    def weighted_ss(self, xs: Batch[X_contra], weights: Batch[Real], /) -> E:
        """The statistic in which each item counts as often as its weight says."""
        values = self._read(xs)
        return self._summarise(values, as_weights(weights, len(values)))

    def add_ss(self, s: E, xs: Batch[X_contra], /) -> E:
        """The statistic with these items as well."""
        return self._combine(s, self.ss(xs), 1)

    def merge_ss(self, a: E, b: E, /) -> E:
        """The statistic of the items of both."""
        return self._combine(a, self._own(b), 1)

    def remove_ss(self, s: E, xs: Batch[X_contra], /) -> E:
        """The statistic without these items, which must have been added."""
        rest = self._combine(s, self.ss(xs), -1)
        if not rest._possible():
            raise DataError(
                f"removing {show(list(each(xs)))} from {s} leaves a statistic that no data could "
                "have; remove only items that were added, and each only once"
            )
        return rest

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

    def _sums_form(
        self,
        values: Floats,
        features: Floats,
        cost: Cost,
        bound: Cost | None = None,
        constants: Sequence[float] = (),
    ) -> FloatForm[Theta]:
        """The form over the first features of a ``Sums``; ``mle`` must not need the others."""
        width, address = 1 + features.shape[1], cost_address(cost, bound)
        rest = [0.0] * (len(self._empty.numerators) - width)
        return FloatForm(
            (Block(SUMS, features, width, address, constants, self._code),),
            mle=lambda state: self.mle(self._empty._of_numbers([*state.tolist(), *rest])),
            lprs=lambda theta: self._quiet_lprs(theta, values),
        )


@dataclass(frozen=True)
class CodedFamily(ExactFamily[X_contra, Theta, E]):
    """A family that also states a message length, once data has fixed the range of its prior."""

    @abstractmethod
    def _calibrated(self, values: Floats) -> Self:
        """The model with its code, and any resolution, fixed by some values."""

    def calibrated(self, xs: Batch[X_contra], /) -> Self:
        """The model with its resolution and its MML prior fixed. What is already fixed stays."""
        values = self._read(xs)
        return self._calibrated(values) if self._code is None and len(values) else self

    def message_length(self, s: E, /) -> float:
        """The nats that it takes to state the mle, and then the data (Wallace and Freeman)."""
        if not self._own(s).numerators[0]:
            return 0.0
        if self._code is None:
            raise CapabilityError(
                f"{type(self).__name__} has no message length until data fixes the range of its "
                "prior; use model.calibrated(xs).message_length(s)"
            )
        return two_part_length(*self._code, s.n, -self.ll(s, self.mle(s)))

    def _coded(self, code: Code) -> Self:
        return replace(self, _code=code)
