"""The ways in which a model reads its items for EM. All give the same answers.

A combinator is read part by part, so that each part takes the quickest way that it allows. Every
method works on all the components at once: ``weights`` has one row for each.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import repeat, starmap, zip_longest
from operator import iadd
from typing import Any, Generic, TypeAlias

import numpy as np

from fmodel._engine import COST, TALLY, Block, FloatForm, Quadratic, choose_path, quadratic, weigher
from fmodel.core import (
    Batch,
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

PartReader: TypeAlias = "Reader[Any, Any, Any]"
"""That of a ``Part``, whose types only its combinator knows."""
Factor: TypeAlias = tuple[PartReader, Batch[object]]


@dataclass(frozen=True, eq=False)
class Deferred(Generic[Theta]):
    """Thetas that are made only if someone asks. The next E-step reads their sources instead."""

    reader: object
    size: int
    make: Callable[[], Iterable[Theta]]
    states: Floats | None = None
    parts: Sequence[Batch[object]] = ()

    @cached_property
    def _made(self) -> Sequence[Theta]:
        return tuple(self.make())

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Theta]:
        return iter(self._made)


@dataclass(frozen=True, eq=False)
class Reader(Generic[X, Theta, S]):
    """Any family, read through its exact statistic."""

    model: Family[X, Theta, S]
    items: Items[X]

    @cached_property
    def present(self) -> Bools:
        return present(self.model, self.items)

    def log_densities(self, thetas: Batch[Theta]) -> Floats:
        return np.array([self.model.lprs(theta, self.items) for theta in thetas], dtype=np.float64)

    def statistics(self, weights: Floats, current: Batch[Theta]) -> Sequence[S]:
        return [self.model.weighted_ss(self.items, own) for own in weights]

    def mles(self, weights: Floats, current: Batch[Theta]) -> Batch[Theta]:
        if current and not self.model.dof:
            return current
        near = [starting_from(self.model, theta) for theta in current]
        pairs = zip(near or repeat(self.model), self.statistics(weights, current), strict=False)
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

    def log_densities(self, thetas: Batch[Theta]) -> Floats:
        if not (isinstance(thetas, Deferred) and thetas.reader is self):
            assert self.form.lprs is not None
            return np.array(list(map(self.form.lprs, thetas)), dtype=np.float64)
        assert thetas.states is not None
        pairs = zip(self._formulas, self.form.fields, strict=True)
        with np.errstate(all="ignore"):
            found: Floats = reduce(iadd, (lprs(thetas.states[own]) for lprs, own in pairs))
        found += self._log_bases
        return found

    def mles(self, weights: Floats, current: Batch[Theta]) -> Batch[Theta]:
        """Only the model knows the theta of a state in which some block has no items."""
        form, states = self.form, self._states(weights)
        thetas = Deferred(self, len(weights), lambda: map(form.mle, states.T), states)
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

    A row's density is the marginal one, and its statistic the one that it is expected to have under
    the component's current theta. If L is the precision matrix, then given its other cells O, the
    missing cells M are Gaussian::

        covariance = inverse(L[M, M])
        mean = centre[M] - covariance @ L[M, O] @ (x[O] - centre[O])
    """

    inner: Family[object, Theta, S]
    values: Floats
    """One row for each item, with NaN in the missing cells."""

    @cached_property
    def present(self) -> Bools:
        return np.asarray(~np.isnan(self.values).all(axis=1))

    @cached_property
    def _groups(self) -> list[tuple[Ints, Ints, Ints]]:
        """The rows that lack the same number of cells, whose matrices can therefore be stacked;
        their distinct patterns of missing columns; and the number of each row's pattern."""
        absent, groups = np.isnan(self.values), []
        counts = absent.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            rows = np.flatnonzero(counts == count)
            columns = absent[rows].nonzero()[1].reshape(-1, count)
            patterns, numbers = np.unique(columns, axis=0, return_inverse=True)
            groups.append((rows, patterns, numbers.ravel()))
        return groups

    def completed(self, theta: Theta) -> tuple[Floats, Floats, list[Floats]]:
        """The rows with each missing cell at its conditional mean; the log-density of the cells
        that each has; and for each group, the covariance of the cells that each pattern lacks."""
        peak, centre, axes = quadratic(self.inner).bell(theta)
        scales = np.abs(axes).max(axis=0)  # in these units no square overflows
        axes, absent = axes / scales, np.isnan(self.values)
        precision = axes.T @ axes
        deviations = np.where(absent, 0.0, (self.values - centre) * scales)
        pulls = deviations @ precision
        volumes, covariances = absent @ (math.log(math.tau) / 2 - np.log(scales)), []
        for rows, patterns, numbers in self._groups:
            own = precision[patterns[:, :, None], patterns[:, None]]
            covariance, cells = np.linalg.inv(own), (rows[:, None], patterns[numbers])
            deviations[cells] = -np.einsum("rab,rb->ra", covariance[numbers], pulls[cells])
            volumes[rows] -= np.linalg.slogdet(own)[1][numbers] / 2
            covariances.append(covariance / scales[patterns[..., None]] / scales[patterns[:, None]])
        z = deviations @ axes.T
        lprs = np.where(self.present, peak + volumes - np.einsum("ij,ij->i", z, z) / 2, 0.0)
        return np.where(absent, centre + deviations / scales, self.values), lprs, covariances

    def log_densities(self, thetas: Batch[Theta]) -> Floats:
        return np.array([self.completed(theta)[1] for theta in thetas])

    def _moments(self, weights: Floats, theta: Theta | None) -> tuple[Floats, Floats]:
        """The expected mean and covariance of the whole rows."""
        weights = np.where(self.present, weights if weights @ self.present else 1.0, 0.0)
        weights /= weights.sum()
        values, _, covariances = self.completed(self._guess(weights) if theta is None else theta)
        origin = values[weights.argmax()]
        mean = origin + weights @ (values - origin)
        deviations = values - mean
        covariance = deviations.T * weights @ deviations
        for (rows, patterns, numbers), within in zip(self._groups, covariances, strict=True):
            totals = np.bincount(numbers, weights[rows])[:, None, None]
            np.add.at(covariance, (patterns[:, :, None], patterns[:, None]), totals * within)
        return mean, (covariance + covariance.T) / 2

    def _guess(self, weights: Floats) -> Theta:
        """A first theta: independent columns, each from its own cells."""
        cells = (weights[:, None] + 1e-9 / len(weights)) * ~np.isnan(self.values)
        cells /= np.maximum(cells.sum(axis=0), 1e-300)
        mean = np.nansum(cells * self.values, axis=0)
        variances = np.nansum(cells * (self.values - mean) ** 2, axis=0)
        return quadratic(self.inner).mle_of_moments(mean, np.diag(variances))

    def statistics(self, weights: Floats, current: Batch[Theta]) -> Sequence[S]:
        moments = starmap(self._moments, zip_longest(weights, current))
        pairs = zip((weights @ self.present).tolist(), moments, strict=True)
        return [statistic_of_moments(self.inner, n, *own, are_rows=True) for n, own in pairs]

    def mles(self, weights: Floats, current: Batch[Theta]) -> Batch[Theta]:
        moments = starmap(self._moments, zip_longest(weights, current))
        return list(starmap(quadratic(self.inner).mle_of_moments, moments))

    def calibrated(self, weights: Floats | None) -> Family[X, Theta, S]:
        """The whole rows may be too few to show a resolution, so each missing cell borrows the
        last value above it, or the first."""
        known = ~np.isnan(self.values)
        if not (seen := known.any(axis=0)).all():
            name = as_rows(self.items, known.shape[1]).names[seen.argmin()]
            raise DataError(f"column {name} holds only missing values; leave it out of the model")
        places = np.where(known, np.arange(len(known))[:, None], known.argmax(axis=0))
        rows = np.take_along_axis(self.values, np.maximum.accumulate(places), axis=0)[self.present]
        return calibrate(self.model, rows, None if weights is None else weights[self.present])


