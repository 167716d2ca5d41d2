"""Points of X_n = {0, 1}^n, and the one place where they and their labels are checked."""

from collections.abc import Callable
from numbers import Real
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmodel.core import DataError, show

Bits: TypeAlias = NDArray[np.bool_]
"""Points are the rows of an (m, n) array; their labels are an (m,) array."""

Concept: TypeAlias = Callable[[Bits], Bits]
"""A Boolean function of whole arrays: points (m, n) -> labels (m,)."""


def as_bits(values: object, name: str, shape: tuple[int | str, ...]) -> Bits:
    """Booleans, or zeros and ones, of this shape. A letter in the shape stands for any size."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{name} must have rows of one length, not {show(values)}") from None
    if array.ndim != len(shape) or any(
        size != wanted
        for size, wanted in zip(array.shape, shape, strict=True)
        if isinstance(wanted, int)
    ):
        wanted_shape = str(shape).replace("'", "")
        raise DataError(f"{name} must have shape {wanted_shape}, not {array.shape}")
    if np.ma.is_masked(values):
        array = np.where(np.ma.getmaskarray(np.ma.asarray(values)), np.array(None), array)
    if array.dtype != np.bool_:
        _require_bits(array, name)
    return array.astype(np.bool_, copy=False)


def _require_bits(array: NDArray[np.generic], name: str) -> None:
    if array.dtype.kind in "fiu":
        fine = (array == 0) | (array == 1)
    else:
        fine = np.array([isinstance(x, Real | np.bool_) and x in (0, 1) for x in array.flat])
    if not fine.all():
        place = [int(i) for i in np.unravel_index(np.argmin(fine), array.shape)]
        raise DataError(
            f"{name} must be booleans, or zeros and ones, but the value at {place} is "
            f"{show(array[tuple(place)])}; turn each column into a yes-or-no question first"
        )


def as_points(points: object, n: int | None = None) -> Bits:
    return as_bits(points, "the points", ("m", "n" if n is None else n))


def labels_from(concept: Concept, points: Bits) -> Bits:
    """The labels that a concept, perhaps a user's, gives to these points."""
    if not callable(concept):
        raise DataError(f"a concept is a function from points to labels, not {show(concept)}")
    return as_bits(concept(points), "the labels that the concept returns", (len(points),))
