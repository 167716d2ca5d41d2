"""Linear regression: the response is Gaussian about ``intercept + coefficients @ features``."""

import math
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Self, final

import numpy as np
from numpy.typing import ArrayLike

from fmodel._engine import (
    MOMENTS,
    Block,
    BuiltinFormulas,
    FloatForm,
    one_at_a_time,
    wallace_freeman,
)
from fmodel.core import Batch, Floats, ParameterError, show
from fmodel.core._batches import RealRow, real_rows
from fmodel.core._support import ArrayValue, finite, non_negative, whole_number
from fmodel.models.families._calibration import ROUNDING_SD, log_range, resolution_of, units_of
from fmodel.models.families._family import CodedFamily
from fmodel.models.families._least_squares import EXACT_FIT, least_squares, residual_squares
from fmodel.models.families._normal import (
    LOG_ROOT_TAU,
    floored_cost,
    least_variance,
    moments_state,
    normal_ll,
    normal_log_volume,
    normal_lprs,
)
from fmodel.models.families._parameters import finite_array
from fmodel.models.statistics import MOST_COLUMNS, Moments, no_moments, root_ratio


@dataclass(frozen=True, eq=False, init=False)
class RegressionTheta(ArrayValue):
    """A line or a plane, and the sd of the response about it."""

    intercept: float
    coefficients: Floats
    sd: float

    def __init__(self, intercept: float, coefficients: ArrayLike, sd: float) -> None:
        object.__setattr__(self, "intercept", finite("the intercept", intercept))
        object.__setattr__(self, "coefficients", finite_array("coefficients", coefficients, 1))
        object.__setattr__(self, "sd", non_negative("a regression's sd", sd))

    def predict(self, features: Batch[RealRow]) -> Floats:
        """The mean response to each row of features."""
        return self.intercept + real_rows(features, len(self.coefficients)) @ self.coefficients


def fitted(s: Moments, beta: list[float]) -> RegressionTheta:
    """The theta with this intercept and these coefficients, and the sd of its residuals."""
    top, bottom = s._squares([*beta, -1.0]) if all(map(math.isfinite, beta)) else (0, 1)
    return RegressionTheta(beta[0], beta[1:], root_ratio(top << s.scale, bottom * s.numerators[0]))


