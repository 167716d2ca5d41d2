"""Checks of the parameters that are arrays."""

import numpy as np
from numpy.typing import ArrayLike

from fmodel.core import Floats, ParameterError, show
from fmodel.core._support import read_only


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
