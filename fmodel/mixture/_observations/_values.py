"""Telling which items are equal, whatever their type."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from fmodel.core import Floats, Ints, X
from fmodel.core._batches import Items, each, is_gap, is_row, take


def _key(x: Any) -> Hashable:
    if isinstance(x, float | int | str):
        return x if x == x else None
    if isinstance(x, np.ndarray | tuple | list):
        return _key(x.tolist()) if isinstance(x, np.ndarray) else tuple(map(_key, x))
    if isinstance(x, Mapping):
        return tuple((name, _key(value)) for name, value in x.items())
    if is_row(x):
        return tuple(map(_key, each(x)))
    try:
        hash(x)
    except TypeError:
        return None if is_gap(x) else repr(x)
    return None if is_gap(x) else x


def _numbered(items: Items[object]) -> Iterator[int]:
    seen: dict[Hashable, int] = {}
    return (seen.setdefault(key, len(seen)) for key in map(_key, each(items)))


def value_numbers(items: Items[object]) -> Ints:
    """For each item the number of its value, where values are numbered as they first appear."""
    return np.fromiter(_numbered(items), np.int64, len(items))


def first_distinct(items: Items[object], most: int) -> list[int]:
    """Where each value first appears, for no more than ``most`` values."""
    positions: list[int] = []
    for position, number in enumerate(_numbered(items)):
        if number == len(positions):
            positions.append(position)
            if len(positions) == most:
                break
    return positions


def tallied(items: Items[X], weights: Floats | None = None) -> tuple[Items[X], Floats]:
    """Each distinct item once, with its total weight."""
    numbers = value_numbers(items)
    firsts = np.unique(numbers, return_index=True)[1]
    return take(items, firsts), np.bincount(numbers, weights).astype(np.float64)
