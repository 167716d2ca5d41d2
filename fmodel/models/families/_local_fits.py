"""Planes fitted to a few rows at a time, which show how small a regression's noise can be.

The rows come from stretches of every length. They are fitted by orthogonal projection, which keeps
twice the digits that a state of moments does.
"""

import math
from typing import NamedTuple

import numpy as np

from fmodel.core import Floats, Ints
from fmodel.models.families._calibration import some_runs
from fmodel.models.families._least_squares import DROPPED

_SPARE_ROWS = 3
"""In a fit, beyond one for each column. So few often share a plane even where planes mix."""
_SHORT_RUN = 64
_MOST_STRETCHES = 48
"""Of each length."""
_MOST_WORK = 2**22
"""For each length, in multiplications, which limits the fits to wide rows."""
_ARITHMETIC = 2.0**-49
"""Residuals below this share of their terms are only the error of arithmetic."""


class LocalFits(NamedTuple):
    """The first axis of each array has one entry for each fit."""

    rows: Floats
    """The rows that were fitted, less their means if there is an intercept."""
    lengths: Floats
    """Of the stretches that they were taken from."""
    slopes: Floats
    noise: Floats
    """The sd of the residuals, or 0 if the fit is exact."""


def least_noise(values: Floats, intercept: bool) -> float:
    """The least sd of real residuals in any fit; infinite if there are none. Order is ignored."""
    some = some_rows(values)
    scales = np.ldexp(1.0, np.frexp(np.abs(some).max(axis=0))[1] - 1)
    noise = local_fits([in_feature_order(some / scales)], intercept).noise
    return float(noise[noise > 0].min(initial=math.inf)) * float(scales[-1])


def some_rows(values: Floats) -> Floats:
    """All the rows, or if they are many, a few thousand: enough for any fit."""
    return some_runs(values, max(_SHORT_RUN, values.shape[1] // 8))


def in_feature_order(values: Floats) -> Floats:
    """The distinct rows by their first column, and scrambled where that is tied."""
    if (values[1:, 0] > values[:-1, 0]).all():
        return values
    rows: Floats = values[np.argsort(values[:, 0])]
    if (rows[1:, 0] > rows[:-1, 0]).all():
        return rows
    rows = values[np.lexsort(values.T[::-1])]
    rows = rows[np.append(True, (rows[1:] != rows[:-1]).any(axis=1))]
    scrambled: Floats = rows[np.lexsort((np.arange(len(rows)) * math.e % 1, rows[:, 0]))]
    return scrambled


def local_fits(tables: list[Floats], intercept: bool) -> LocalFits:
    """Fits within each table, whose last column is the response. No square may overflow."""
    width = tables[0].shape[1]
    size = min(width + _SPARE_ROWS, *map(len, tables))
    most = min(_MOST_STRETCHES, 1 + _MOST_WORK // width**3)
    places = [_stretches(len(table), size, most) for table in tables]
    raw = np.concatenate([table[at] for table, at in zip(tables, places, strict=True)])
    rows = raw - raw[:, :1] if intercept else raw
    rows = rows - rows.mean(axis=1, keepdims=True) if intercept else rows
    slopes, residuals, rank = _projected(rows[:, :, :-1], rows[:, :, -1])
    noise = np.sqrt((residuals**2).sum(axis=1) / np.maximum(size - rank - intercept, 1))
    largest = np.abs(raw).max(axis=1)
    terms = largest[:, -1] + (largest[:, :-1] * np.abs(slopes)).sum(axis=1)
    lengths = np.concatenate([at[:, -1] - at[:, 0] + 1.0 for at in places])
    return LocalFits(rows, lengths, slopes, np.where(noise > _ARITHMETIC * terms, noise, 0.0))


def _stretches(n: int, size: int, most: int) -> Ints:
    """Evenly spaced places in each stretch. The lengths fall from n to ``size``, by quarters."""
    lengths = [n]
    while lengths[-1] > size:
        lengths.append(max(lengths[-1] // 4, size))
    places = []
    for length in lengths:
        count = min(most, 2 * n // length - 1)
        starts = np.arange(count) * (n - length) // max(count - 1, 1)
        places.append(starts[:, None] + np.arange(size) * (length - 1) // max(size - 1, 1))
    return np.concatenate(places)


def _projected(features: Floats, responses: Floats) -> tuple[Floats, Floats, Ints]:
    """The slopes, the residuals and the rank of each least-squares fit."""
    scales = np.abs(features).max(axis=1, keepdims=True)
    scales[scales == 0] = 1.0
    basis, spreads, axes = np.linalg.svd(features / scales, full_matrices=False)
    kept = spreads > math.sqrt(DROPPED)
    along = np.einsum("fri,fr->fi", basis, responses) * kept
    slopes = np.einsum("fi,fij->fj", along / np.where(kept, spreads, 1.0), axes) / scales[:, 0]
    return slopes, responses - np.einsum("fri,fi->fr", basis, along), kept.sum(axis=1)
