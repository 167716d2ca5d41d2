"""How much of a fit's likelihood is owed to ties, and not to clusters.

A density grows without bound on tied items. The resolution bounds it, and the search then credits
a component with no more than it could earn on new data. On the grid of the resolution its density
may sum to at most 1. If it stands on only a few distinct items, it counts as no sharper than the
large components are.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Generic, NamedTuple

import numpy as np

from fmodel._engine import Quadratic
from fmodel.core import Batch, Bools, Floats, Ints, Rows, S, Theta, X, describe
from fmodel.core._batches import Items, each, is_gap, is_row
from fmodel.mixture._em import Em, Parameters
from fmodel.mixture._readers import Branch, PartialReader, PartReader
from fmodel.mixture._starts import numeric_columns

_LARGE = (30, 0.1)
"""So many items, and such a share of all, are a feature of the data even if they are all equal."""
_EVEN = 0.35
"""If a rounded Gaussian's outermost values are this common beside its mode, more lie beyond."""
_MARGIN = 1.1
"""Scaled to sum to 1, a narrow Gaussian still differs from a rounded one by about 0.02 nats an
item. Charging this factor too much keeps components on single values from gaining that."""
_CONTINUOUS = 0.9
"""If this share of the values occur once, then three copies of a value are no coincidence."""
_APART = 10.0
"""Items stand apart when the other components find them this many nats less likely than any of
their own. The next value on a grid lies only 6 nats from a Gaussian at its floor."""


class Ties(NamedTuple):
    """What a fit owes to ties."""

    overshoot: float = 0.0
    """The nats by which its densities overstate the probabilities of rounded values."""
    chance: float = 0.0
    """The nats that come from copies, and from the sharpness of components with few items."""
    collapsed: tuple[int, ...] = ()
    """Those components that do not stand apart from the rest, and so are accidents."""

    @property
    def total(self) -> float:
        return self.overshoot + self.chance


def _overshoot(reader: PartReader, thetas: Batch[object], masses: Floats) -> float:
    """For all the items, the log of their component's sum over the grid, by Poisson's formula.

    A bell whose peak is p, in units of the resolution, sums to ``1 + 2 exp(-pi / p**2)``.
    """
    if isinstance(reader, Branch):
        return sum(_overshoot(part, own, masses[:, at]) for part, at, own in reader.split(thetas))
    model = reader.inner if isinstance(reader, PartialReader) else reader.model
    if (steps := describe(model).resolution) is None or not masses.size:
        return 0.0
    if isinstance(steps, tuple) and isinstance(model, Quadratic):
        axes = np.array([model.bell(theta).axes for theta in thetas]) * steps
        peaks = np.linalg.svd(axes / math.sqrt(math.tau), compute_uv=False)
    else:
        tops = reader.log_densities(thetas)[:, reader.present].max(axis=1, keepdims=True)
        peaks = np.exp(tops + np.log(steps).sum())
    with np.errstate(divide="ignore", over="ignore"):
        sums = np.maximum(1 + 2 * np.exp(-math.pi / peaks**2), peaks)
    return float(masses @ reader.present @ np.log(sums).sum(axis=1))


def _has_density(reader: PartReader) -> bool:
    """Whether only a resolution can bound some part's likelihood. Ties do probabilities no harm."""
    if isinstance(reader, Branch):
        return any(len(part.items) and _has_density(part) for part in reader.readers)
    if describe(model := reader.model).resolution is not None:
        return True
    try:
        with np.errstate(all="ignore"):
            return not model.ll(s := model.ss(reader.items[:1]), model.mle(s)) < math.inf
    except (ArithmeticError, ValueError):
        return True


