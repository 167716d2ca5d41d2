"""A model and its data, read once and then asked many times about several components at a time."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Generic

import numpy as np

from fmodel.core import (
    Bools,
    DataError,
    Estimator,
    Family,
    Floats,
    Ints,
    ItemError,
    ParameterError,
    Rows,
    S,
    Theta,
    X,
    calibrate,
    show,
    warn,
    width_of,
)
from fmodel.core._batches import Items, as_rows, each, gaps, is_gap, is_row
from fmodel.mixture._readers import PartialReader, PartReader, Reader, factors, reader_of

NEGLIGIBLE = 1e-10
"""A component that holds less of an item than this is not estimated again."""
NO_ITEMS = "there are no items, or only missing values and weights of 0; pass at least one item"
_RULED_OUT = -1e6
"""The log-probability that stands for 0, where every component rules an item out."""
_MANY_SKIPPED = 0.1
"""Past this share of rows that are dropped for a missing cell, the fit may well be biased."""


@dataclass(frozen=True, eq=False)
class Observations(Generic[X, Theta, S]):
    """Made by ``observe``. ``shares`` has a row for each component and a column for each item.

    ``current`` has the thetas that gave the shares, if there are any yet.
    """

    model: Family[X, Theta, S]
    items: Items[X]
    weights: Floats
    """How often each item counts, which is 0 for one that the model skips."""
    estimator: Estimator[Theta, S] | None
    reader: Reader[X, Theta, S]

    @cached_property
    def n(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def factors(self) -> list[PartReader]:
        return [reader for reader, _ in factors(self.reader)]

    @property
    def has_partial_rows(self) -> bool:
        return any(isinstance(reader, PartialReader) for reader in self.factors)

    @cached_property
    def _unweighted(self) -> bool:
        return bool((self.weights == 1).all())

    def _weighted(self, shares: Floats) -> Floats:
        return shares if self._unweighted else shares * self.weights

    def log_densities(self, thetas: Sequence[Theta]) -> Floats:
        """Each theta's ``lprs``, as a row."""
        with placing_errors(self.model, self.items), np.errstate(invalid="ignore"):
            return self.reader.log_densities(thetas)

    def lenient_log_densities(
        self, thetas: Sequence[Theta], counted: Bools | slice = slice(None)
    ) -> Floats:
        """``log_densities``, except for an item that every counted component rules out.

        That one is judged by how many of its parts each rules out, and then by the other parts.
        """
        found = self.log_densities(thetas)
        if (ruled_out := (found[counted] == -math.inf).all(axis=0)).any():
            terms = (part.log_densities(own) for part, own in factors(self.reader, thetas))
            found[:, ruled_out] = sum(term[:, ruled_out].clip(_RULED_OUT) for term in terms)
        return found

    def statistics(self, shares: Floats, current: Sequence[Theta] = ()) -> Sequence[S]:
        """The statistic of each component's share of the items."""
        return self.reader.statistics(self._weighted(shares), current)

    def estimates(self, shares: Floats, current: Sequence[Theta] = ()) -> Sequence[Theta]:
        """Each component's theta. One that holds next to nothing keeps its current theta."""
        sizes = (shares @ self.weights).tolist()
        if current and min(sizes) <= NEGLIGIBLE < max(sizes):
            held = [j for j, size in enumerate(sizes) if size > NEGLIGIBLE]
            found = iter(self.estimates(shares[held], [current[j] for j in held]))
            return [next(found) if j in held else old for j, old in enumerate(current)]
        if self.estimator is None:
            return self.reader.mles(self._weighted(shares), current)
        thetas = list(map(self.estimator, self.statistics(shares, current)))
        require_thetas(self.model, thetas[:1], "the estimator gave", "return what its mle does")
        return thetas

    def warn_of_lost_cells(self) -> None:
        """Warn if much of the data is dropped because its rows lack some other cell."""
        for part in self.factors:
            width = width_of(part.model) or 1
            if width == 1 or (skipped := ~part.present).mean() <= _MANY_SKIPPED:
                continue
            empty = np.all([gaps(own) for own in as_rows(part.items, width).columns], axis=0)
            if (lost := skipped & ~empty).mean() > _MANY_SKIPPED:
                warn(
                    f"{part.model} skips {lost.sum():,} of {len(lost):,} rows ({lost.mean():.0%}) "
                    "for a missing cell; to use their other cells, put missing(...) around each "
                    "part of a product"
                )


def observe(
    model: Family[X, Theta, S],
    items: Items[X],
    weights: Floats | None = None,
    estimator: Estimator[Theta, S] | None = None,
    *,
    once: bool = False,
) -> Observations[X, Theta, S]:
    """The items as a calibrated model sees them. ``once`` says that they will be read only once."""
    with placing_errors(model, items):
        reader = reader_of(model, items, once=once)
        counted = np.where(reader.present, 1.0 if weights is None else weights, 0.0)
    return Observations(model, items, counted, estimator, reader)


@contextmanager
def placing_errors(family: Family[X, Theta, S], items: Items[X]) -> Iterator[None]:
    """A bad item that a part or a sample meets is named by its place and column in all the data."""
    try:
        yield
    except ItemError:
        family.ss(items)
        raise


def calibrated_on(
    family: Family[X, Theta, S], items: Items[X], weights: Floats | None = None
) -> Family[X, Theta, S]:
    """``calibrate``, but on the rows with missing cells too, wherever EM will use them."""
    data = observe(family, items, once=True)
    if data.has_partial_rows:
        family = data.reader.calibrated(weights)
    return calibrate(family, items, weights)


def require_thetas(
    family: Family[X, Theta, S], thetas: Sequence[Theta], source: str, cure: str
) -> None:
    for theta in thetas:
        try:
            family.ll(family.ss([]), theta)
            family.lprs(theta, [])
        except (AttributeError, TypeError, DataError, ParameterError) as error:
            raise ParameterError(
                f"{source} a bad value: {show(theta)} is not a theta of {family}: {error}; {cure}"
            ) from error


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


def tallied(items: Items[object], weights: Floats | None = None) -> tuple[Ints, Floats]:
    """For each distinct value in order, where it first appears and its total weight."""
    places = ranks(items)
    totals = np.bincount(places, weights).astype(np.float64)
    firsts = np.full(len(totals), len(places))
    np.minimum.at(firsts, places, np.arange(len(places)))
    return firsts, totals
