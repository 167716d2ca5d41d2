"""The ways in which a model reads its items for EM. All give the same answers.

A combinator is read part by part, so that each part takes the quickest way that it allows. Every
method works on all the components at once: ``weights`` has one row for each.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd
from typing import Any, Generic, TypeAlias, overload

import numpy as np

from fmodel._engine import COST, TALLY, Block, FloatForm, Quadratic, choose_path, quadratic, weigher
from fmodel.core import (
    Bools,
    Composite,
    DataError,
    Family,
    Floats,
    Ints,
    S,
    Theta,
    X,
    calibrate,
    composite,
    present,
    starting_from,
    width_of,
)
from fmodel.core._batches import Items, as_items, as_rows, reals_with_gaps
from fmodel.mixture._partial_rows import PartialRows, statistic_of_moments

PartReader: TypeAlias = "Reader[Any, Any, Any]"
"""That of a ``Part``, whose types only its combinator knows."""
Factor: TypeAlias = tuple[PartReader, Sequence[object]]


@dataclass(frozen=True, eq=False)
class Deferred(Sequence[Theta]):
    """Thetas that are made only if someone asks. The next E-step reads their sources instead."""

    reader: object
    size: int
    make: Callable[[int], Theta]
    states: Floats | None = None
    parts: Sequence[Sequence[object]] = ()

    @cached_property
    def _made(self) -> Sequence[Theta]:
        return tuple(map(self.make, range(self.size)))

    def __len__(self) -> int:
        return self.size

    @overload
    def __getitem__(self, where: int, /) -> Theta: ...
    @overload
    def __getitem__(self, where: slice, /) -> Sequence[Theta]: ...
    def __getitem__(self, where: int | slice, /) -> Theta | Sequence[Theta]:
        return self._made[where]


@dataclass(frozen=True, eq=False)
class Reader(Generic[X, Theta, S]):
    """Any family, read through its exact statistic."""

    model: Family[X, Theta, S]
    items: Items[X]

    @cached_property
    def present(self) -> Bools:
        return present(self.model, self.items)

    def log_densities(self, thetas: Sequence[Theta]) -> Floats:
        return np.array([self.model.lprs(theta, self.items) for theta in thetas], dtype=np.float64)

    def statistics(self, weights: Floats, current: Sequence[Theta]) -> Sequence[S]:
        return [self.model.weighted_ss(self.items, own) for own in weights]

    def mles(self, weights: Floats, current: Sequence[Theta] = ()) -> Sequence[Theta]:
        if current and not self.model.dof:
            return current
        models = [starting_from(self.model, near) for near in current] or [self.model] * len(
            weights
        )
        pairs = zip(models, self.statistics(weights, current), strict=True)
        return [model.mle(s) for model, s in pairs]

    def calibrated(self, weights: Floats | None) -> Family[X, Theta, S]:
        return calibrate(self.model, self.items, weights)


@dataclass(frozen=True, eq=False)
class StackReader(Reader[X, Theta, S]):
    """A family with a stack. Where its blocks allow, EM goes from state to state."""

    form: FloatForm[Theta, S]

    @cached_property
    def _states(self) -> Callable[[Floats], Floats]:
        return weigher(self.form)

    @cached_property
    def _formulas(self) -> list[Callable[[Floats], Floats]]:
        return [own for own in map(_fitted_lprs, self.form.blocks) if own is not None]

    @cached_property
    def _log_bases(self) -> Floats:
        return self.form.log_bases()

    def log_densities(self, thetas: Sequence[Theta]) -> Floats:
        if not (isinstance(thetas, Deferred) and thetas.reader is self):
            assert self.form.lprs is not None
            return np.array(list(map(self.form.lprs, thetas)), dtype=np.float64)
        assert thetas.states is not None
        pairs = zip(self._formulas, self.form.fields, strict=True)
        with np.errstate(all="ignore"):
            found: Floats = reduce(iadd, (lprs(thetas.states[own]) for lprs, own in pairs))
        found += self._log_bases
        return found

    def mles(self, weights: Floats, current: Sequence[Theta] = ()) -> Sequence[Theta]:
        """Only the model knows the theta of a state in which some block has no items."""
        form, states = self.form, self._states(weights)
        thetas = Deferred(self, len(weights), lambda j: form.mle(states[:, j]), states)
        full = states[[own.start for own in form.fields]].all()
        return thetas if full and len(self._formulas) == len(form.blocks) else list(thetas)


def _fitted_lprs(block: Block) -> Callable[[Floats], Floats] | None:
    """From states to the log-densities at their mles, which are 0 for a skipped item."""
    skipped, formula = np.flatnonzero(np.isnan(block.items[:, 0])), block.fitted_lprs
    if block.shape == TALLY:  # a skipped item takes the total for its count
        fields = np.nan_to_num(block.items[:, 0] + 1).astype(np.int64)
        return lambda states: np.log(states / states[0]).T.take(fields, axis=1)
    if formula is None or len(skipped):
        return None
    columns, constants = np.ascontiguousarray(block.items.T), np.array(block.constants)
    return lambda states: formula(states, columns, constants)


@dataclass(frozen=True, eq=False)
class PartialReader(Reader[X, Theta, S]):
    """``missing`` around a ``Quadratic`` family, which here uses the cells that a row has.

    A row's density is the marginal one. Its statistic is the one that it is expected to have under
    the component's current theta, as EM requires.
    """

    inner: Family[object, Theta, S]
    rows: PartialRows

    @cached_property
    def present(self) -> Bools:
        return np.asarray(~np.isnan(self.rows.values).all(axis=1))

    def log_densities(self, thetas: Sequence[Theta]) -> Floats:
        bells = map(quadratic(self.inner).bell, thetas)
        return np.array([self.rows.completed(bell).log_densities for bell in bells])

    def _moments(
        self, weights: Floats, current: Sequence[Theta]
    ) -> Iterator[tuple[Floats, Floats]]:
        family = quadratic(self.inner)
        for j, own in enumerate(weights * self.present):
            own = own / own.sum() if own.any() else self.present / self.present.sum()
            theta = current[j] if current else family.mle_of_moments(*self.rows.column_moments(own))
            yield self.rows.moments(family.bell(theta), own)

    def statistics(self, weights: Floats, current: Sequence[Theta]) -> Sequence[S]:
        pairs = zip((weights @ self.present).tolist(), self._moments(weights, current), strict=True)
        return [statistic_of_moments(self.inner, n, *moments, as_rows=True) for n, moments in pairs]

    def mles(self, weights: Floats, current: Sequence[Theta] = ()) -> Sequence[Theta]:
        mle = quadratic(self.inner).mle_of_moments
        return [mle(*moments) for moments in self._moments(weights, current)]

    def calibrated(self, weights: Floats | None) -> Family[X, Theta, S]:
        """The whole rows may be too few to show a resolution, so the others borrow cells."""
        if (empty := np.isnan(self.rows.values).all(axis=0)).any():
            name = as_rows(self.items, self.rows.values.shape[1]).names[empty.argmax()]
            raise DataError(f"column {name} holds only missing values; leave it out of the model")
        own = None if weights is None else weights[self.present]
        return calibrate(self.model, self.rows.borrowed()[self.present], own)


@dataclass(frozen=True, eq=False)
class Branch(Reader[X, Theta, S]):
    """A combinator, with a reader for each part, and the places of the items that it sees."""

    whole: Composite[X, Theta, S]
    readers: Sequence[PartReader]
    places: Sequence[Ints | slice]

    @cached_property
    def present(self) -> Bools:
        seen = np.zeros(len(self.items), np.bool_)
        for reader, place, _ in self.split():
            seen[place] |= reader.present
        return seen

    def split(
        self, thetas: Sequence[Theta] = ()
    ) -> Iterator[tuple[PartReader, Ints | slice, Sequence[object]]]:
        """Each part's reader, places and thetas."""
        if isinstance(thetas, Deferred) and thetas.reader is self:
            entries = thetas.parts
        else:
            entries = [*zip(*map(self.whole.split_theta, thetas), strict=True)]
        return zip(self.readers, self.places, entries or [()] * len(self.readers), strict=True)

    def log_densities(self, thetas: Sequence[Theta]) -> Floats:
        total = np.zeros((len(thetas), len(self.items)))
        for reader, place, own in self.split(thetas):
            total[:, place] += reader.log_densities(own)
        return total

    def statistics(self, weights: Floats, current: Sequence[Theta]) -> Sequence[S]:
        found = (
            part.statistics(weights[:, place], own) for part, place, own in self.split(current)
        )
        return list(map(self.whole.join_ss, zip(*found, strict=True)))

    def mles(self, weights: Floats, current: Sequence[Theta] = ()) -> Sequence[Theta]:
        """Where a component has none of a part's items, any theta will do, so it takes them all.

        Only the combinator knows the theta of a part that has no items at all.
        """
        if not all(len(reader.items) for reader in self.readers):
            return super().mles(weights, current)
        found, join = [], self.whole.join_theta
        for reader, place, own in self.split(current):
            shares = weights
            if not isinstance(place, slice):
                shares = weights.take(place, axis=1)
                shares[shares.sum(axis=1) == 0] = 1.0
            found.append(reader.mles(shares, own))
        return Deferred(self, len(weights), lambda j: join([own[j] for own in found]), parts=found)

    def calibrated(self, weights: Floats | None) -> Family[X, Theta, S]:
        parts = [
            r.calibrated(None if weights is None else weights[at]) for r, at, _ in self.split()
        ]
        model = self.whole.with_parts(parts)
        assert isinstance(model, Family)
        return model


