"""The ways in which the parts of a model read their items. All give the same answers.

A product is read part by part, so that each part takes the quickest way that it allows. Every
method works on all the components at once: ``weights`` has one row for each.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from operator import iadd
from typing import Any, Generic, TypeAlias, TypeVar, cast

import numpy as np

from fmodel._engine import COST, TALLY, Block, FloatForm, Quadratic, choose_path, quadratic, weigher
from fmodel.core import (
    Bools,
    Composite,
    DataError,
    Floats,
    Ints,
    Part,
    calibrate,
    composite,
    present,
    starting_from,
    width_of,
)
from fmodel.core._batches import Items, as_items, as_rows, reals_with_gaps
from fmodel.mixture._observations._partial_rows import PartialRows, statistic_of_moments

Thetas: TypeAlias = Sequence[Any]
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Deferred(Thetas, Generic[T]):
    """Thetas that are made only if someone asks. The next E-step reads their ``source`` instead."""

    reader: object
    source: T
    size: int
    make: Callable[[int], object]

    @cached_property
    def _made(self) -> tuple[object, ...]:
        return tuple(map(self.make, range(self.size)))

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, where: int | slice, /) -> Any:
        return self._made[where]


@dataclass(frozen=True, eq=False)
class Leaf:
    """Any family, read through its exact statistic."""

    model: Part
    items: Items[Any]

    @cached_property
    def present(self) -> Bools:
        return present(self.model, self.items)

    @property
    def leaves(self) -> tuple["Leaf", ...]:
        return (self,)

    def log_densities(self, thetas: Thetas) -> Floats:
        return np.array([self.model.lprs(theta, self.items) for theta in thetas], dtype=np.float64)

    def terms(self, thetas: Thetas) -> Iterator[Floats]:
        """The log-densities of each leaf."""
        yield self.log_densities(thetas)

    def statistics(self, weights: Floats, current: Thetas | None) -> Sequence[Any]:
        return [self.model.weighted_ss(self.items, own) for own in weights]

    def mles(self, weights: Floats, current: Thetas | None) -> Thetas:
        if current is not None and not self.model.dof:
            return current
        statistics = self.statistics(weights, current)
        if current is None:
            return list(map(self.model.mle, statistics))
        return [
            starting_from(self.model, near).mle(s)
            for near, s in zip(current, statistics, strict=True)
        ]

    def calibrated(self, weights: Floats | None) -> Part:
        return calibrate(self.model, self.items, weights)


@dataclass(frozen=True, eq=False)
class FloatLeaf(Leaf):
    """A family with a float form. Where its blocks allow, EM goes from state to state."""

    form: FloatForm[Any, Any]

    @cached_property
    def _states(self) -> Callable[[Floats], Floats]:
        return weigher(self.form)

    @cached_property
    def fitted(self) -> list[Callable[[Floats], Floats]]:
        """``_fitted_lprs`` of each block, if all have it."""
        found = [own for own in map(_fitted_lprs, self.form.blocks) if own is not None]
        return found if len(found) == len(self.form.blocks) else []

    @cached_property
    def _counts(self) -> Ints:
        """Where each block's count stands in a state."""
        return np.array([own.start for own in self.form.fields])

    @cached_property
    def _log_bases(self) -> Floats | None:
        bases = self.form.log_bases()
        return bases if bases.any() else None

    def log_densities(self, thetas: Thetas) -> Floats:
        if not (isinstance(thetas, Deferred) and thetas.reader is self):
            return self._at_thetas(thetas)
        states: Floats = thetas.source
        full = states[self._counts].all(axis=0)
        if full.all():
            return self._at_mles(states)
        found = np.empty((len(thetas), len(self.items)))
        found[full] = self._at_mles(states[:, full])
        found[~full] = self._at_thetas(list(map(thetas.make, np.flatnonzero(~full).tolist())))
        return found

    def _at_thetas(self, thetas: Thetas) -> Floats:
        assert self.form.lprs is not None
        return np.array(list(map(self.form.lprs, thetas)), dtype=np.float64)

    def _at_mles(self, states: Floats) -> Floats:
        """For states in which every block has items. Only the model knows the theta of others."""
        pairs = zip(self.fitted, self.form.fields, strict=True)
        with np.errstate(all="ignore"):
            found: Floats = reduce(iadd, [lprs(states[own]) for lprs, own in pairs])
        if self._log_bases is not None:
            found += self._log_bases
        return found

    def mles(self, weights: Floats, current: Thetas | None) -> Thetas:
        states = self._states(weights)
        if self.fitted and states[self._counts].all(axis=0).any():
            return Deferred(self, states, len(weights), lambda j: self.form.mle(states[:, j]))
        return [self.form.mle(state) for state in np.ascontiguousarray(states.T)]


