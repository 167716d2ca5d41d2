"""Checks of what a user gives to a model: parts, options, arrays and functions of items."""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from operator import iconcat
from typing import Any, Literal, TypeAlias, TypeVar, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from fmodel.core import (
    Batch,
    DataError,
    Description,
    Family,
    Floats,
    ItemError,
    ParameterError,
    Theta,
    X,
    require_capability,
    show,
)
from fmodel.core._batches import (
    SKIP_GAPS,
    Items,
    as_items,
    as_rows,
    cells,
    each,
    gaps,
    is_row,
    item_at,
    reals,
    widened,
)
from fmodel.core._support import read_only, whole_number
from fmodel.models.families._optimiser import ThetaSpace, theta_space


def require_family(family: object, combinator: str) -> None:
    require_capability(family, Family, combinator)


def checked_width(width: int | None) -> int | None:
    """A user's ``width=``."""
    return None if width is None else whole_number("width", width)


def finite_array(name: str, values: ArrayLike, ndim: int) -> Floats:
    """A read-only copy of a vector or a matrix of finite numbers."""
    try:
        array = np.asarray(values)
    except ValueError:  # ragged
        array = np.array(None)
    if array.dtype.kind not in "fiu" or array.ndim != ndim or not np.isfinite(array).all():
        kind = "vector" if ndim == 1 else "matrix"
        raise ParameterError(f"{name} must be a {kind} of finite numbers, not {show(values)}")
    return read_only(array, np.float64)


T = TypeVar("T")
Support: TypeAlias = Literal["counts", "reals", "angles"]
Features: TypeAlias = Callable[[X], Sequence[float] | Floats]
Sample: TypeAlias = Callable[[Theta, int, np.random.Generator], Batch[X]]

NO_SAMPLE = "this model cannot generate data; give it sample=, a function of (theta, size, rng)"
_CHUNK = 1900  # items at a time: their tuples fit the 2,000 that CPython keeps for reuse


def checked_support(support: Support | None) -> Support | None:
    if support not in (None, *get_args(Support)):
        raise ParameterError(f"support must be one of {get_args(Support)}, not {show(support)}")
    return support


def estimation(
    need: str, fit: object, start: Theta | None, bounds: Any, dof: int | None
) -> tuple[ThetaSpace[Theta] | None, int]:
    """The thetas to search, if there is a ``start``, and the number of free parameters."""
    if start is None and (fit is None or dof is None or bounds is not None):
        raise ParameterError(f"{need} together; bounds= needs start= too")
    space = None if start is None else theta_space(start, bounds)
    return space, whole_number("dof", len(space.lowest) if dof is None and space else dof, least=0)


def described(support: Support | None, space: ThetaSpace[Theta] | None) -> Description[Theta]:
    return Description(support, bounds=(lambda _: (space.lowest, space.highest)) if space else None)


def nan_error(values: Items[X], index: int, theta: object) -> ItemError:
    cure = "mend the item or theta, or return -inf where the model rules it out"
    cure = SKIP_GAPS if is_missing(x := item_at(values, index)) else cure
    return ItemError(index, f"is {show(x)}; its lpr is NaN at theta = {theta!r}; {cure}")


# A user's functions see every item, and so decide what is missing.


def checked_items(xs: Batch[X], width: int | None) -> Items[X]:
    items = as_items(xs)
    if width is not None:
        as_rows(items, width)
    return items


def is_missing(x: object) -> bool:
    """Whether the item is a missing value, or a row that holds one."""
    return bool(gaps([x])[0])


def plain_items(items: Items[X]) -> list[X]:
    """The items as a user's function gets them."""
    if isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind != "O":
        return cast(list[X], cells(items))
    return list(map(widened, each(items)))


def results_of(function: Callable[[X], T], xs: Sequence[X], start: int = 0) -> list[T]:
    """The function of each item. Its exceptions propagate, unless the item is missing."""
    results: list[T] = []
    try:
        results.extend(map(function, xs))
    except Exception as error:
        if is_missing(x := xs[len(results)]):
            raise ItemError(start + len(results), f"is {show(x)}; {SKIP_GAPS}") from error
        error.add_note(f"raised for the item {show(x)}")
        raise
    return results


def feature_rows(
    items: Items[X], features: Features[X], log_base: Callable[[X], float] | None
) -> Floats:
    """A row for each item, of which there must be some: its features, then its log base measure."""
    rows = np.empty((0, 0))
    for start in range(0, len(items), _CHUNK):
        xs = plain_items(items[start : start + _CHUNK])
        ts = results_of(features, xs, start)
        bases = [0.0] * len(xs) if log_base is None else results_of(log_base, xs, start)
        if start == 0:
            rows = np.empty((len(items), 1 + (len(ts[0]) if is_row(ts[0]) else 0)))
        if not _fill(rows[start : start + _CHUNK], ts, bases):
            for index, (x, t, base) in enumerate(zip(xs, ts, bases, strict=True), start):
                if not (_numbers(t) and len(t) == rows.shape[1] - 1 and _numbers([base])):
                    raise ItemError(index, _complaint(x, t, base))
                rows[index] = [*t, base]
    return rows


def _fill(rows: Floats, ts: Sequence[Any], bases: list[float]) -> bool:
    """The quick way, which serves if all is well."""
    with suppress(TypeError, ValueError, OverflowError, struct.error):
        if set(map(len, ts)) == {rows.shape[1] - 1} != {0}:
            rows[:, :-1] = _doubles(reduce(iconcat, ts, [])).reshape(len(ts), -1)
            rows[:, -1] = _doubles(bases)
            return bool(np.isfinite(rows).all())
    return False


def _doubles(numbers: Sequence[object]) -> Floats:
    """It is quicker than ``np.array``, and takes no text for a number."""
    return np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers))


def _numbers(t: Sequence[float] | Floats) -> bool:
    """Whether this is a flat sequence of finite numbers."""
    try:
        return is_row(t) and len(reals(t)) > 0
    except DataError:
        return False


def _complaint(x: object, t: object, base: object) -> str:
    if is_missing(x):
        return f"is {show(x)}; {SKIP_GAPS}"
    return (
        f"is {show(x)}, whose features are {show(t)} and log_base {show(base)}; they must be "
        "finite numbers, with the features in a flat tuple or array of the same length for every "
        "item"
    )
