"""Telling a cluster from a component that has only wrapped itself around a few items.

A density grows without bound on tied or collinear items, so likelihood alone prefers such
components. The floor that calibration puts under the spread bounds the gain, but does not undo it.
"""

import math
import warnings
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic

import numpy as np

from fmodel.core import Family, Floats
from fmodel.core._batch import Items, each, gaps, is_gap, is_row, take
from fmodel.core._types import Ints, S, Theta, X
from fmodel.mixture._em import Parameters, share_out
from fmodel.mixture._views import View

_APART = 10.0
"""Items stand apart when the other components find them this many nats less likely than any of
their own. The next value on a grid lies only 6 nats from a Gaussian at its floor."""

_ROUNDING = 0.5
"""The nats that a Gaussian at its floor loses if an item may lie anywhere in its rounding cell."""


def _key(x: Any) -> Hashable:
    if isinstance(x, Mapping):
        return tuple((name, _key(value)) for name, value in x.items())
    if is_row(x):
        return tuple(map(_key, each(x)))
    return None if is_gap(x) else x if isinstance(x, Hashable) else repr(x)


def value_numbers(items: Items[object]) -> Iterator[int]:
    """For each item the number of its value, where values are numbered as they first appear."""
    seen: dict[Hashable, int] = {}
    keys = map(_key, each(items))
    return (seen.setdefault(key, len(seen)) for key in keys)


@dataclass(frozen=True)
class Verdict:
    collapsed: tuple[int, ...]
    """The components that are accidents of the data."""
    unearned: float
    """The nats of likelihood that come from taking rounded values as exact."""


@dataclass(frozen=True)
class Inspector(Generic[X, Theta, S]):
    family: Family[X, Theta, S]
    """As the user gave it: without the floor, it shows where the likelihood is unbounded."""
    items: Items[X]
    view: View[Theta]

    @cached_property
    def values(self) -> Ints:
        return np.fromiter(value_numbers(self.items), np.int64, len(self.items))

    @property
    def distinct(self) -> int:
        return int(self.values.max()) + 1

    @cached_property
    def _can_collapse(self) -> bool:
        """Whether the family is a density. A probability is at most 1, so ties cannot mislead it."""
        if getattr(self.family, "resolution", None) is not None:
            return True
        whole = np.flatnonzero(~gaps(self.items))
        commonest = np.argmax(np.bincount(self.values)[self.values], keepdims=True)
        return self._best_ll(commonest) == math.inf or (
            len(whole) > 0 and not self._best_ll(whole[:1]) < math.inf
        )

    def _best_ll(self, positions: Ints) -> float:
        """The greatest likelihood of these items, or NaN if they are too few to have one."""
        s = self.family.ss(take(self.items, positions))
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                return self.family.ll(s, self.family.mle(s))
            except (ArithmeticError, ValueError):
                return math.nan

    def verdict(self, at: Parameters[Theta]) -> Verdict:
        k, n = len(at.components), len(self.items)
        if not self._can_collapse:
            return Verdict((), 0.0)
        _, shares = share_out(at, self.view.lprs)
        owners = shares.argmax(axis=0)
        enough = min(self.family.dof + 0.5, max(n / (4 * k), 1.5))
        collapsed = tuple(
            j
            for j, own in enumerate(shares if k > 1 else ())
            if self._breadth(own) < enough
            and own.sum() < max(30, n / 10)
            and not self._apart(at, j, owners)
        )
        members = (np.flatnonzero(owners == j) for j in np.unique(owners))
        return Verdict(collapsed, _ROUNDING * sum(map(len, filter(self._flat, members))))

    def _breadth(self, shares: Floats) -> float:
        """The effective number of distinct values on which a component stands."""
        masses = np.bincount(self.values, shares)
        return float(masses.sum() ** 2 / max(masses @ masses, 1e-300))

    def _apart(self, at: Parameters[Theta], j: int, owners: Ints) -> bool:
        own = owners == j
        if own.all() or not own.any():
            return bool(own.all())
        others = [self.view.lprs(theta) for i, theta in enumerate(at.components) if i != j]
        best = np.max(others, axis=0)
        return bool(best[own].max() < best[~own].min() - _APART)

    def _flat(self, members: Ints) -> bool:
        """Whether only the floor keeps the likelihood of these items finite."""
        return np.ptp(self.values[members]) == 0 or self._best_ll(members) == math.inf