@dataclass(frozen=True)
class TieCheck(Generic[X, Theta, S]):
    em: Em[X, Theta, S]

    @cached_property
    def _applies(self) -> bool:
        return _has_density(self.em.reader)

    @cached_property
    def _is_rounded(self) -> bool:
        """Whether some values may lie on a grid.

        Rounded data repeats its step, and thins out on both sides of its mode. So two values are
        exact levels, and so are a few common ones that do not thin out.
        """
        repeats, (items, share) = self._repeats[self._repeats > 0], _LARGE
        thins = repeats.max() > max(repeats[0], repeats[-1], repeats.min() / _EVEN)
        if len(repeats) < 3 or (len(repeats) <= 1 / share and repeats.min() >= items and not thins):
            return False
        steps = (np.diff(np.sort(column / 2)) for column in numeric_columns(self.em))
        return bool(repeats.max() > 1) or any((own == 0).any() for own in steps)

    @cached_property
    def _values(self) -> Ints:
        """The number of each item's value, as far as the model reads it."""
        return ranks(np.column_stack([ranks(part.items) for part in self.em.factors]))

    @cached_property
    def _repeats(self) -> Floats:
        return np.bincount(self._values, self.em.weights).astype(np.float64)

    @property
    def _large(self) -> float:
        return max(_LARGE[0], _LARGE[1] * self.em.n)

    def spike(self) -> Bools | None:
        """The items at the commonest value, if they are enough to deserve a component."""
        common = self._large <= self._repeats.max() < self.em.n
        return self._values == self._repeats.argmax() if common and self._applies else None

    def of(self, at: Parameters[Theta]) -> Ties:
        """The judgement of a fit."""
        if not self._applies:
            return Ties()
        thetas, (densities, shares) = at.components, self.em.expect(at)
        if not np.isfinite(densities).all():
            return Ties()
        masses = shares * self.em.weights
        overshoot = _overshoot(self.em.reader, thetas, masses) if self._is_rounded else 0.0
        small = np.flatnonzero(masses.sum(axis=1) < self._large).tolist()
        thin = [j for j in small if self._breadth(masses[j]) < self._enough(len(shares))]
        gain, collapsed = self._sharpness(thetas, thin, small, masses) if thin else (0.0, ())
        return Ties(_MARGIN * overshoot, gain + self._copying(densities), collapsed)

    def _copying(self, densities: Floats) -> float:
        """Where ties are rare, what the copies of a value gain over as many ordinary items."""
        if np.mean(self._repeats < 2) < _CONTINUOUS:
            return 0.0
        repeats, weights = self._repeats[self._values], self.em.weights
        copied = (repeats >= 3) & (repeats < self._large)
        gains = (densities - densities @ weights / self.em.n) * weights
        return float(gains[copied] @ (1 - 1 / repeats[copied]))

    def _breadth(self, masses: Floats) -> float:
        """The effective number of distinct values on which a component stands."""
        totals = np.bincount(self._values, masses)
        return float(totals.sum() ** 2 / max(totals @ totals, 1e-300))

    def _enough(self, k: int) -> float:
        """The distinct values that a component should stand on: a few more than its parameters.

        Where the data cannot spare so many, it is a quarter of an equal share, but still more than
        a covariance of that many parameters needs in order not to be singular.
        """
        dof = self.em.model.dof
        spared = max(self.em.n / (4 * k), math.sqrt(2 * dof) + 0.5)
        return min(1.4 * dof, dof + 2, spared) if k > 1 else 0.0

    def _sharpness(
        self, thetas: Batch[Theta], thin: list[int], small: list[int], masses: Floats
    ) -> tuple[float, tuple[int, ...]]:
        """What the thin components gain by being sharp, and which of them have collapsed.

        They are compared with the large components, if any, as a small one may be sharp too.
        """
        present = self.em.reader.present
        lprs, masses = self.em.log_densities(thetas)[:, present], masses[:, present]
        owners, all_thin = masses.argmax(axis=0), len(thin) == len(lprs)
        unsure = small if len(small) < len(lprs) else thin
        sharpest = math.inf if all_thin else np.delete(lprs, unsure, axis=0).max()
        gains = (masses * np.maximum(lprs - sharpest, 0)).sum(axis=1)

        def has_collapsed(j: int) -> bool:
            own, best = owners == j, np.delete(lprs, j, axis=0).max(axis=0)
            if own.all() or not own.any():
                return not own.any()
            size = masses[j].sum()
            by_chance = size < 2 * self._enough(len(lprs)) if all_thin else gains[j] > size / 2
            return bool(by_chance and np.median(best[own]) >= best[~own].min() - _APART)

        return float(gains[thin].sum()), tuple(filter(has_collapsed, thin))


def _key(seen: dict[object, int], x: object) -> tuple[object, ...]:
    """Equal items have equal keys, and any two keys can be compared."""
    if isinstance(x, float | int):
        return (0, x) if x == x else (4,)
    if isinstance(x, str):
        return 1, x
    if isinstance(x, np.ndarray | np.integer | np.bool_ | np.float32):
        return _key(seen, x.tolist())
    if isinstance(x, Iterable) and is_row(x):
        return 2, *(_key(seen, cell) for cell in (x.items() if isinstance(x, Mapping) else each(x)))
    text = "" if " at 0x" in repr(x) else repr(x)  # an address changes between runs
    try:
        return (4,) if is_gap(x) else (3, text, seen.setdefault(x, len(seen)))
    except TypeError:
        return 3, text, seen.setdefault(id(x), len(seen))


def ranks(items: Items[object]) -> Ints:
    """For each item, the place of its value among the distinct values."""
    if isinstance(items, Rows):
        return _ranks_of_rows(items.columns)
    with suppress(ValueError):  # rows of several lengths make no array
        text = isinstance(next(each(items), ""), str)
        if not text and (array := np.asarray(items)).dtype.kind in "biuf" and array.size:
            if array.ndim > 1:
                return _ranks_of_rows(array.reshape(len(array), -1).T)
            return np.unique(array, return_inverse=True)[1]
    keys = list(map(partial(_key, {}), each(items)))
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    return np.fromiter(map(places.__getitem__, keys), np.int64, len(keys))


def _ranks_of_rows(columns: Iterable[Items[object]]) -> Ints:
    rest = map(ranks, columns)
    found = next(rest)
    while found.max(initial=-1) + 1 < len(found) and (own := next(rest, None)) is not None:
        found = ranks(found * (own.max() + 1) + own)
    return found