def statistic_of_moments(
    family: Family[X, Theta, S], n: float, mean: Floats, covariance: Floats, are_rows: bool
) -> S:
    """The statistic of any ``n`` items with these moments: here, two on each principal axis."""
    scales = np.sqrt(np.diag(covariance))
    units = np.where(scales > 0, scales, 1.0)
    variances, axes = np.linalg.eigh(covariance / units / units[:, None])
    offsets = (axes * np.sqrt(variances.clip(0))).T * scales * math.sqrt(len(mean))
    points = mean + np.vstack([offsets, -offsets])
    weights = np.full(len(points), n / len(points))
    return family.weighted_ss(points if are_rows else points[:, 0], weights)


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
        self, thetas: Batch[Theta] = ()
    ) -> Iterator[tuple[PartReader, Ints | slice, Batch[object]]]:
        """Each part's reader, places and thetas."""
        if isinstance(thetas, Deferred) and thetas.reader is self:
            entries = thetas.parts
        else:
            entries = [*zip(*map(self.whole.split_theta, thetas), strict=True)]
        return zip(self.readers, self.places, entries or [()] * len(self.readers), strict=True)

    def log_densities(self, thetas: Batch[Theta]) -> Floats:
        total = np.zeros((len(thetas), len(self.items)))
        for reader, place, own in self.split(thetas):
            total[:, place] += reader.log_densities(own)
        return total

    def statistics(self, weights: Floats, current: Batch[Theta]) -> Sequence[S]:
        found = (
            part.statistics(weights[:, place], own) for part, place, own in self.split(current)
        )
        return list(map(self.whole.join_ss, zip(*found, strict=True)))

    def mles(self, weights: Floats, current: Batch[Theta]) -> Batch[Theta]:
        """Where a component has none of a part's items, any theta will do, so it takes them all.

        Only the combinator knows the theta of a part that has no items at all.
        """
        if not all(len(reader.items) for reader in self.readers):
            return super().mles(weights, current)
        found = []
        for reader, place, own in self.split(current):
            shares = weights
            if not isinstance(place, slice):
                shares = weights.take(place, axis=1)
                shares[shares.sum(axis=1) == 0] = 1.0
            found.append(reader.mles(shares, own))
        join = self.whole.join_theta
        return Deferred(
            self, len(weights), lambda: map(join, zip(*found, strict=True)), parts=found
        )

    def calibrated(self, weights: Floats | None) -> Family[X, Theta, S]:
        parts = [
            r.calibrated(None if weights is None else weights[at]) for r, at, _ in self.split()
        ]
        model = self.whole.with_parts(parts)
        assert isinstance(model, Family)
        return model


def factors(reader: Reader[X, Theta, S], thetas: Batch[Theta] = ()) -> Iterator[Factor]:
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
            return PartialReader(model, items, inner, values)
    pairs = zip(whole.parts, (as_items(share.items) for share in shares), strict=True)
    readers = [reader_of(part, own, once=once or not len(own)) for part, own in pairs]
    return Branch(model, items, whole, readers, places)
