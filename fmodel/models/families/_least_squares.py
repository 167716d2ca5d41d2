"""Least squares from moments.

The normal equations square a design's condition number, which is why they are shunned in doubles.
Here they are exact to begin with, and are solved with 150 digits, so every coefficient is right to
its last bit.
"""

import math
from decimal import Context, Decimal, localcontext

import numpy as np

from fmodel.core import DataError, Floats
from fmodel.models.statistics import Moments

_DIGITS = Context(prec=150, Emax=10**6, Emin=-(10**6))
_ROUNDING = Decimal(2.0**-96)  # what rounding to doubles leaves of a dependent column, squared
_NOTHING = Decimal("1e-160")  # what 150 digits leave of a term that is exactly 0, squared
EXACT_FIT = 1e-13
"""In floats, a residual below this share of the response's variance is only rounding."""
DROPPED = 1e-11
"""In a calibrated fit, a column is dropped if the earlier ones leave less of its variance."""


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
        kept: list[int] = []
        for i in range(p):
            rows[i][i] += Decimal(ridge) * n * (1 << s.scale)
            noise = 0 if ridge else _ROUNDING * n * s._raw(i + 1, i + 1)
            if rows[i][i] > max(noise, Decimal(DROPPED) * squares[i] if drop else 0):
                _eliminate(rows, i)
                kept.append(i)
            elif not drop:
                raise _singular(s, i, _solve(rows, kept, i), squares, noise, intercept)
        beta = _solve(rows, kept, p)
        beta = [b * (b * b * squares[i] > _NOTHING * squares[p]) for i, b in enumerate(beta)]
        terms = [Decimal(s.numerators[p + 1]) / n]
        terms += [-b * s.numerators[i + 1] / n for i, b in enumerate(beta)]
        level = sum(terms, Decimal(0))
        level *= intercept and level * level > _NOTHING * sum(term * term for term in terms)
        return [float(b) + 0.0 for b in (level, *beta)]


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
    noise: Decimal | int,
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


def residual_squares(s: Floats, p: int, intercept: bool, signed: bool) -> float:
    """``least_squares`` with ``drop``, on a float state, for its residual sum of squares alone.

    A signed state may have no least squares, and then gets ``-inf``.
    """
    rows, at = np.empty((p + 2, p + 1)), p + 2
    for i in range(p + 1):
        for j in range(i, p + 1):
            rows[i, j] = s[at] if intercept else s[at] + s[0] * s[1 + i] * s[1 + j]
            at += 1
        rows[p + 1, i] = abs(rows[i, i])
    for i in range(p):
        dropped = rows[i, i] <= DROPPED * rows[p + 1, i]
        for j in range(i, p + 1):
            if dropped and signed and rows[i, j] != 0:
                return -math.inf
            if not dropped and j > i:
                factor = rows[i, j] / rows[i, i]
                for k in range(j, p + 1):
                    rows[j, k] -= factor * rows[i, k]
    left = float(rows[p, p])
    return left if left > EXACT_FIT * rows[p + 1, p] else min(left, 0.0) if signed else 0.0
