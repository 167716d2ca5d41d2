"""Gaussian elimination on a state of moments, for the costs of models with several columns.

After its count and its k means, such a state holds the upper triangle of a k by k matrix, by rows.
Each function takes one state in compiled code, and one state in each column under NumPy.
"""

import math

import numpy as np

from fmodel._engine import where
from fmodel.core import Floats


def diagonal(k: int, i: int) -> int:
    """The field that holds entry (i, i). The rest of row i follows it."""
    return 1 + k + i * k - i * (i - 1) // 2


def add_outer(work: Floats, k: int, weight: Floats, vectors: Floats) -> None:
    """Add ``weight * v v'`` to the matrix, where v stands in the place of the vectors' means."""
    for i in range(k):
        _add_row(work, diagonal(k, i), weight * vectors[1 + i], vectors, 1 + i, k - i)


def eliminate(work: Floats, k: int, count: int, share: float) -> None:
    """Take the first ``count`` columns out of the later ones, leaving pivots on the diagonal.

    One of them is passed over, and gets an infinite pivot, if the earlier ones leave no more than
    this share of it. The diagonal as it was takes the place of the means.
    """
    for i in range(k):
        work[1 + i] = np.abs(work[diagonal(k, i)])
    for i in range(count):
        at = diagonal(k, i)
        work[at] = where(work[at] > share * work[1 + i], work[at], math.inf)
        for j in range(i + 1, k):
            _add_row(work, diagonal(k, j), -work[at + j - i] / work[at], work, at + j - i, k - j)


def combined(a: Floats, weight: Floats | float, b: Floats, other: Floats | float) -> Floats:
    """``weight * a + other * b``, field by field."""
    work = np.empty_like(a)
    if a.ndim == 1:
        for field in range(len(a)):
            work[field] = weight * a[field] + other * b[field]
    else:
        work[:] = weight * a + other * b
    return work


def as_columns(prior: Floats, states: Floats) -> Floats:
    """A prior with as many axes as the states, so that the two broadcast."""
    return prior.reshape(prior.shape + (1,) * (states.ndim - prior.ndim))


def _add_row(work: Floats, to: int, factor: Floats, source: Floats, start: int, size: int) -> None:
    if work.ndim == 1:
        for i in range(size):
            work[to + i] += factor * source[start + i]
    else:
        work[to : to + size] += factor * source[start : start + size]
