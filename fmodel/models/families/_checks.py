"""Checks of the parts, widths and arrays that a user gives to a model."""

import numpy as np
from numpy.typing import ArrayLike

from fmodel.core import Family, Floats, ParameterError, require_capability, show
from fmodel.core._support import read_only, whole_number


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
