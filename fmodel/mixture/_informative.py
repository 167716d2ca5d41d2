"""A family that takes no notice of the columns on which all the components agree.

Such a column, as one that never varied, cancels from Bayes' rule in exact arithmetic. But its
density rests on a floor and may dwarf all the others, and under a posterior its sharpness depends
on the size of the component. So it is left out before components or states are compared.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Generic, NamedTuple

import numpy as np

from fmodel._engine import Bell, Quadratic, quadratic
from fmodel.core import (
    Batch,
    Bools,
    Family,
    Floats,
    Part,
    Rows,
    S,
    Share,
    Theta,
    X,
    composite,
    describe,
    width_of,
)
from fmodel.core._batches import as_items, as_rows
from fmodel.core._support import optional
from fmodel.models.combinators import Wrapper

_AGREEMENT = 1e-4
"""Gaussians agree on a column if they differ by less than this, in units of its sd. Rounding moves
a constant column's mean by about 1e-7 of its floor, and a floored covariance by up to 1e-5."""


class Informative(NamedTuple, Generic[X, Theta, S]):
    """A family of the same items as before, with each component's theta and statistic."""

    family: Family[X, Theta, S]
    thetas: tuple[Theta, ...]
    statistics: tuple[S, ...]


def informative(
    family: Family[X, Theta, S], thetas: Sequence[Theta], statistics: Sequence[S] = ()
) -> Informative[X, Theta, S]:
    """A combinator is judged part by part, and a model that has marginals column by column."""
    same = Informative(family, tuple(thetas), tuple(statistics))
    if (whole := composite(family)) is not None:
        own, sums = list(map(whole.split_theta, thetas)), list(map(whole.split_ss, statistics))
        found = [
            informative(part, [theta[j] for theta in own], [s[j] for s in sums])
            for j, part in enumerate(whole.parts)
        ]
        parts, own, sums = map(list, zip(*found, strict=True))
        if all(new is old for new, old in zip(parts, whole.parts, strict=True)):
            return same
        thetas = tuple(map(whole.join_theta, zip(*own, strict=True)))
        statistics = tuple(map(whole.join_ss, zip(*sums, strict=True)))
        smaller = whole.with_parts(parts)
        assert isinstance(smaller, Family)
        return Informative(smaller, thetas, statistics)
    kept, marginal = _disputed(family, thetas), describe(family).marginal
    if not kept.any():
        nothing = (family.ss([]),) * len(statistics)
        return Informative(_SomeColumns(family, kept, family, thetas[0]), same.thetas, nothing)
    if kept.all() or marginal is None:
        return same
    model, theta_of, ss_of = marginal(kept)
    some = _SomeColumns(model, kept, family, thetas[0])
    return Informative(some, tuple(map(theta_of, thetas)), tuple(map(ss_of, statistics)))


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
