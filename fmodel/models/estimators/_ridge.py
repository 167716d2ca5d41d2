"""Ridge regression."""

from fmodel.core._support import non_negative
from fmodel.models.families import LinearRegression, RegressionTheta, fitted, least_squares
from fmodel.models.statistics import Moments


def ridge(s: Moments, *, penalty: float, intercept: bool = True) -> RegressionTheta:
    """Least squares plus ``penalty`` times the squared coefficients; the intercept goes free.

    With any penalty above 0, a singular design is no obstacle.

    >>> ridge(LinearRegression(2).ss([(0, 0, 0), (2, 2, 6)]), penalty=2).coefficients
    array([1., 1.])
    """
    s = LinearRegression(s.dim - 1)._some(s)
    return fitted(
        s, least_squares(s, intercept, drop=False, ridge=non_negative("penalty", penalty))
    )
