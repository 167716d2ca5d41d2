"""The costs of a multivariate Gaussian, from a state of moments.

Each leaves out ``n * dim * LOG_ROOT_TAU``. The constants of a full covariance are the columns'
resolutions, and those of a spherical one are the least variance and the number of columns. The
prior's weights on the mean and on the variance follow.
"""

import math

import numpy as np

from fmodel._engine import BuiltinFormulas, larger, log
from fmodel.core import Bools, Floats
from fmodel.models.families._covariance import FINEST, floored
from fmodel.models.families._normal import floored_cost, occam_cost, variance_evidence
from fmodel.models.families._triangle import add_outer, as_columns, combined, diagonal, eliminate

_WIDE = 24  # with more columns, LAPACK beats elimination by NumPy


def cost(s: Floats, constants: Floats) -> Floats:
    """``-ll`` at the ``floored`` covariance: ``n / 2 * (ln det + dim)``, above the floor."""
    n, dim = s[0], _dim(s)
    resolution = constants[:dim]
    if s.ndim > 1:  # noqa: SIM102, since numba drops only a branch that depends on types alone
        if dim > _WIDE:
            return _wide_costs(s, resolution)
    work = combined(s, 1.0, s, 0.0)
    for i in range(dim):
        work[diagonal(dim, i)] -= n / 12 * _squared_unit(s, resolution, i)
    eliminate(work, dim, dim - 1, 0.0)
    above = n > 0  # the floor: that is, the covariance less the floor is positive definite
    for i in range(dim):
        above = above & (work[diagonal(dim, i)] > 0) & (work[diagonal(dim, i)] < math.inf)
    for field in range(len(s)):
        work[field] = s[field]
    eliminate(work, dim, dim - 1, 0.0)
    total = n * dim / 2
    for i in range(dim):
        total = total + n / 2 * log(work[diagonal(dim, i)] / n)
    if s.ndim == 1:
        return total if above else _floored_cost_of_one(s, resolution)
    return _floored_where(~above, total, s, resolution)


def evidence_cost(s: Floats, constants: Floats, prior: Floats) -> Floats:
    """``-log_evidence`` under the normal-inverse-Wishart prior that gives each column a Gaussian's.

    As for one column, it is the best fit to the prior and the rows together, plus a term in n.
    """
    n, dim, on_mean = s[0], _dim(s), constants[-2]
    before, weight = constants[-1] + dim - 1, constants[-1] / prior[0]
    alone, together = combined(prior, weight, prior, 0.0), combined(s, 1.0, prior, weight)
    add_outer(together, dim, on_mean * n / (on_mean + n), combined(s, 1.0, prior, -1.0))
    alone[0], together[0] = before, before + n
    total = cost(together, constants) - cost(alone, constants)
    for lost in range(dim):
        total = total + occam_cost(before, n, lost)
    return total + dim / 2 * log(1 + n / on_mean)


def spherical_cost(s: Floats, constants: Floats) -> Floats:
    least, dim = constants[0], int(constants[1])
    return floored_cost(dim * s[0], _trace(s, dim), least)


def spherical_evidence_cost(s: Floats, constants: Floats, prior: Floats) -> Floats:
    n, least, dim, on_mean = s[0], constants[0], int(constants[1]), constants[-2]
    squares = _trace(s, dim)
    for i in range(1, 1 + dim):
        squares = squares + on_mean * n / (on_mean + n) * (s[i] - prior[i]) ** 2
    variance = _trace(prior, dim) / (dim * prior[0])
    spread = variance_evidence(dim * n, squares, variance, least, constants[-1])
    return spread + dim / 2 * log(1 + n / on_mean)


def _numpy_evidence(s: Floats, resolution: Floats, prior: Floats) -> Floats:
    return evidence_cost(s, resolution, as_columns(prior, s))


FULL = BuiltinFormulas(cost, evidence_cost, numpy_evidence=_numpy_evidence)
SPHERICAL = BuiltinFormulas(spherical_cost, spherical_evidence_cost, passes=2)


