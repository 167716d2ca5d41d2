"""A mixture's family without the columns on which all the components agree.

Such a column, as one that never varied, cancels from Bayes' rule in exact arithmetic. But its
density rests on a floor and may dwarf all the others, and under a posterior its sharpness depends
on the size of the component. So it is left out before the components are compared.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fmodel._engine import Quadratic
from fmodel.core import Bools, ParameterError, Rows
from fmodel.core._batches import Items, as_rows, each, is_gap
from fmodel.core._support import is_built_in
from fmodel.mixture._constants import AGREEMENT


class Informative(NamedTuple):
    """A family of some of the columns, with each component's theta and statistic."""

    family: Any  # the types of the parts change as some are left out
    thetas: Sequence[Any]
    statistics: Sequence[Any]
    kept: Bools
    """A flag for each of the original columns. If none is set, the other fields mean nothing."""


def informative(family: Any, thetas: Sequence[Any], statistics: Sequence[Any]) -> Informative:
    """A product is judged part by part, and a multivariate Gaussian column by column."""
    if is_built_in(family) and hasattr(family, "_column_parts"):
        return _of_parts(family, thetas, statistics)
    whole = Informative(family, thetas, statistics, _disputed(family, thetas))
    if whole.kept.all() or not whole.kept.any():
        return whole
    if is_built_in(family) and hasattr(family, "_marginal"):
        marginal, thetas, statistics = family._marginal(whole.kept, thetas, statistics)
        return Informative(marginal, thetas, statistics, whole.kept)
    return whole._replace(kept=np.ones_like(whole.kept))


def kept_columns(family: Any, items: Items[Any], kept: Bools) -> Rows:
    """Those columns of the family's rows."""
    if isinstance(items, list | tuple):
        items = [(None,) * len(kept) if is_gap(x) else x for x in each(items)]
    table = family._table(items) if hasattr(family, "_table") else as_rows(items, len(kept))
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
    return np.full(getattr(family, "width", None) or 1, differ)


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


def _of_parts(family: Any, thetas: Sequence[Any], statistics: Sequence[Any]) -> Informative:
    """A part that finds its columns by name is kept entire, since their places are not known."""
    found = []
    pairs = zip(family._column_parts(thetas), family._column_parts(statistics), strict=True)
    for (part, _, own), (_, _, ss) in pairs:
        named = getattr(part, "_reads_names", bool)()
        flags = np.ones(getattr(part, "width", None) or 1, np.bool_)
        found.append(Informative(part, own, ss, flags) if named else informative(part, own, ss))
    kept = np.concatenate([part.kept for part in found])
    if kept.all() or not kept.any():
        return Informative(family, thetas, statistics, kept)
    parts, entries, sums, _ = zip(*(part for part in found if part.kept.any()), strict=True)
    family = family._with_families(parts)
    if hasattr(family, "columns"):
        family = replace(family, columns=tuple(family.columns[j] for j in np.flatnonzero(kept)))
    thetas, statistics = ([*map(family._joined, zip(*x, strict=True))] for x in (entries, sums))
    return Informative(family, thetas, statistics, kept)
