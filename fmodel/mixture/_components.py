"""The components of a fitted mixture or the states of a chain, as they read new data."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, zip_longest
from typing import Generic, TypeVar, cast

import numpy as np

from fmodel._engine import Bell, Quadratic, Scorer, log_predictives, priors_of, quadratic
from fmodel.core import (
    Batch,
    Bayesian,
    Bools,
    Composite,
    Estimable,
    Family,
    Floats,
    ItemError,
    Names,
    Part,
    Rows,
    S,
    Share,
    Theta,
    X,
    bound,
    composite,
    describe,
    posterior_estimate,
    prepared,
    width_of,
)
from fmodel.core._batches import Items, as_items, as_rows
from fmodel.core._support import optional
from fmodel.mixture._em import Em
from fmodel.mixture._readers import factors
from fmodel.models.combinators import Wrapper

T = TypeVar("T")

_CHUNK = 2**15  # the items whose densities are worked out together, which keeps them in the cache
_RULED_OUT = -1e6
"""The log-probability that stands for 0, where every component rules an item out."""
_AGREEMENT = 1e-4
"""Gaussians agree on a column if they differ by less than this, in units of its sd. Rounding moves
a constant column's mean by about 1e-7 of its floor, and a floored covariance by up to 1e-5."""


@dataclass(frozen=True, eq=False)
class Components(Generic[X, Theta, S]):
    """Each method gives a row for each component, and a column for each item."""

    family: Family[X, Theta, S]
    columns: Names
    thetas: Sequence[Theta]
    statistics: Sequence[S] = ()
    """One for each theta, or none."""

    def _items(self, data: Batch[object]) -> Items[X]:
        return items_of(data, self.family, self.columns)[0]

    def log_densities(self, data: Batch[object], counted: Bools | slice | None = None) -> Floats:
        """Each theta's ``lprs``, except for an item that every ``counted`` component rules out.

        That one is judged by how many of its parts each rules out, and then by the other parts.
        """

        def lprs(items: Items[X]) -> Floats:
            em = Em(self.family, items, once=True)
            found = em.log_densities(self.thetas)
            if counted is not None and (out := (found[counted] == -math.inf).all(axis=0)).any():
                terms = (part.log_densities(own) for part, own in factors(em.reader, self.thetas))
                found[:, out] = sum(term[:, out].clip(_RULED_OUT) for term in terms)
            return found

        return np.hstack([np.empty((len(self.thetas), 0)), *in_chunks(lprs, self._items(data))])

    @property
    def has_posterior(self) -> bool:
        return bool(self.statistics) and isinstance(self.family, Bayesian)

    @cached_property
    def _posteriors(self) -> tuple[Sequence[Estimable[X, Theta, S]], Scorer]:
        models = priors_of(self.family, self.statistics)
        return models, log_predictives(models, self.statistics)

    def log_predictives(self, data: Batch[object]) -> Floats:
        """A partial row, which the family itself would skip, is scored at the posterior mean."""
        (models, scorer), em = self._posteriors, Em(self.family, self._items(data), once=True)
        found = scorer(em.items)
        for j, model in enumerate(models if em.has_partial_rows else ()):
            theta = posterior_estimate(model, self.statistics[j])
            found[j] += em.log_densities([theta])[0] - self.family.lprs(theta, em.items)
        return found

    @cached_property
    def informative(self) -> "Components[X, Theta, S]":
        """The components, taking no notice of the columns on which they all agree.

        Such a column cancels from Bayes' rule in exact arithmetic. But its density rests on a floor
        and may dwarf the others, and under a posterior it depends on the size of the component.
        A combinator is judged part by part, and a model that has marginals column by column.
        """
        family, thetas, statistics = self.family, self.thetas, self.statistics
        if (whole := composite(family)) is not None:
            return self._by_parts(whole)
        kept, marginal = _disputed(family, thetas), describe(family).marginal
        if not kept.any():
            blind = _SomeColumns(family, kept, family, thetas[0])
            return Components(blind, self.columns, thetas, [family.ss([])] * len(statistics))
        if kept.all() or marginal is None:
            return self
        model, theta_of, ss_of = marginal(kept)
        some = _SomeColumns(model, kept, family, thetas[0])
        return Components(some, self.columns, [*map(theta_of, thetas)], [*map(ss_of, statistics)])

    def _by_parts(self, whole: Composite[X, Theta, S]) -> "Components[X, Theta, S]":
        thetas = zip(*map(whole.split_theta, self.thetas), strict=True)
        statistics = zip(*map(whole.split_ss, self.statistics), strict=True)
        triples = zip_longest(whole.parts, thetas, statistics)
        parts = [Components(part, (), own, sums or ()).informative for part, own, sums in triples]
        if all(new.family is old for new, old in zip(parts, whole.parts, strict=True)):
            return self
        family = whole.with_parts([part.family for part in parts])
        assert isinstance(family, Family)
        return Components(
            family,
            self.columns,
            list(map(whole.join_theta, zip(*(part.thetas for part in parts), strict=True))),
            list(map(whole.join_ss, zip(*(part.statistics for part in parts), strict=True))),
        )


