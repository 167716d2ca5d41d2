"""Linear regression. Its costs are in ``_regression_costs``, and its fit in ``_least_squares``."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Self, final

import numpy as np
from numpy.typing import ArrayLike

from fmodel._engine import MOMENTS, Block, FloatForm, singular, wallace_freeman
from fmodel.core import Batch, DataError, Description, Floats, ParameterError, SmallSample, show
from fmodel.core._batches import RealRow, real_rows
from fmodel.core._support import ArrayValue, finite, non_negative, whole_number
from fmodel.models.families._bases import scipy_law
from fmodel.models.families._calibration import (
    ROUNDING_SD,
    Units,
    log_range,
    resolution_given,
    units_of,
)
from fmodel.models.families._checks import finite_array
from fmodel.models.families._coded_family import CodedFamily
from fmodel.models.families._covariance import mean_and_covariance
from fmodel.models.families._gaussian import lpr as gaussian_lpr
from fmodel.models.families._least_squares import DROPPED, least_squares
from fmodel.models.families._local_fits import least_noise
from fmodel.models.families._normal import (
    LOG_ROOT_TAU,
    least_variance,
    normal_ll,
    normal_log_volume,
    posterior_sd,
    prior_mean_and_sd,
    sd_within,
)
from fmodel.models.families._prior import NORMAL_WEIGHTS
from fmodel.models.families._reference_planes import (
    STEEP,
    less_planes,
    planes_for,
    state_less_planes,
    statistic_of,
)
from fmodel.models.families._regression_costs import formulas_for
from fmodel.models.families._triangle import diagonal
from fmodel.models.statistics import MOST_COLUMNS, Moments, no_moments, root_ratio


def lpr(intercept: float, coefficients: Floats, sd: float, rows: Floats) -> Floats:
    features, response = rows[:, :-1], rows[:, -1]
    return gaussian_lpr(intercept + features @ coefficients, sd, response)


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
@dataclass(frozen=True, repr=False)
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

    _usual_weights = NORMAL_WEIGHTS

    def __post_init__(self) -> None:
        whole_number("n_features", self.n_features, least=0, most=MOST_COLUMNS - 1)
        if not isinstance(self.intercept, bool | np.bool_):
            raise ParameterError(f"intercept must be True or False, not {show(self.intercept)}")
        self._positive_if_given("sd", "resolution")

    @property
    def dof(self) -> int:
        return self.n_features + self.intercept + (self.sd is None)

    @property
    def description(self) -> Description[RegressionTheta]:
        return Description(
            "reals",
            bounds=self._bounds,
            standard_errors=self._standard_errors,
            response=self._response,
            resolution=self.resolution,
            parameters=self._parameters,
            with_numbers=lambda _, xs: RegressionTheta(
                xs[0] if self.intercept else 0.0, xs[int(self.intercept) : -1], xs[-1]
            ),
            small_sample=None if self.sd is None else SmallSample(),
        )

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
        return lpr(theta.intercept, self._checked(theta).coefficients, theta.sd, values)

    def ll(self, s: Moments, theta: RegressionTheta, /) -> float:
        residual = [theta.intercept, *self._checked(theta).coefficients.tolist(), -1.0]
        return normal_ll(self._own(s).n, s._squares(residual), theta.sd)

    def _least_squares(self, s: Moments) -> RegressionTheta:
        return fitted(s, least_squares(self._nonempty(s), self.intercept, drop=bool(self._code)))

    def mle(self, s: Moments, /) -> RegressionTheta:
        theta = self._least_squares(s)
        sd = self.sd or max(theta.sd, (self.resolution or 0) * ROUNDING_SD)
        return theta if sd == theta.sd else RegressionTheta(theta.intercept, theta.coefficients, sd)

    def _bounds(self, theta: RegressionTheta) -> tuple[list[float], list[float]]:
        free = self.n_features + self.intercept
        return [-math.inf] * free + [self.sd or 0.0], [math.inf] * free + [self.sd or math.inf]

    def _standard_errors(self, s: Moments, theta: RegressionTheta) -> list[float]:
        """The coefficients have the covariance ``sd**2 * inv(X'X)``."""
        try:
            least_squares(s, self.intercept, drop=False)
        except DataError as error:
            raise singular(str(error).partition(";")[0]) from None
        means, inverse = self._design(s)
        variances = [1 + means @ inverse @ means] * self.intercept + [*inverse.diagonal()]
        return [theta.sd * math.sqrt(v / s.n) for v in (*variances, 0.0 if self.sd else 0.5)]

    def _design(self, s: Moments) -> tuple[Floats, Floats]:
        """The features' origin, and the inverse of their mean products about it."""
        means, products = (own[(slice(-1),) * own.ndim] for own in mean_and_covariance(s))
        products = products if self.intercept else products + np.outer(means, means)
        units = np.outer(sds := np.sqrt(products.diagonal()).clip(1e-150), sds)
        return means * self.intercept, np.linalg.pinv(products / units, DROPPED / 1000) / units

    def _response(self, s: Moments, features: Floats) -> object:
        """Student's t about the posterior mean, which widens with the leverage of the row."""
        theta, (means, inverse) = self.posterior_mean(s), self._design(pooled := self._posterior(s))
        leverages = self.intercept + ((features - means) @ inverse * (features - means)).sum(axis=1)
        df = math.inf if self.sd else self._weights[1] + s.n
        scales = theta.sd * np.sqrt(1 + leverages / pooled.n)
        return scipy_law("t", df=df, loc=theta.predict(features), scale=scales)

    def _parameters(
        self, theta: RegressionTheta, columns: Sequence[str]
    ) -> Iterator[tuple[str, float]]:
        if self.intercept:
            yield "intercept", theta.intercept
        names = columns or map(str, range(self.n_features))
        yield from zip(names, theta.coefficients.tolist(), strict=False)
        yield "sd", theta.sd

    def _resolution(self, values: Floats) -> float:
        if self.resolution is not None:
            return self.resolution
        noise = least_noise(values, self.intercept) if len(values) else math.inf
        return resolution_given(values[:, -1], noise / 2)

    def _calibrated(self, values: Floats) -> Self:
        """The prior is flat in the fitted values over the response's range, and in ``ln sd``."""
        response, means = values[:, -1], self.n_features + self.intercept
        reach = response if self.intercept else np.append(response, 0.0)
        if self.sd is not None:
            volume = means * (log_range(reach, self.sd) - math.log(self.sd))
            return self._coded(wallace_freeman(self.dof, volume))
        resolution = self._resolution(values)
        volume = normal_log_volume(log_range(reach, resolution), resolution, means)
        return replace(self, resolution=resolution, _code=wallace_freeman(self.dof, volume, means))

    def posterior_mean(self, s: Moments, /) -> RegressionTheta:
        """The fit to these rows and the prior's, with the sd at the posterior mean precision."""
        before = self._least_squares(self._required_prior("posterior_mean").imagined)
        after = self._least_squares(self._posterior(s))
        sd = self.sd or posterior_sd(s.n, after.sd, before.sd, self.resolution, self._weights)
        return RegressionTheta(after.intercept, after.coefficients, sd)

    def _worth(self, s: Moments) -> float:
        ratio = 1.0 if self.sd is None else self._least_squares(s).sd / self.sd
        return s.n * min(max(ratio, 1.0), 1e150) ** 2

    def _centre(self, overall: Moments, parts: Sequence[Moments]) -> Moments:
        """The overall fit, with residuals that are as large as those within the parts."""
        sd, spare = self._least_squares(overall).sd, [s for s in parts if s.n >= self.dof]
        if self.sd is not None or not (sd and spare):
            return overall
        sizes, sds = [s.n for s in spare], [self._least_squares(s).sd for s in spare]
        within = sd_within(sizes, sds, sd, (self.resolution or 0) * ROUNDING_SD)
        return self._stretched(overall, [(within / sd) ** 2])

    def _stretched(self, centre: Moments, factors: Sequence[float]) -> Moments:
        if self.sd is not None:
            return centre
        fit = self._least_squares(centre)
        squares = Fraction(*centre._squares([fit.intercept, *fit.coefficients.tolist(), -1.0]))
        more = squares * (Fraction(factors[0]) - 1)
        return centre._plus(centre._of_numbers([*[0.0] * (len(centre.numerators) - 1), more]))

    def _units(self, values: Floats) -> tuple[float, list[Units]]:
        """The response's finest difference, and the units of each column."""
        finest = self.sd or self._resolution(values)
        units = []
        for j, column in enumerate(values.T):
            prior = prior_mean_and_sd(self._prior, j)
            largest = max(map(abs, [column.min(initial=0), column.max(initial=1e-280), *prior]))
            step = 2.0**-60 * largest if j < self.n_features else finest
            units.append(units_of(column, step, prior, centred=self.intercept))
        return finest, units

    def _steep_slopes(self, s: Moments) -> list[Floats]:
        """The coefficients for these rows, if they leave so little that floats would lose it."""
        fit, response = self._least_squares(s), self.n_features
        size = math.hypot(s.sd(response), 0 if self.intercept else s.mean(response))
        return [fit.coefficients] if size > STEEP * max(fit.sd, self.sd or 0) else []

    @cached_property
    def _prior_slopes(self) -> list[Floats]:
        return [] if self._prior is None else self._steep_slopes(self._prior.imagined)

    def _form_for(self, s: Moments) -> FloatForm[RegressionTheta, Moments]:
        """A fitted sd needs no plane of its own: the prior's residuals are added to the rows'."""
        own = [] if self.sd is None else self._steep_slopes(s)
        first = self._prior_slopes or [np.zeros(self.n_features)]
        return self._form_less(np.empty((0, self.width)), first + own)

    def _form_of(self, values: Floats) -> FloatForm[RegressionTheta, Moments]:
        return self._form_less(values, self._prior_slopes)

    def _form_less(
        self, values: Floats, slopes: list[Floats]
    ) -> FloatForm[RegressionTheta, Moments]:
        finest, units = self._units(values)
        origins, scales = np.array(units).T
        left_out, least = math.log(scales[-1]) + LOG_ROOT_TAU, least_variance(finest, units[-1])
        known = 0.0 if self.sd is None else (self.sd / scales[-1]) ** 2
        items, given = (values - origins) / scales, [b * scales[:-1] / scales[-1] for b in slopes]
        planes = planes_for(items, self.intercept, known or least, given)
        columns = self.n_features + len(planes)
        floor = least_variance(self.sd or self.resolution, units[-1])
        constants = [columns, self.intercept, known, floor, self.n_features, math.log(known or 1)]

        def state(s: Moments) -> Floats:
            return state_less_planes(self._own(s), units, planes)

        block = Block(
            MOMENTS,
            less_planes(items, planes),
            diagonal(columns, columns),
            formulas_for(columns, is_line=self.intercept and columns == self.width == 2),
            [*constants, *self._weights],
            self._code and self._code.without(left_out),
            self._block_prior(state),
            left_out=left_out,
            units=lambda: (origins, less_planes(np.diag(1 / scales), planes).T),
        )
        return FloatForm((block,), lambda s: self.mle(statistic_of(s, units, planes)), state)
