"""Least squares from moments.

The normal equations square a design's condition number, which is why they are shunned in doubles.
Here they are exact to begin with, and are solved with 150 digits, so every coefficient is right to
its last bit. A wide design is solved in floats, and then refined to as many digits as that needs.
"""

from decimal import Context, Decimal, localcontext

import numpy as np

from fmodel.core import DataError
from fmodel.models.statistics import Moments

_DIGITS = Context(prec=150, Emax=10**6, Emin=-(10**6))
_ROUNDING = Decimal(2.0**-96)  # what rounding to doubles leaves of a dependent column, squared
_NOTHING = Decimal("1e-160")  # what 150 digits leave of a term that is exactly 0, squared
DROPPED = 1e-11
"""In a calibrated fit, a column is dropped if the earlier ones leave less of its variance."""
_FEW_COLUMNS = 40  # up to here elimination is as quick as refinement
_CLEARLY_KEPT = 1e-10  # a share of a column's variance that floats can tell from nothing
_MOST_ROUNDS = 40
_SETTLED = Decimal("1e-95")  # so that a coefficient of exactly 0 comes out below _NOTHING
_SHORT = Context(prec=18, Emax=10**6, Emin=-(10**6))


def least_squares(s: Moments, intercept: bool, *, drop: bool, ridge: float = 0) -> list[float]:
    """The intercept and the coefficients that predict the last column from the others.

    A column that depends on the earlier ones gets 0 if ``drop``, and is an error otherwise.
    """
    p = s.dim - 1
    with localcontext(_DIGITS):
        n = Decimal(s.numerators[0])
        product = s._centred if intercept else lambda i, j: s.numerators[0] * s._raw(i, j)
        rows = [[Decimal(0)] * i + [+Decimal(product(i + 1, j + 1)) for j in range(i, p + 1)]
                for i in range(p + 1)]  # fmt: skip
        squares = [rows[i][i] for i in range(p + 1)]
        limits = []
        for i in range(p):
            rows[i][i] += Decimal(ridge) * n * (1 << s.scale)
            noise = Decimal(0) if ridge else _ROUNDING * n * s._raw(i + 1, i + 1)
            limits.append(max(noise, Decimal(DROPPED) * squares[i] * drop))
        quick = _by_refinement(rows, limits, drop) if p > _FEW_COLUMNS else None
        beta = quick or _by_elimination(rows, limits, drop)
        if len(beta) < p:
            raise _singular(s, len(beta), beta, squares, limits[len(beta)], intercept)
        beta = [b * (b * b * squares[i] > _NOTHING * squares[p]) for i, b in enumerate(beta)]
        terms = [Decimal(s.numerators[p + 1]) / n]
        terms += [-b * s.numerators[i + 1] / n for i, b in enumerate(beta)]
        level = sum(terms, Decimal(0))
        level *= intercept and level * level > _NOTHING * sum(term * term for term in terms)
        return [float(b) + 0.0 for b in (level, *beta)]


def _by_elimination(rows: list[list[Decimal]], limits: list[Decimal], drop: bool) -> list[Decimal]:
    """The coefficients of the last column, or of the first dependent one unless it is dropped.

    A column is dependent if the earlier ones leave no more of its squares than its limit.
    """
    kept: list[int] = []
    for i, limit in enumerate(limits):
        if rows[i][i] > limit:
            _eliminate(rows, i)
            kept.append(i)
        elif not drop:
            return _solve(rows, kept, i)
    return _solve(rows, kept, len(limits))


def _by_refinement(
    rows: list[list[Decimal]], limits: list[Decimal], drop: bool
) -> list[Decimal] | None:
    """``_by_elimination`` with the cubic work in floats, or None if they cannot do it."""
    upper = np.array(rows, dtype=object)
    gram = upper + np.triu(upper, 1).T
    sizes = np.array([square.sqrt() if square > 0 else Decimal(1) for square in gram.diagonal()])
    correlations = (gram / sizes / sizes[:, None]).astype(np.float64)
    work, kept = correlations.copy(), list[int]()

    def solved(target: int) -> list[Decimal] | None:
        """Each round solves in floats for what the last one left, which is kept in full."""
        inverse = np.linalg.inv(correlations[np.ix_(kept, kept)])
        own, left = gram[np.ix_(kept, kept)], gram[kept, target]
        beta = np.full(target, Decimal(0))
        for _ in range(_MOST_ROUNDS):
            scaled = left / sizes[kept]
            if (size := max(map(abs, scaled), default=0)) <= _SETTLED * sizes[target]:
                return list(beta)
            steps = map(Decimal, inverse @ (scaled / size).astype(np.float64))
            step = np.array(list(map(_SHORT.plus, np.array(list(steps)) * size / sizes[kept])))
            beta[kept] += step
            left = left - own @ step
        return None

    for i, limit in enumerate(limits):
        if work[i, i] > max(_CLEARLY_KEPT, 2 * float(limit / sizes[i] ** 2)):
            work[i + 1 :, i + 1 :] -= np.outer(work[i, i + 1 :] / work[i, i], work[i, i + 1 :])
            kept.append(i)
        elif not (drop and abs(work[i, i]) < DROPPED / 100):
            beta = solved(i)
            if beta is None or gram[i, i] - np.dot(gram[:i, i], np.array(beta)) > limit:
                return None
            if not drop:
                return beta
    return solved(len(limits))


def _eliminate(rows: list[list[Decimal]], i: int) -> None:
    """Take column i out of the later ones. Only the upper triangle is kept."""
    pivot = rows[i]
    for j in range(i + 1, len(rows)):
        factor = pivot[j] / pivot[i]
        rows[j][j:] = [a - factor * b for a, b in zip(rows[j][j:], pivot[j:], strict=True)]


def _solve(rows: list[list[Decimal]], kept: list[int], target: int) -> list[Decimal]:
    """The coefficients of column ``target`` on the kept columns, by back-substitution."""
    beta = [Decimal(0)] * target
    for i in reversed(kept):
        known = sum(rows[i][j] * beta[j] for j in range(i + 1, target))
        beta[i] = (rows[i][target] - known) / rows[i][i]
    return beta


def _singular(
    s: Moments,
    i: int,
    beta: list[Decimal],
    squares: list[Decimal],
    noise: Decimal,
    level: bool,
) -> DataError:
    needed = len(squares) - 1 + level
    if s.n < needed and not s.weighted:
        cause = f"{needed} coefficients need as many rows, but there are {s.n}"
    elif involved := [
        str(j) for j, b in enumerate(beta) if b * b * squares[j] > max(noise, squares[i] / 10**16)
    ]:
        cause = f"feature column {i} is a linear function of column {', '.join(involved)}"
    else:
        cause = f"feature column {i} is {'constant, like the intercept' if level else 'all 0'}"
    return DataError(
        f"the design is singular: {cause}; drop a column, add data, or use estimators.ridge"
    )