def items_of(
    data: Batch[object], family: Family[X, Theta, S], columns: Names
) -> tuple[Items[X], Names]:
    """The items to fit, and their columns. The family checks a table's cells when it reads them."""
    table, names = bound(cast("Batch[X]", data), family, columns)
    return prepared(family, table), names


def in_chunks(
    function: Callable[[Items[X]], T], items: Items[X], size: int = _CHUNK
) -> Iterator[T]:
    """The function of so many items at a time. A bad item is named by its place among them all."""
    for first in range(0, len(items), size):
        try:
            yield function(items if len(items) <= size else items[first : first + size])
        except ItemError as error:
            raise error.at(first + error.index) from None


def _disputed(family: Part, thetas: Sequence[object]) -> Bools:
    """The columns on which the thetas differ, or which bear on the others."""
    named = describe(family).parameters
    try:
        if isinstance(family, Quadratic):
            return _disputed_by_bells(list(map(family.bell, thetas)))
        differ = any(
            name != other or (np.any(x != y) and not np.allclose(np.array(x), np.array(y), 1e-9, 0))
            for theta in thetas[1:]
            for (name, x), (other, y) in zip(named(thetas[0], ()), named(theta, ()), strict=True)
        )
    except (TypeError, ValueError):  # a singular covariance, or thetas that are not numbers
        differ = True
    return np.full(width_of(family) or 1, differ)


def _disputed_by_bells(bells: Sequence[Bell]) -> Bools:
    """Each centre and precision is held against the first one, in the units of that."""
    centre, scales = bells[0].centre, np.hypot.reduce(np.abs(bells[0].axes), axis=0)
    agreed = np.ones(len(centre), np.bool_)
    with np.errstate(all="ignore"):
        for bell in bells:
            axes = bell.axes / scales
            agreed &= np.abs(bell.centre - centre) * scales <= _AGREEMENT
            agreed &= np.abs(axes.T @ axes - np.eye(len(centre))).max(axis=0) <= _AGREEMENT
    return ~agreed


@dataclass(frozen=True, eq=False)
class _SomeColumns(Wrapper[X, X, Theta, S]):
    """The family on the columns that are kept. The whole model still refuses a bad cell."""

    kept: Bools
    whole: Part
    theta: object

    @property
    def dof(self) -> int:
        return self.family.dof if self.kept.any() else 0

    @property
    def width(self) -> int | None:
        return width_of(self.whole)

    def share_out(self, items: Batch[X], /) -> Sequence[Share]:
        self.whole.lprs(self.theta, items)
        if not self.kept.any():
            return [Share([], np.empty(0, np.int64))]
        table = as_rows(as_items(items), len(self.kept))
        names, columns = compress(table.names, self.kept), compress(table.columns, self.kept)
        return [Share(Rows(tuple(names), tuple(columns)))]

    @optional
    def bell(self, theta: Theta, /) -> Bell:
        """It is flat along the other columns. With it, rows that lack cells are still used."""
        peak, centre, axes = 0.0, np.zeros(len(self.kept)), np.eye(len(self.kept)) * 1e-150
        if self.kept.any():
            own = quadratic(self.family).bell(theta)
            peak, centre[self.kept], axes[np.ix_(self.kept, self.kept)] = own
        return Bell(peak, centre, axes)

    @optional
    def mle_of_moments(self, mean: Floats, covariance: Floats, /) -> object:
        kept = self.kept if self.kept.any() else ~self.kept
        return quadratic(self.family).mle_of_moments(mean[kept], covariance[np.ix_(kept, kept)])