def _fitted_lprs(block: Block) -> Callable[[Floats], Floats] | None:
    """From states to the log-densities at their mles, which are 0 for a skipped item."""
    skipped, formula = np.flatnonzero(np.isnan(block.items[:, 0])), block.fitted_lprs
    if block.shape == TALLY:  # a skipped item takes the total for its count
        fields = np.nan_to_num(block.items[:, 0] + 1).astype(np.int64)
        return lambda states: np.log(states / states[0]).T.take(fields, axis=1)
    if formula is None:
        return None
    columns, constants = np.ascontiguousarray(block.items.T), np.array(block.constants)

    def lprs(states: Floats) -> Floats:
        found = formula(states, columns, constants)
        if len(skipped):
            found[:, skipped] = 0.0
        return found

    return lprs


@dataclass(frozen=True, eq=False)
class PartialLeaf(Leaf):
    """``missing`` around a ``Quadratic`` family, which here uses the cells that a row has.

    A row's density is the marginal one. Its statistic is the one that it is expected to have under
    the component's current theta, as EM requires.
    """

    inner: Part
    rows: PartialRows

    @cached_property
    def present(self) -> Bools:
        return np.asarray(~np.isnan(self.rows.values).all(axis=1))

    def log_densities(self, thetas: Thetas) -> Floats:
        bells = map(quadratic(self.inner).bell, thetas)
        return np.array([self.rows.completed(bell).log_densities for bell in bells])

    def _moments(self, weights: Floats, current: Thetas | None) -> Iterator[tuple[Floats, Floats]]:
        family = quadratic(self.inner)
        for j, own in enumerate(weights * self.present):
            own = own / own.sum() if own.any() else self.present / self.present.sum()
            if current is None:
                theta = family.mle_of_moments(*self.rows.column_moments(own))
            else:
                theta = current[j]
            yield self.rows.moments(family.bell(theta), own)

    def statistics(self, weights: Floats, current: Thetas | None) -> Sequence[Any]:
        pairs = zip((weights @ self.present).tolist(), self._moments(weights, current), strict=True)
        return [statistic_of_moments(self.inner, n, *moments, as_rows=True) for n, moments in pairs]

    def mles(self, weights: Floats, current: Thetas | None) -> Thetas:
        mle = quadratic(self.inner).mle_of_moments
        return [mle(*moments) for moments in self._moments(weights, current)]

    def calibrated(self, weights: Floats | None) -> Part:
        """The whole rows may be too few to show a resolution, so the others borrow cells."""
        if (empty := np.isnan(self.rows.values).all(axis=0)).any():
            name = as_rows(self.items, self.rows.values.shape[1]).names[empty.argmax()]
            raise DataError(f"column {name} holds only missing values; leave it out of the model")
        own = None if weights is None else weights[self.present]
        return calibrate(self.model, self.rows.borrowed()[self.present], own)