@final
@dataclass(frozen=True)
class LinearRegression(CodedFamily[RealRow, RegressionTheta, Moments]):
    """Rows of ``n_features`` features and then the response. ``sd`` is fitted unless it is given.

    A singular design is an error that names the dependent columns. A calibrated model gives them
    the coefficient 0 instead, since a feature may well be constant within a segment or a leaf.

    >>> model = LinearRegression(1)
    >>> model.mle(model.ss([(0, 1), (1, 3), (2, 5)]))
    RegressionTheta(intercept=1.0, coefficients=array([2.]), sd=0.0)
    """

    n_features: int
    intercept: bool = True
    sd: float | None = None
    resolution: float | None = field(default=None, kw_only=True)
    """The step to which the response was rounded, as in ``Gaussian``."""

    def __post_init__(self) -> None:
        whole_number("n_features", self.n_features, least=0, most=MOST_COLUMNS - 1)
        if not isinstance(self.intercept, bool | np.bool_):
            raise ParameterError(f"intercept must be True or False, not {show(self.intercept)}")
        self._positive_if_given("sd", "resolution")

    @property
    def dof(self) -> int:
        return self.n_features + self.intercept + (self.sd is None)

    @property
    def width(self) -> int:
        return self.n_features + 1

    @cached_property
    def _empty(self) -> Moments:
        return no_moments(self.width)

    def _read(self, xs: Batch[RealRow]) -> Floats:
        return real_rows(xs, self.width)

    def _checked(self, theta: RegressionTheta) -> RegressionTheta:
        if (given := len(theta.coefficients)) != self.n_features:
            raise ParameterError(f"theta has {given} coefficients, but the model {self.n_features}")
        return theta

    def _lprs(self, theta: RegressionTheta, values: Floats) -> Floats:
        means = theta.intercept + values[:, :-1] @ self._checked(theta).coefficients
        return normal_lprs(values[:, -1], means, theta.sd)

    def ll(self, s: Moments, theta: RegressionTheta, /) -> float:
        residual = [theta.intercept, *self._checked(theta).coefficients.tolist(), -1.0]
        return normal_ll(self._own(s).n, s._squares(residual), theta.sd)

    def mle(self, s: Moments, /) -> RegressionTheta:
        theta = fitted(s, least_squares(self._some(s), self.intercept, drop=bool(self._code)))
        sd = self.sd or max(theta.sd, (self.resolution or 0) * ROUNDING_SD)
        return theta if sd == theta.sd else RegressionTheta(theta.intercept, theta.coefficients, sd)

    def _calibrated(self, values: Floats) -> Self:
        """The prior is flat in the fitted values over the response's range, and in ``ln sd``."""
        response, means = values[:, -1], self.n_features + self.intercept
        reach = response if self.intercept else np.append(response, 0.0)
        if self.sd is not None:
            volume = means * (log_range(reach, self.sd) - math.log(self.sd))
            return self._coded(wallace_freeman(self.dof, volume))
        resolution = self.resolution or resolution_of(response)
        volume = normal_log_volume(log_range(reach, resolution), resolution, means)
        return replace(self, resolution=resolution, _code=wallace_freeman(self.dof, volume, means))

    def _log_base(self, s: Moments) -> float:
        raise NotImplementedError

    def _form_of(self, values: Floats) -> FloatForm[RegressionTheta, Moments]:
        finest = self.sd or self.resolution or resolution_of(values[:, -1])
        steps = [*(2.0**-60 * np.abs(values[:, :-1]).max(axis=0, initial=1e-280)), finest]
        units = [
            units_of(column, step, centred=self.intercept)
            for column, step in zip(values.T, steps, strict=True)
        ]
        origins, scales = np.array(units).T
        known = 0.0 if self.sd is None else (self.sd / scales[-1]) ** 2
        constants = [self.n_features, self.intercept, known, least_variance(finest, units[-1])]
        code = self._code and self._code.without(math.log(scales[-1]) + LOG_ROOT_TAU)
        items, width = (values - origins) / scales, len(self._empty.numerators)

        def mle(state: Floats) -> RegressionTheta:
            n, *rest = map(Fraction, state.tolist())
            sizes = [Fraction(1), *map(Fraction, scales.tolist())]
            scaled = [x * sizes[i] * sizes[j] for x, (i, j) in zip(rest, pairs, strict=True)]
            means = [Fraction(unit.origin) + x for unit, x in zip(units, scaled, strict=False)]
            return self.mle(self._empty._of_centred(n, means, scaled[self.width :]))

        pairs = self._empty._pairs()[1:]
        costs: Any = (_line_cost, _line_bound) if width == 6 and self.intercept else (_cost, _bound)
        block = Block(
            MOMENTS,
            items,
            width,
            BuiltinFormulas(costs[0], None, costs[1], one_at_a_time(costs[0]), passes=1000),
            constants,
            code,
        )
        return FloatForm(
            (block,),
            mle,
            lambda theta: self._quiet_lprs(theta, values),
            lambda s: moments_state(s, units),
            lambda: np.full(len(values), -math.log(scales[-1]) - LOG_ROOT_TAU),
        )


def _cost_of(squares: Any, n: Any, constants: Floats) -> float:
    known, least = constants[2], constants[3]
    return float(squares / (2 * known) if known else floored_cost(n, squares, least))


def _cost(s: Floats, constants: Floats) -> float:
    squares = residual_squares(s, int(constants[0]), constants[1] > 0, False)
    return _cost_of(squares, s[0], constants)


def _bound(s: Floats, constants: Floats) -> float:
    squares = residual_squares(s, int(constants[0]), constants[1] > 0, True)
    return _cost_of(squares, s[0], constants)


def _line_cost(s: Floats, constants: Floats) -> float:
    """``_cost`` for one feature and an intercept, in a closed form that vectorises."""
    xx, xy, yy = s[3], s[4], s[5]
    left = yy - xy / (xx if xx > 0 else math.inf) * xy
    return _cost_of(left if left > EXACT_FIT * yy else 0.0, s[0], constants)


def _line_bound(s: Floats, constants: Floats) -> float:
    xx, xy, yy = s[3], s[4], s[5]
    left = yy - xy / xx * xy
    bound = _cost_of(left if left > EXACT_FIT * abs(yy) else min(left, 0.0), s[0], constants)
    return bound if xx > 0 else -math.inf
