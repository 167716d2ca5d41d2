"""A model and its data, read once and then asked many times about several components at a time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Generic

import numpy as np

from fmodel.core import (
    Bools,
    Estimator,
    Family,
    Floats,
    ItemError,
    ParameterError,
    S,
    Theta,
    X,
    calibrate,
    show,
    warn,
    width_of,
)
from fmodel.core._batches import Items, as_rows, gaps
from fmodel.mixture._constants import MANY_SKIPPED, NEGLIGIBLE, RULED_OUT
from fmodel.mixture._observations._readers import Branch, Leaf, has_partial_rows, reader_of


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
    reader: Leaf | Branch

    @cached_property
    def n(self) -> float:
        return float(self.weights.sum())

    @property
    def present(self) -> Bools:
        return self.reader.present

    @property
    def has_partial_rows(self) -> bool:
        return has_partial_rows(self.reader)

    @cached_property
    def _unweighted(self) -> bool:
        return bool((self.weights == 1).all())

    def _weighted(self, shares: Floats) -> Floats:
        return shares if self._unweighted else shares * self.weights

    def log_densities(self, thetas: Sequence[Theta]) -> Floats:
        """Each theta's ``lprs``, as a row."""
        with placing_errors(self.model, self.items), np.errstate(invalid="ignore"):
            return reduce(np.add, self.reader.terms(thetas))

    def statistics(self, shares: Floats, current: Sequence[Theta] | None = None) -> Sequence[S]:
        """The statistic of each component's share of the items."""
        return self.reader.statistics(self._weighted(shares), current)

    def estimates(self, shares: Floats, current: Sequence[Theta] | None = None) -> Sequence[Theta]:
        """Each component's theta. One that holds next to nothing keeps its current theta."""
        sizes = (shares @ self.weights).tolist()
        if current is not None and min(sizes) <= NEGLIGIBLE < max(sizes):
            held = [j for j, size in enumerate(sizes) if size > NEGLIGIBLE]
            found = iter(self.estimates(shares[held], [current[j] for j in held]))
            return [next(found) if j in held else old for j, old in enumerate(current)]
        if self.estimator is None:
            return self.reader.mles(self._weighted(shares), current)
        thetas = list(map(self.estimator, self.statistics(shares, current)))
        try:
            self.model.lprs(thetas[0], self.items[:1])
        except (AttributeError, TypeError) as error:
            raise ParameterError(
                f"the estimator gave {show(thetas[0])}, which is not a theta of {self.model}; "
                "return what the model's mle does"
            ) from error
        return thetas

    def warn_of_lost_cells(self) -> None:
        """Warn if much of the data is dropped because its rows lack some other cell."""
        for leaf in self.reader.leaves:
            width = width_of(leaf.model) or 1
            if width == 1 or (skipped := ~leaf.present).mean() <= MANY_SKIPPED:
                continue
            empty = np.all([gaps(own) for own in as_rows(leaf.items, width).columns], axis=0)
            if (lost := skipped & ~empty).mean() > MANY_SKIPPED:
                warn(
                    f"{leaf.model} skips {lost.sum():,} of {len(lost):,} rows ({lost.mean():.0%}) "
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


def lenient_log_densities(
    data: Observations[X, Theta, S], thetas: Sequence[Theta], weights: Floats
) -> Floats:
    """``log_densities``, except for an item that every component rules out.

    That one is judged by how many of its parts each component rules out, and then by the others.
    """
    found = data.log_densities(thetas)
    if (ruled_out := (found[weights > 0] == -math.inf).all(axis=0)).any():
        terms = (term[:, ruled_out].clip(RULED_OUT) for term in data.reader.terms(thetas))
        found[:, ruled_out] = reduce(np.add, terms)
    return found
