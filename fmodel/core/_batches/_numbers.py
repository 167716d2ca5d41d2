"""A batch as checked numbers, or an error that names the first item that is none."""

import math
from decimal import Decimal
from numbers import Real as RealNumber
from typing import TypeAlias

import numpy as np

from fmodel.core._batches._items import (
    SKIP_GAPS,
    as_items,
    as_rows,
    each,
    gaps,
    is_gap,
    is_row,
    item_at,
    take,
)
from fmodel.core._batches._rows import Row, Rows
from fmodel.core._errors import DataError, ItemError, show
from fmodel.core._types import Batch, Bools, Floats, Real

RealRow: TypeAlias = Batch[Real] | Row
"""A row of numbers, or a row of a table that is checked to be one."""


def reals(xs: Batch[object]) -> Floats:
    """A batch of finite numbers, as a vector."""
    if type(xs) is np.ndarray and xs.ndim == 1 and xs.dtype == np.float64 and np.isfinite(xs).all():
        return xs
    items = as_items(xs)
    if isinstance(items, Rows) or (isinstance(items, np.ndarray) and items.ndim > 1):
        shape = (len(items), len(items.columns)) if isinstance(items, Rows) else np.shape(items)
        raise DataError(
            f"the model reads one number per item, but the data has shape {shape}; "
            "pass one column, or use a model of rows such as MultivariateGaussian or product"
        )
    values = _all_finite(items)
    if values is not None and values.ndim == 1:
        return values
    return np.array([_real(x, index) for index, x in enumerate(each(items))], dtype=np.float64)


def reals_with_gaps(xs: Batch[object]) -> Floats:
    """A batch of finite numbers and missing values, as a vector with NaN for the latter."""
    items = as_items(xs)
    values, kept = np.full(len(items), np.nan), np.flatnonzero(~gaps(items))
    try:
        values[kept] = reals(take(items, kept))
    except ItemError as error:
        raise error.at(int(kept[error.index])) from None
    return values


def real_rows(xs: Batch[object], width: int) -> Floats:
    """A batch of rows of finite numbers, as a matrix."""
    items = as_items(xs)
    values = None if isinstance(items, Rows) else _all_finite(items)
    if values is not None and values.shape[1:] == (width,):
        return values
    table = as_rows(items, width)
    values = np.empty((len(table), width))
    for j, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
        try:
            values[:, j] = reals(column)
        except ItemError as error:
            raise ItemError(error.index, error.complaint, name) from None
    return values


def _all_finite(items: Batch[object]) -> Floats | None:
    """The fast path: the items as doubles, or None if some need a closer look."""
    boxed = isinstance(items, np.ndarray) and items.dtype.kind == "O"
    try:
        array = np.asarray(list(items) if boxed else items)
    except (ValueError, np.ma.MaskError):  # ragged rows, or a masked integer
        return None
    if array.dtype.kind not in "fiub":
        return None
    if array is not items and array.ndim > 1 and np.ma.MaskedArray in set(map(type, items)):
        return None  # NumPy has dropped the masks of these rows
    values = array.astype(np.float64, copy=False)
    return values if array.dtype.kind != "f" or np.isfinite(values).all() else None


def _real(x: object, index: int) -> float:
    if is_gap(x):
        raise ItemError(index, f"is {show(x)}; {SKIP_GAPS}")
    if is_row(x):
        raise ItemError(index, f"is the sequence {show(x)}; the model reads one number per item")
    if not isinstance(x, RealNumber | Decimal | np.bool_) or isinstance(x, np.timedelta64):
        kind = "the text" if isinstance(x, str) else f"the {type(x).__name__}"
        raise ItemError(index, f"is {kind} {show(x)}; convert it to a number first")
    try:
        value = float(x)
    except OverflowError:
        value = math.inf
    if not math.isfinite(value):
        raise ItemError(index, f"is {show(x)}; only finite doubles can be used, so drop or cap it")
    return value


def require_each(values: Floats, fine: Bools, wanted: str, column: str | None = None) -> Floats:
    """The values, or an error about the first that is not fine."""
    if not fine.all():
        index = int(np.argmin(fine))
        raise ItemError(index, f"is {show(values[index])}; {wanted}", column)
    return values


def counts(xs: Batch[object], column: str | None = None) -> Floats:
    """A batch of whole numbers from 0 up. ``3.0`` is a count."""
    values = reals(xs)
    whole = values >= 0
    if not (isinstance(xs, np.ndarray) and xs.dtype.kind == "i"):
        whole &= (values == np.floor(values)) & (values <= 2.0**63)
    wanted = "a count must be a whole number from 0 to 2**63, so mend it or use a model of reals"
    return require_each(values, whole, wanted, column)


def as_weights(weights: Batch[object], size: int) -> Floats:
    """One finite weight, 0 or more, for each of ``size`` items."""
    try:
        values = reals(weights)
        require_each(values, values >= 0, "a weight cannot be negative")
    except ItemError as error:
        weight = show(item_at(weights, error.index))
        raise DataError(
            f"the weight at index {error.index} is {weight}; weights must be finite, 0 or more"
        ) from None
    if len(values) != size:
        raise DataError(f"there are {len(values)} weights for {size} items; give one per item")
    return values