def factors(reader: Reader[X, Theta, S], thetas: Sequence[Theta] = ()) -> Iterator[Factor]:
    """The smallest parts that each see every item, with their thetas."""
    if isinstance(reader, Branch) and all(isinstance(place, slice) for place in reader.places):
        for part, _, own in reader.split(thetas):
            yield from factors(part, own)
    else:
        yield reader, thetas


def reader_of(model: Family[X, Theta, S], items: Items[X], *, once: bool) -> Reader[X, Theta, S]:
    """A stack takes time to make, so it is of no use for items that are read ``once``."""
    if (whole := composite(model)) is None:
        form = None if once else choose_path(model, items, COST, lambda form: -math.inf).form
        return Reader(model, items) if form is None else StackReader(model, items, form)
    shares, inner, width = whole.shares(items), whole.parts[0], width_of(model) or 1
    places = [slice(None) if len(share.items) == len(items) else share.where for share in shares]
    skips = whole.spans == [slice(None)] and not isinstance(places[0], slice)
    if skips and width > 1 and isinstance(inner, Quadratic):
        values = np.column_stack([reals_with_gaps(own) for own in as_rows(items, width).columns])
        if (np.isnan(values).sum(axis=1) % width).any():
            return PartialReader(model, items, inner, PartialRows(values))
    pairs = zip(whole.parts, (as_items(share.items) for share in shares), strict=True)
    readers = [reader_of(part, own, once=once or not len(own)) for part, own in pairs]
    return Branch(model, items, whole, readers, places)
