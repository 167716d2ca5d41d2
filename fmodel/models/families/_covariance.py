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
