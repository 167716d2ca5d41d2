"""The linear algebra of a multivariate Gaussian: whitening, and the floor on its variance."""

import math
from typing import NamedTuple

import numpy as np

from fmodel.core import Floats, ParameterError
from fmodel.models.families._normal import LOG_ROOT_TAU

FINEST = 2.0**-16
"""A column's resolution counts as at least this share of its sd, so that the floored covariance
of collinear columns is still positive definite in doubles."""


class Whitening(NamedTuple):
    """``(x - mean) / scales @ axes`` has unit covariance.

    A singular covariance also has ``flat`` directions. Along them data must lie within ``slack``
    of the mean, and there the density is infinite.
    """

    scales: Floats
    axes: Floats
    log_peak: float
    flat: Floats
    slack: Floats


def whitening(mean: Floats, covariance: Floats) -> Whitening:
    variances, ulps = np.diag(covariance), np.spacing(np.abs(mean))
    if (variances < 0).any():
        raise ParameterError(f"a covariance cannot have the negative variance {variances.min()}")
    scales = np.where(variances > 0, np.sqrt(variances), ulps)
    with np.errstate(over="ignore"):
        correlation = np.clip(covariance / scales / scales[:, None], -2, 2)
    spreads, axes = np.linalg.eigh(correlation)
    if spreads[0] < -1e-9 or np.abs(correlation - correlation.T).max() > 1e-9:
        raise ParameterError("a covariance must be symmetric and positive semi-definite")
    kept = spreads > 2.0**-50 * len(mean)
    log_volume = np.log(scales).sum() + np.log(spreads[kept]).sum() / 2
    flat = axes[:, ~kept]
    return Whitening(
        scales,
        axes[:, kept] / np.sqrt(spreads[kept]),
        float(-log_volume - len(mean) * LOG_ROOT_TAU),
        flat,
        1e-6 + (ulps / scales) @ np.abs(flat),
    )


def collinear_resolution(values: Floats) -> Floats:
    """For each column that others determine, ``FINEST`` of the most that its sd can be; else 0.

    Every subset of such data rests on the floor. With this resolution the floor is the same for
    all of them, so that a narrow one gains nothing by it.
    """
    some = values[:: 1 + len(values) // (10 * values.shape[1] + 500)]
    scaled = some / np.maximum(np.abs(some).max(axis=0), 1e-300)
    _, spreads, axes = np.linalg.svd(scaled - scaled[0], full_matrices=False)
    flat = axes[spreads < 2.0**-46 * math.sqrt(len(some))]
    resolution = np.zeros(values.shape[1])
    for j in np.flatnonzero((np.abs(flat) > 1e-12).any(axis=0) & (np.ptp(scaled, axis=0) > 0)):
        resolution[j] = FINEST * (values[:, j].max() / 2 - values[:, j].min() / 2)
    return resolution


def floored(covariance: Floats, resolution: Floats) -> Floats:
    """The likeliest covariance whose eigenvalues, in units of the resolution, are 1/12 or more."""
    units = np.maximum(resolution, FINEST * np.sqrt(np.diag(covariance)))
    spreads, axes = np.linalg.eigh(covariance / units / units[:, None])
    if spreads[0] >= 1 / 12:
        return covariance
    lift = axes * np.sqrt(np.maximum(1 / 12 - spreads, 0)) * units[:, None]
    with np.errstate(over="ignore"):  # theta refuses a covariance that is not finite
        raised: Floats = covariance + lift @ lift.T
    return raised


def _log_det(matrix: Floats, shift: float, factor: Floats) -> float:
    """``ln det(matrix - shift * I)`` by LDL', or NaN unless that is positive definite."""
    log_det = 0.0
    for i in range(len(matrix)):
        for j in range(i + 1):
            entry = matrix[i, j] - (shift if i == j else 0.0)
            for k in range(j):
                entry -= factor[i, k] * factor[j, k] * factor[k, k]
            factor[i, j] = entry if i == j else entry / factor[j, j]
        if not factor[i, i] > 0:
            return math.nan
        log_det += math.log(factor[i, i])
    return log_det


def floored_cost(s: Floats, resolution: Floats) -> float:
    """``-ll`` at the ``floored`` covariance of a state, less ``n * dim * LOG_ROOT_TAU``."""
    n, dim = s[0], len(resolution)
    work = np.empty((2 * dim + 1, dim))
    matrix, factor, units = work[:dim], work[dim : 2 * dim], work[2 * dim]
    at, cost = 1 + dim, 0.0
    for i in range(dim):
        units[i] = max(resolution[i], FINEST * math.sqrt(abs(s[at]) / n))
        cost += math.log(units[i])
        at += dim - i
    at = 1 + dim
    for i in range(dim):
        for j in range(i, dim):
            matrix[i, j] = matrix[j, i] = s[at] / n / units[i] / units[j]
            if not math.isfinite(matrix[i, j]):
                return math.nan
            at += 1
    if not math.isnan(_log_det(matrix, 1 / 12, factor)):
        return float(n * (cost + (_log_det(matrix, 0.0, factor) + dim) / 2))
    for spread in _eigenvalues(matrix):
        cost += (math.log(max(spread, 1 / 12)) + min(12 * spread, 1.0)) / 2
    return float(n * cost)


def _eigenvalues(matrix: Floats) -> Floats:
    """By Jacobi's rotations, in place: on small matrices they beat a call to LAPACK."""
    for _ in range(50):
        settled = True
        for p in range(len(matrix)):
            for q in range(p):
                if abs(matrix[p, q]) > 1e-13 * math.sqrt(abs(matrix[p, p] * matrix[q, q]) + 1):
                    _rotate(matrix, p, q)
                    settled = False
        if settled:
            break
    for p in range(len(matrix)):
        matrix[0, p] = matrix[p, p]
    diagonal: Floats = matrix[0]
    return diagonal


def _rotate(matrix: Floats, p: int, q: int) -> None:
    """Turn axes p and q so that their covariance is 0."""
    cotangent = (matrix[q, q] - matrix[p, p]) / (2 * matrix[p, q])
    tangent = math.copysign(1, cotangent) / (abs(cotangent) + math.hypot(cotangent, 1))
    cosine = 1 / math.hypot(tangent, 1)
    matrix[p, p] -= tangent * matrix[p, q]
    matrix[q, q] += tangent * matrix[p, q]
    matrix[p, q] = matrix[q, p] = 0.0
    for k in range(len(matrix)):
        if k != p and k != q:
            a, b = matrix[k, p], matrix[k, q]
            matrix[k, p] = matrix[p, k] = cosine * (a - tangent * b)
            matrix[k, q] = matrix[q, k] = cosine * (b + tangent * a)
