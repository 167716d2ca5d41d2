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

from fmodel.core import Bools, Family, Floats, Ints, S, Theta, X
from fmodel.core._batches import Items, each, gaps, is_gap, is_row, take
from fmodel.mixture._em import Parameters, share_out
from fmodel.mixture._views import View

_APART = 10.0
"""Items stand apart when the other components find them this many nats less likely than any of
their own. The next value on a grid lies only 6 nats from a Gaussian at its floor."""

_OVERSHOOT = math.log(12 / math.tau) / 2
"""The nats by which a Gaussian at its floor overstates the probability of a rounded value."""

_ROUNDING = 0.5
"""The nats that a Gaussian at its floor loses if an item may lie anywhere in its rounding cell."""


def _key(x: Any) -> Hashable:
    if isinstance(x, float | int | str):
        return x if x == x else None
    if isinstance(x, np.ndarray | tuple | list):
        return _key(x.tolist()) if isinstance(x, np.ndarray) else tuple(map(_key, x))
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
    collapsed: tuple[int, ...] = ()
    """The components that are accidents of the data."""
    floored: float = 0.0
    """How many numbers in the data belong to components that rest on their floor."""
    luck: float = 0.0
    """The nats that come from copies, and from the sharpness of components with few items."""

    def unearned(self, *, strict: bool = False) -> float:
        """The nats to discount. ``strict`` is for judging whether to add a component."""
        return self.luck + self.floored * (_ROUNDING if strict else _OVERSHOOT)


@dataclass(frozen=True)
class Inspector(Generic[X, Theta, S]):
    family: Family[X, Theta, S]
    """As the user gave it: without the floor, it shows where the likelihood is unbounded."""
    items: Items[X]
    view: View[Theta]

    @cached_property
    def values(self) -> Ints:
        return np.fromiter(value_numbers(self.items), np.int64, len(self.items))

    @cached_property
    def _repeats(self) -> Ints:
        return np.bincount(self.values)

    @property
    def distinct(self) -> int:
        return len(self._repeats)

    @cached_property
    def _can_collapse(self) -> bool:
        """Whether the family is a density. Probabilities are bounded, so ties do no harm."""
        if getattr(self.family, "resolution", None) is not None:
            return True
        whole = np.flatnonzero(~gaps(self.items))
        commonest = np.argmax(self._repeats[self.values], keepdims=True)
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

    @property
    def _no_accident(self) -> float:
        """So many items are a feature of the data, however few values they take."""
        return max(30, len(self.items) / 10)

    def atom(self) -> Bools | None:
        """The items at the commonest value, if they are enough to deserve a spike of their own."""
        members: Bools = self.values == self._repeats.argmax()
        return members if members.sum() >= self._no_accident and self._can_collapse else None

    def verdict(self, at: Parameters[Theta]) -> Verdict:
        k, n, dof = len(at.components), len(self.items), self.family.dof
        if not self._can_collapse:
            return Verdict()
        densities, shares = share_out(at, self.view.lprs)
        if not np.isfinite(densities).all():
            return Verdict()
        enough = min(1.4 * dof, dof + 2, max(n / (4 * k), 1.5)) if k > 1 else 0
        thin = [self._breadth(own) < enough and own.sum() < self._no_accident for own in shares]
        collapsed, luck = self._thin_ones(at, np.array(thin), shares) if any(thin) else ((), 0.0)
        return Verdict(collapsed, sum(map(self._floored, shares)), luck + self._copying(densities))

    def _breadth(self, shares: Floats) -> float:
        """The effective number of distinct values on which a component stands."""
        masses = np.bincount(self.values, shares)
        return float(masses.sum() ** 2 / max(masses @ masses, 1e-300))

    def _thin_ones(
        self, at: Parameters[Theta], thin: Bools, shares: Floats
    ) -> tuple[tuple[int, ...], float]:
        """Those that do not stand apart; and what they all gain by being the sharpest."""
        lprs, owners = np.array(list(map(self.view.lprs, at.components))), shares.argmax(axis=0)

        def apart(j: int) -> bool:
            own, best = owners == j, np.delete(lprs, j, axis=0).max(axis=0)
            if own.all() or not own.any():
                return bool(own.all())
            return bool(np.median(best[own]) < best[~own].min() - _APART)

        sharpest = math.inf if thin.all() else lprs[~thin].max()
        luck = float((shares[thin] * np.maximum(lprs[thin] - sharpest, 0)).sum())
        return tuple(j for j in np.flatnonzero(thin).tolist() if not apart(j)), luck

    def _floored(self, shares: Floats) -> float:
        """The cells of a component, if only the floor keeps their likelihood finite."""
        core, size = np.flatnonzero(shares >= shares.max() / 2), float(shares.sum())
        if np.ptp(self.values[core]) == 0:
            return size * (getattr(self.family, "width", None) or 1)
        return size if self._best_ll(core) == math.inf else 0.0

    def _copying(self, densities: Floats) -> float:
        """Where ties are rare, what the copies of a value gain over as many ordinary items."""
        repeats = self._repeats[self.values]
        copied = (repeats > 2) & (repeats < self._no_accident)
        if np.mean(self._repeats == 1) < 0.9:
            return 0.0
        return float((densities - densities.mean())[copied] @ (1 - 1 / repeats[copied]))