@dataclass(frozen=True, eq=False)
class Branch:
    """A combinator, with a reader for each part. On its own, all its parts see every item."""

    model: Composite[Any, Any, Any]
    readers: tuple["Leaf | Branch", ...]

    @cached_property
    def present(self) -> Bools:
        return reduce(np.logical_or, (reader.present for reader in self.readers))

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(chain.from_iterable(reader.leaves for reader in self.readers))

    def split(self, thetas: Thetas | None) -> Iterator[tuple["Leaf | Branch", Any]]:
        """Each reader, with its own thetas."""
        if thetas is None:
            return ((reader, None) for reader in self.readers)
        if isinstance(thetas, Deferred) and thetas.reader is self:
            return zip(self.readers, thetas.source, strict=True)
        entries = zip(*map(self.model.split_theta, thetas), strict=True)
        return zip(self.readers, entries, strict=True)

    def terms(self, thetas: Thetas) -> Iterator[Floats]:
        return chain.from_iterable(reader.terms(own) for reader, own in self.split(thetas))

    def statistics(self, weights: Floats, current: Thetas | None) -> Sequence[Any]:
        found = (reader.statistics(weights, own) for reader, own in self.split(current))
        return list(map(self.model.join_ss, zip(*found, strict=True)))

    def mles(self, weights: Floats, current: Thetas | None) -> Thetas:
        return self.joined([weights] * len(self.readers), current)

    def joined(self, weights: Sequence[Floats], current: Thetas | None) -> Thetas:
        """The thetas, from each part's own weights."""
        pairs, join = zip(self.split(current), weights, strict=True), self.model.join_theta
        found = [reader.mles(shares, own) for (reader, own), shares in pairs]
        return Deferred(self, found, len(weights[0]), lambda j: join([own[j] for own in found]))

    def calibrated(self, weights: Floats | None) -> Part:
        return cast(Part, self.model.with_parts([own.calibrated(weights) for own in self.readers]))


@dataclass(frozen=True, eq=False)
class SharedLeaf(Leaf):
    """A combinator whose parts see only some of the items, which are shared out just once."""

    parts: Branch
    places: tuple[Ints | slice, ...]

    def log_densities(self, thetas: Thetas) -> Floats:
        total = np.zeros((len(thetas), len(self.items)))
        for place, (reader, own) in zip(self.places, self.parts.split(thetas), strict=True):
            total[:, place] += reduce(np.add, reader.terms(own))
        return total

    def mles(self, weights: Floats, current: Thetas | None) -> Thetas:
        """Only the combinator knows the theta of a part that has no items."""
        shares = [weights[:, place] for place in self.places]
        if not all(own.any(axis=1).all() for own in shares):
            return super().mles(weights, current)
        return self.parts.joined(shares, current)


def has_partial_rows(reader: Leaf | Branch) -> bool:
    return any(isinstance(leaf, PartialLeaf) for leaf in reader.leaves)


def _partial_leaf(model: Part, items: Items[Any]) -> PartialLeaf | None:
    """The reader of rows that lack some of their cells, if there are any and the family can."""
    whole = composite(model)
    inner = whole.parts[0] if whole is not None and whole.spans == [slice(None)] else None
    if not isinstance(inner, Quadratic) or (width := width_of(model) or 1) == 1:
        return None
    values = np.column_stack([reals_with_gaps(own) for own in as_rows(items, width).columns])
    partial = (np.isnan(values).sum(axis=1) % width).any()
    return PartialLeaf(model, items, cast(Part, inner), PartialRows(values)) if partial else None


def reader_of(model: Part, items: Items[Any], *, once: bool) -> Leaf | Branch:
    """A float form takes time to make, so it is of no use for items that are read ``once``."""
    shares = () if (whole := composite(model)) is None else whole.shares(items)

    def parts(whole: Composite[Any, Any, Any]) -> Branch:
        pairs = zip(whole.parts, (as_items(share.items) for share in shares), strict=True)
        return Branch(whole, tuple(reader_of(part, own, once=once) for part, own in pairs))

    if whole is not None and all(share.positions is None for share in shares):
        return parts(whole)
    if (partial := _partial_leaf(model, items)) is not None:
        return partial
    form = None if once else choose_path(model, items, COST, lambda form: -math.inf).form
    leaf = Leaf(model, items) if form is None else FloatLeaf(model, items, form)
    if whole is None or once or (isinstance(leaf, FloatLeaf) and leaf.fitted):
        return leaf
    if not all(len(share.items) for share in shares) or has_partial_rows(inner := parts(whole)):
        return leaf
    return SharedLeaf(model, items, inner, tuple(share.where for share in shares))
