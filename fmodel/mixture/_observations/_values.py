"""Putting items of any type in an order that depends on their values alone."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fmodel.core import Floats, Ints, Rows
from fmodel.core._batches import Items, each, is_gap, is_row


def _key(seen: dict[object, int], x: Any) -> tuple[Any, ...]:
    """Equal items have equal keys, and any two keys can be compared."""
    if isinstance(x, float | int):
        return (0, x) if x == x else (4,)
    if isinstance(x, str):
        return 1, x
    if isinstance(x, np.ndarray | np.integer | np.bool_ | np.float32):
        return _key(seen, x.tolist())
    if isinstance(x, Mapping | tuple | list) or is_row(x):
        return 2, *(_key(seen, cell) for cell in (x.items() if isinstance(x, Mapping) else each(x)))
    text = "" if " at 0x" in repr(x) else repr(x)  # an address changes between runs
    try:
        return (4,) if is_gap(x) else (3, text, seen.setdefault(x, len(seen)))
    except TypeError:
        return 3, text, seen.setdefault(id(x), len(seen))


def ranks(items: Items[Any]) -> Ints:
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
    places: dict[Hashable, int] = {key: place for place, key in enumerate(sorted(set(keys)))}
    return np.fromiter(map(places.__getitem__, keys), np.int64, len(keys))


def _ranks_of_rows(columns: Iterable[Items[Any]]) -> Ints:
    rest = map(ranks, columns)
    found = next(rest)
    while found.max(initial=-1) + 1 < len(found) and (own := next(rest, None)) is not None:
        found = ranks(found * (own.max() + 1) + own)
    return found


def tallied(items: Items[Any], weights: Floats | None = None) -> tuple[Ints, Floats]:
    """For each distinct value in order, where it first appears and its total weight."""
    places = ranks(items)
    totals = np.bincount(places, weights).astype(np.float64)
    firsts = np.full(len(totals), len(places))
    np.minimum.at(firsts, places, np.arange(len(places)))
    return firsts, totals
