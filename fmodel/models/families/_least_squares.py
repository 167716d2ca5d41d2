"""Least squares from moments.

The normal equations square a design's condition number, which is why they are shunned in doubles.
Here they are exact to begin with, and are solved with 150 digits, so every coefficient is right to
its last bit.
"""

from decimal import Context, Decimal, localcontext

from fmodel.core import DataError
from fmodel.models.statistics import Moments

_DIGITS = Context(prec=150, Emax=10**6, Emin=-(10**6))
_ROUNDING = Decimal(2.0**-96)  # what rounding to doubles leaves of a dependent column, squared
_NOTHING = Decimal("1e-160")  # what 150 digits leave of a term that is exactly 0, squared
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