def _dim(s: Floats) -> int:
    return int(math.sqrt(2 * len(s))) - 1


def _trace(s: Floats, dim: int) -> Floats:
    total: Floats = s[diagonal(dim, 0)]
    for i in range(1, dim):
        total = total + s[diagonal(dim, i)]
    return total


def _squared_unit(s: Floats, resolution: Floats, i: int) -> Floats:
    """The square of the unit in which the floor on column i is 1/12."""
    variance = s[diagonal(len(resolution), i)] / s[0]
    return larger(FINEST * FINEST * variance, resolution[i] * resolution[i])


def covariances(s: Floats, dim: int) -> Floats:
    """The matrix of one state, or that of each column of states."""
    square, upper = np.empty((*s.shape[1:], dim, dim)), np.tri(dim, dtype=np.bool_).T
    square[..., upper] = square.mT[..., upper] = (s[1 + dim :] / s[0]).T
    return square


def _in_floor_units(s: Floats, resolution: Floats) -> tuple[Floats, Floats]:
    """Each state's covariance, in the units of its floor; and those units."""
    units = np.sqrt([_squared_unit(s, resolution, i) for i in range(len(resolution))])
    return covariances(s, len(units)) / units.T[:, None] / units.T[..., None], units


def _wide_costs(s: Floats, resolution: Floats) -> Floats:
    square, units = _in_floor_units(s, resolution)
    try:
        np.linalg.cholesky(square - np.eye(len(units)) / 12)
    except np.linalg.LinAlgError:  # some state reaches the floor
        return _floored_where(np.ones(len(square), np.bool_), np.empty(len(square)), s, resolution)
    roots = np.linalg.cholesky(square).diagonal(axis1=1, axis2=2).T
    return np.asarray(s[0] * (np.log(units * roots) + 0.5).sum(axis=0))


def _floored_where(low: Bools, costs: Floats, s: Floats, resolution: Floats) -> Floats:
    """The costs, with those of the states that reach the floor taken from their eigenvalues."""
    costs[low] = math.nan
    if (low := low & (s[0] > 0) & np.isfinite(s).all(axis=0)).any():
        square, units = _in_floor_units(own := s[:, low], resolution)
        spreads = floored_cost(1.0, np.linalg.eigvalsh(square).astype(np.float64).T, 1 / 12)
        costs[low] = own[0] * (np.log(units) + spreads).sum(axis=0)
    return costs


def _floored_cost_of_one(s: Floats, resolution: Floats) -> Floats:
    dim = len(resolution)
    square = np.empty((dim, dim))
    total: Floats = 0 * s[0]
    for i in range(dim):
        unit = math.sqrt(_squared_unit(s, resolution, i))
        total += math.log(unit)
        for j in range(i, dim):
            other = math.sqrt(_squared_unit(s, resolution, j))
            square[i, j] = square[j, i] = s[diagonal(dim, i) + j - i] / s[0] / unit / other
            total += 0 * square[i, j]  # which is NaN if the state is not finite
    if not math.isnan(total):
        _diagonalise(square)
        for i in range(dim):
            total += floored_cost(1.0, square[i, i], 1 / 12)
    total *= s[0]
    return total


def _diagonalise(matrix: Floats) -> None:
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


def fitted_lprs(states: Floats, columns: Floats, resolution: Floats) -> Floats:
    """``Block.fitted_lprs`` for a full covariance."""
    dim = len(columns)
    roots = np.linalg.cholesky(floored(covariances(states, dim), resolution[:dim]))
    lprs = np.empty((len(roots), columns.shape[1]))
    for own, axes, mean in zip(lprs, np.linalg.inv(roots), states[1 : 1 + dim].T, strict=True):
        z = axes @ (columns - mean[:, None])
        np.einsum("ij,ij->j", z, z, out=own)
    lprs *= -0.5
    lprs -= np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
    return lprs
