"""All of a ``Family`` that follows from an exact statistic; each family adds only its own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic

import numpy as np

from fmodel.core import (
    Batch,
    DataError,
    Floats,
    Real,
    Theta,
    X_contra,
    bound_to,
    columns_in,
    remembering,
    require_aligned,
    require_same_columns,
    show,
)
from fmodel.core._batches import as_weights, each
from fmodel.core._support import non_negative, positive
from fmodel.models.statistics import E, Statistic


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

    def _nonempty(self, s: E) -> E:
        """The statistic, checked to be of this model and not empty."""
        if not self._own(s).numerators[0]:
            raise DataError(
                f"{type(self).__name__} has no estimate from no data; add items, or test s.n"
            )
        return s
