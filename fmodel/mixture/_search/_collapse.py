"""Telling a cluster from a component that has only wrapped itself around a few items.

A density grows without bound on tied or collinear items, so likelihood alone prefers such
components. The floor that calibration puts under the spread bounds the gain, but does not undo it.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic

import numpy as np

from fmodel.core import Bools, CapabilityError, Family, Floats, Ints, S, Theta, describe, width_of
from fmodel.core._batches import gaps, take
from fmodel.mixture._constants import (
    APART,
    CONTINUOUS,
    NO_ACCIDENT,
    ONE_VALUE,
    OVERSHOOT,
    ROUNDING_CELL,
)
from fmodel.mixture._observations import Leaf, Observations, observe, value_numbers


@dataclass(frozen=True)
class Collapse:
    """How far a fit owes its likelihood to ties."""

    components: tuple[int, ...] = ()
    """Those that are accidents of the data."""
    floored: float = 0.0
    """How many numbers in the data belong to components that rest on their floor."""
    luck: float = 0.0
    """The nats that come from copies, and from the sharpness of components with few items."""

    def unearned(self, *, strict: bool = False) -> float:
        """The nats to discount. ``strict`` is for judging whether to add a component."""
        return self.luck + self.floored * (ROUNDING_CELL if strict else OVERSHOOT)


@dataclass(frozen=True, eq=False)
class _Part:
    """An independent part of the family, uncalibrated: it shows where likelihood is unbounded."""

    leaf: Leaf
    values: Ints

    @cached_property
    def _whole(self) -> Bools:
        return self.leaf.present & ~gaps(self.leaf.items)

    def _best_ll(self, positions: Ints) -> float:
        """The greatest likelihood of these items, or NaN if they are too few to have one."""
        model = self.leaf.model
        s = model.ss(take(self.leaf.items, positions))
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                return model.ll(s, model.mle(s))
            except (ArithmeticError, ValueError):
                return math.nan
            except CapabilityError:  # it needs calibration for a shape, and not for a floor
                return 0.0

    def is_density(self, weights: Floats) -> bool:
        """Probabilities are bounded, so on them ties do no harm."""
        if describe(self.leaf.model).resolution is not None:
            return True
        repeats = np.bincount(self.values, weights * self._whole)[self.values]
        first = np.flatnonzero(self._whole)[:1]
        return self._best_ll(np.array([repeats.argmax()])) == math.inf or (
            len(first) > 0 and not self._best_ll(first) < math.inf
        )

    def floored(self, shares: Floats, masses: Floats) -> float:
        """The cells of a component, if only the floor keeps their likelihood finite."""
        model, masses = self.leaf.model, masses * self.leaf.present
        if _breadth(self.values, masses) < ONE_VALUE:
            return float(masses.sum()) * (width_of(model) or 1)
        if model.dof <= 2:  # too few parameters to collapse onto a line
            return 0.0
        core = np.flatnonzero(self.leaf.present & (shares >= shares[self.leaf.present].max() / 2))
        on_a_line = self._whole[core].all() and self._best_ll(core) == math.inf
        return float(masses.sum()) if on_a_line else 0.0


def _breadth(values: Ints, masses: Floats) -> float:
    """The effective number of distinct values on which a component stands."""
    totals = np.bincount(values, masses)
    return float(totals.sum() ** 2 / max(totals @ totals, 1e-300))


@dataclass(frozen=True)
class CollapseCheck(Generic[Theta, S]):
    family: Family[Any, Theta, S]
    """As the user gave it, before calibration."""
    data: Observations[Any, Theta, S]

    @cached_property
    def _parts(self) -> list[_Part]:
        leaves = observe(self.family, self.data.items, once=True).reader.leaves
        return [_Part(leaf, value_numbers(leaf.items)) for leaf in leaves]

    @cached_property
    def _densities(self) -> list[_Part]:
        return [part for part in self._parts if part.is_density(self.data.weights)]

    @cached_property
    def _values(self) -> Ints:
        """The number of each item's value, as far as the model reads it."""
        columns = np.column_stack([part.values for part in self._parts])
        return np.unique(columns, axis=0, return_inverse=True)[1].ravel()

    @cached_property
    def _repeats(self) -> Floats:
        return np.bincount(self._values, self.data.weights).astype(np.float64)

    @property
    def distinct(self) -> int:
        return int(np.count_nonzero(self._repeats))

    @property
    def _no_accident(self) -> float:
        return max(NO_ACCIDENT[0], NO_ACCIDENT[1] * self.data.n)

    def spike(self) -> Bools | None:
        """The items at the commonest value, if they are enough to deserve a component."""
        common = self._repeats.max() >= self._no_accident and self.distinct > 1
        return self._values == self._repeats.argmax() if common and self._densities else None

    def of(self, thetas: Sequence[Theta], expect: Callable[[], tuple[Floats, Floats]]) -> Collapse:
        """The judgement of a fit, for which ``expect`` gives the E-step."""
        if not self._densities:
            return Collapse()
        densities, shares = expect()
        if not np.isfinite(densities).all():
            return Collapse()
        masses, enough = shares * self.data.weights, self._enough(len(shares))
        small = np.flatnonzero(masses.sum(axis=1) < self._no_accident).tolist()
        thin = [j for j in small if _breadth(self._values, masses[j]) < enough]
        collapsed, luck = self._thin_ones(thetas, thin, small, masses) if thin else ((), 0.0)
        floored = sum(sum(map(part.floored, shares, masses)) for part in self._densities)
        return Collapse(collapsed, floored, luck + self._copying(densities))

    def _enough(self, k: int) -> float:
        """The distinct values that a component should stand on: a few more than its parameters.

        Where the data cannot spare so many, it is a quarter of an equal share, but still more than
        a covariance of that many parameters needs in order not to be singular.
        """
        dof = self.family.dof
        spared = max(self.data.n / (4 * k), math.sqrt(2 * dof) + 0.5)
        return min(1.4 * dof, dof + 2, spared) if k > 1 else 0.0

    def _thin_ones(
        self, thetas: Sequence[Theta], thin: list[int], small: list[int], masses: Floats
    ) -> tuple[tuple[int, ...], float]:
        """Those that do not stand apart; and what they all gain by being the sharpest.

        They are held against the large components, if any, since a small one may be sharp by luck.
        """
        lprs, masses = (a[:, self.data.present] for a in (self.data.log_densities(thetas), masses))
        owners = masses.argmax(axis=0)

        def apart(j: int) -> bool:
            own, best = owners == j, np.delete(lprs, j, axis=0).max(axis=0)
            if own.all() or not own.any():
                return bool(own.all())
            return bool(np.median(best[own]) < best[~own].min() - APART)

        unsure = small if len(small) < len(lprs) else thin
        sharpest = math.inf if len(thin) == len(lprs) else np.delete(lprs, unsure, axis=0).max()
        luck = float((masses[thin] * np.maximum(lprs[thin] - sharpest, 0)).sum())
        return tuple(j for j in thin if not apart(j)), luck

    def _copying(self, densities: Floats) -> float:
        """Where ties are rare, what the copies of a value gain over as many ordinary items."""
        if np.mean(self._repeats[self._repeats > 0] < 2) < CONTINUOUS:
            return 0.0
        repeats, weights = self._repeats[self._values], self.data.weights
        copied = (repeats >= 3) & (repeats < self._no_accident)
        gains = (densities - densities @ weights / self.data.n) * weights
        return float(gains[copied] @ (1 - 1 / repeats[copied]))
