"""A mixture's family without the columns on which all the components agree.

Such a column, as one that never varied, cancels from Bayes' rule in exact arithmetic. But its
density rests on a floor and may dwarf all the others, and under a posterior its sharpness depends
on the size of the component. So it is left out before the components are compared.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fmodel._engine import Quadratic
from fmodel.core import (
    Bools,
    Composite,
    ParameterError,
    Rows,
    columns_of,
    composite,
    describe,
    in_order,
    names_of,
    nested,
    width_of,
)
from fmodel.core._batches import Items, as_rows, each, is_gap
from fmodel.mixture._constants import AGREEMENT
from fmodel.models.combinators import Product


class Informative(NamedTuple):
    """A family of some of the columns, with each component's theta and statistic."""

    family: Any  # the types of the parts change as some are left out
    thetas: Sequence[Any]
    statistics: Sequence[Any]
    kept: Bools
    """A flag for each of the original columns. If none is set, the other fields mean nothing."""


def informative(family: Any, thetas: Sequence[Any], statistics: Sequence[Any]) -> Informative:
    """A product is judged part by part, and a multivariate Gaussian column by column."""
    if (whole := composite(family)) is not None and whole.spans:
        return _of_parts(whole, thetas, statistics)
    kept, marginal = _disputed(family, thetas), describe(family).marginal
    if kept.all() or not kept.any():
        return Informative(family, thetas, statistics, kept)
    if marginal is None:
        return Informative(family, thetas, statistics, np.ones_like(kept))
    model, theta_of, ss_of = marginal(kept)
    return Informative(model, list(map(theta_of, thetas)), list(map(ss_of, statistics)), kept)


def kept_columns(family: Any, items: Items[Any], kept: Bools) -> Rows:
    """Those columns of the family's rows."""
    if isinstance(items, list | tuple) and not names_of(items):
        items = [(None,) * len(kept) if is_gap(x) else x for x in each(items)]
    table = as_rows(in_order(items, columns_of(family)), len(kept))
    places = np.flatnonzero(kept).tolist()
    return Rows(tuple(table.names[j] for j in places), tuple(table.columns[j] for j in places))


def _disputed(family: Any, thetas: Sequence[Any]) -> Bools:
    """The columns on which the thetas differ, or which bear on the others."""
    try:
        if isinstance(family, Quadratic):
            return _disputed_by_bells(family, thetas)
        differ = any(theta != thetas[0] for theta in thetas)
    except (ParameterError, ValueError):  # a singular covariance, or thetas that hold arrays
        differ = True
    return np.full(width_of(family) or 1, differ)


def _disputed_by_bells(family: Quadratic[Any], thetas: Sequence[Any]) -> Bools:
    """Each centre and precision is held against the first one, in the units of that."""
    bells = list(map(family.bell, thetas))
    centre, scales = bells[0].centre, np.hypot.reduce(np.abs(bells[0].axes), axis=0)
    agreed = np.ones(len(centre), np.bool_)
    with np.errstate(all="ignore"):
        for bell in bells:
            axes = bell.axes / scales
            agreed &= np.abs(bell.centre - centre) * scales <= AGREEMENT
            agreed &= np.abs(axes.T @ axes - np.eye(len(centre))).max(axis=0) <= AGREEMENT
    return ~agreed


def _of_parts(
    family: Composite[Any, Any, Any], thetas: Sequence[Any], statistics: Sequence[Any]
) -> Informative:
    """The parts that are left make a product. One that finds its columns by name is kept entire."""
    entries = [family.split_theta(theta) for theta in thetas]
    sums, found = [family.split_ss(s) for s in statistics], []
    for j, part in enumerate(family.parts):
        own, ss, flags = (
            [t[j] for t in entries],
            [s[j] for s in sums],
            np.ones(width_of(part) or 1, np.bool_),
        )
        found.append(
            Informative(part, own, ss, flags)
            if any(map(columns_of, nested(part)))
            else informative(part, own, ss)
        )
    kept = np.concatenate([part.kept for part in found])
    if kept.all() or not kept.any():
        return Informative(family, thetas, statistics, kept)
    parts, own, ss, _ = zip(*(part for part in found if part.kept.any()), strict=True)
    if family.spans == [slice(None)]:
        return Informative(family.with_parts(parts), own[0], ss[0], kept)
    return Informative(Product(parts), [*zip(*own, strict=True)], [*zip(*ss, strict=True)], kept)
