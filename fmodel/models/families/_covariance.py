"""The linear algebra of a multivariate Gaussian: covariances, whitening and the floor."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fmodel.core import DataError, Floats, ParameterError, warn
from fmodel.models.families._calibration import resolution_given
from fmodel.models.families._local_fits import in_feature_order, some_rows
from fmodel.models.families._normal import LOG_ROOT_TAU
from fmodel.models.statistics import Moments, dyadics, ratio

FINEST = 2.0**-16
"""A column's resolution counts as at least this share of its sd, so that the floored covariance
of collinear columns is still positive definite in doubles."""
_ARITHMETIC = 2.0**-46
"""What is left of a column, as a share of its values, if that is only the error of arithmetic."""
_PARTS = 8
"""Clusters that are far apart look collinear as a whole, but not in most of so many parts."""
_TINY = 1e-307
"""A smaller variance is an error, unless fading made it so: then it is rounded up to this."""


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


def joint_resolutions(values: Floats) -> list[float]:
    """The resolution of each column of a full covariance, given what the others tell of it.

    A column that they determine gets ``FINEST`` of the most that its sd can be. Every subset of
    such data rests on the floor, which is then the same for all, so a narrow one gains nothing.
    """
    some = some_rows(values)
    sizes = np.ldexp(1.0, np.frexp(np.abs(some).max(axis=0))[1] - 1)
    rows = in_feature_order(some / sizes)
    sds, shares = rows.std(axis=0), _unexplained(rows)
    exact = (shares * sds < _ARITHMETIC) & (sds > 0)
    determined = exact | (shares < FINEST / 2)
    if (unsure := determined & ~exact).any():
        parts = np.array_split(rows, min(_PARTS, 1 + len(rows) // (2 * rows.shape[1] + 4)))
        unsure &= np.median(list(map(_unexplained, parts)), axis=0) < _PARTS**2 * FINEST
        determined = exact | unsure
    if unsure.any() and len(rows) > rows.shape[1]:  # with fewer rows, any column is determined
        warn(
            f"column {unsure.argmax()} is so nearly a linear function of the others that a "
            "covariance in floating point cannot hold what is left of it, so that counts as "
            "rounding; to see it, subtract the others from the column, or use LinearRegression"
        )
    noise = np.where(exact | (sds == 0), np.inf, shares * sds / 2 * sizes)
    steps = list(map(resolution_given, values.T, noise.tolist()))
    for j in np.flatnonzero(determined):
        steps[j] = max(steps[j], FINEST * float(values[:, j].max() / 2 - values[:, j].min() / 2))
    return steps


def _unexplained(rows: Floats) -> Floats:
    """The share of each column's sd that the other columns leave."""
    centred = rows - rows[0]
    centred -= centred.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    shares = np.ones(len(norms))
    if (varies := norms > 0).any():
        _, spreads, axes = np.linalg.svd(centred[:, varies] / norms[varies], full_matrices=False)
        shares[varies] = 1 / np.linalg.norm(axes / np.maximum(spreads, 2.0**-52)[:, None], axis=0)
    return shares


def pooled_resolution(resolution: Sequence[float]) -> float:
    """The resolution whose variance of rounding is the mean of the columns'."""
    return math.hypot(*(step / math.sqrt(len(resolution)) for step in resolution))


def floored(covariance: Floats, resolution: Floats) -> Floats:
    """The likeliest covariance whose eigenvalues, in units of the resolution, are 1/12 or more.

    It takes an array of covariances too.
    """
    units = np.maximum(resolution, FINEST * np.sqrt(covariance.diagonal(axis1=-2, axis2=-1)))
    spreads, axes = np.linalg.eigh(covariance / units[..., None, :] / units[..., None])
    if (spreads >= 1 / 12).all():
        return covariance
    lift = axes * np.sqrt(np.maximum(1 / 12 - spreads, 0))[..., None, :] * units[..., None]
    with np.errstate(over="ignore"):  # theta refuses a covariance that is not finite
        raised: Floats = covariance + lift @ lift.mT
    return raised


def mean_and_covariance(s: Moments) -> tuple[Floats, Floats]:
    n, *sums = s.numerators[: 1 + s.dim]
    covariance = np.zeros((s.dim, s.dim))
    for i, j in s._pairs()[1 + s.dim :]:
        exact = s._centred(i, j)
        covariance[i - 1, j - 1] = covariance[j - 1, i - 1] = rounded = ratio(exact, n * n)
        if i == j and (rounded == math.inf or (exact and rounded < _TINY and not s.weighted)):
            raise DataError(
                f"column {i - 1} has sd {s.sd(i - 1):.3g}, whose square no double can hold; "
                "rescale the column"
            )
    for i in np.flatnonzero(np.diag(covariance) < _TINY).tolist():
        covariance[i] = covariance[:, i] = 0.0
        covariance[i, i] = _TINY * (s._centred(i + 1, i + 1) > 0)
    return np.array([total / n for total in sums]), covariance


def products_about(s: Moments, mean: Floats, scales: Floats) -> Floats:
    """The mean products of ``(x - mean) / scales``, each rounded once."""
    (centre, shift), (units, bits) = dyadics(mean.tolist()), dyadics(scales.tolist())
    n, products = s.numerators[0], np.zeros((s.dim, s.dim))
    for i, j in s._pairs()[1 + s.dim :]:
        a, b = centre[i - 1], centre[j - 1]
        top = (s._raw(i, j) << shift) - a * s.numerators[j] - b * s.numerators[i]
        top = (top << shift) + a * b * n
        bottom = n * units[i - 1] * units[j - 1] << 2 * shift
        products[i - 1, j - 1] = products[j - 1, i - 1] = ratio(top << 2 * bits, bottom)
    return products
