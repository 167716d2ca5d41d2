"""The multivariate Gaussian: ``lpr = -(ln det(2 pi C) + (x - mean)' C^-1 (x - mean)) / 2``."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, final

import numpy as np
from numpy.typing import ArrayLike

from fmodel._engine import (
    MOMENTS,
    Bell,
    Block,
    BuiltinFormulas,
    FloatForm,
    one_at_a_time,
    wallace_freeman,
)
from fmodel.core import Batch, DataError, Floats, ParameterError, show
from fmodel.core._batches import RealRow, real_rows
from fmodel.core._support import ArrayValue, whole_number
from fmodel.models.families._calibration import log_range, resolution_of, units_of
from fmodel.models.families._covariance import (
    FINEST,
    Whitening,
    collinear_resolution,
    floored,
    floored_cost,
    whitening,
)
from fmodel.models.families._family import CodedFamily
from fmodel.models.families._gaussian import Gaussian
from fmodel.models.families._normal import LOG_ROOT_TAU, normal_log_volume
from fmodel.models.families._parameters import finite_array
from fmodel.models.statistics import MOST_COLUMNS, Moments, dyadics, no_moments, ratio


@dataclass(frozen=True, eq=False, init=False)
class MultivariateGaussianTheta(ArrayValue):
    """A mean vector and a covariance matrix, which is a matrix even when it is diagonal."""

    mean: Floats
    covariance: Floats

    def __init__(self, mean: ArrayLike, covariance: ArrayLike) -> None:
        object.__setattr__(self, "mean", finite_array("the mean", mean, 1))
        object.__setattr__(self, "covariance", finite_array("the covariance", covariance, 2))
        if self.covariance.shape != 2 * self.mean.shape or not len(self.mean):
            raise ParameterError(
                f"a mean of length {len(self.mean)} needs a square covariance of that size, "
                f"not one of shape {self.covariance.shape}"
            )
        _ = self._whitening

    @cached_property
    def _whitening(self) -> Whitening:
        return whitening(self.mean, self.covariance)


Theta = MultivariateGaussianTheta


@final
@dataclass(frozen=True)
class MultivariateGaussian(CodedFamily[RealRow, Theta, Moments]):
    """Rows of ``dim`` real numbers, correlated or (``"diagonal"``) not.

    >>> model = MultivariateGaussian(2)
    >>> model.mle(model.ss([(0, 0), (2, 4), (2, 0), (4, 4)])).covariance
    array([[2., 2.],
           [2., 4.]])
    """

    dim: int
    covariance: Literal["full", "diagonal"] = "full"
    _columns: tuple[Gaussian, ...] = field(default=(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if self.covariance not in ("full", "diagonal"):
            wrong = show(self.covariance)
            raise ParameterError(f'covariance must be "full" or "diagonal", not {wrong}')
        object.__setattr__(self, "dim", whole_number("dim", self.dim, most=MOST_COLUMNS))

    @property
    def dof(self) -> int:
        return len(self._empty.numerators) - 1

    @property
    def width(self) -> int:
        return self.dim

    @property
    def resolution(self) -> tuple[float, ...] | None:
        """The resolution of each column, once the model is calibrated."""
        return tuple(column.resolution or 0.0 for column in self._columns) or None

    @cached_property
    def _empty(self) -> Moments:
        return no_moments(self.dim, self.covariance == "diagonal")

    def _read(self, xs: Batch[RealRow]) -> Floats:
        return real_rows(xs, self.dim)

    def _checked(self, theta: Theta) -> Whitening:
        if len(theta.mean) != self.dim:
            raise ParameterError(f"theta has {len(theta.mean)} columns, but the model {self.dim}")
        if self._empty.diagonal and np.tril(theta.covariance, -1).any():
            raise ParameterError('theta has correlations, so it needs covariance="full"')
        return theta._whitening

    def _lprs(self, theta: Theta, values: Floats) -> Floats:
        white = self._checked(theta)
        deviations = values.T - theta.mean[:, None]
        if len(white.slack):
            flat = np.abs(np.clip(deviations.T / white.scales, -1e300, 1e300) @ white.flat)
            return np.where((flat <= white.slack).all(axis=1), math.inf, -math.inf)
        z = (white.axes.T / white.scales) @ deviations
        lprs: Floats = white.log_peak - 0.5 * np.einsum("ij,ij->j", z, z)
        return lprs

    def ll(self, s: Moments, theta: Theta, /) -> float:
        white = self._checked(theta)
        if not self._own(s).n:
            return 0.0
        products = _products_about(s, theta.mean, white.scales)
        if not np.isfinite(products).all():
            return -math.inf
        if len(white.slack):
            flat = np.einsum("ik,ij,jk->k", white.flat, products, white.flat)
            return math.inf if (flat <= white.slack**2).all() else -math.inf
        return s.n * (white.log_peak - float((white.axes * (products @ white.axes)).sum()) / 2)

    def mle(self, s: Moments, /) -> Theta:
        n, *sums = self._some(s).numerators[: 1 + self.dim]
        covariance = np.zeros((self.dim, self.dim))
        for i, j in s._pairs()[1 + self.dim :]:
            exact = s._centred(i, j)
            covariance[i - 1, j - 1] = covariance[j - 1, i - 1] = rounded = ratio(exact, n * n)
            if i == j and exact and not 1e-307 < rounded < math.inf:
                raise DataError(
                    f"column {i - 1} has sd {s.sd(i - 1):.3g}, whose square no double can hold; "
                    "rescale the column"
                )
        return self._floored(np.array([total / n for total in sums]), covariance)

    def _floored(self, mean: Floats, covariance: Floats) -> Theta:
        if self.resolution is None:
            return Theta(mean, covariance)
        resolution = np.array(self.resolution)
        if self._empty.diagonal:
            return Theta(mean, np.diag(np.maximum(np.diag(covariance), resolution**2 / 12)))
        return Theta(mean, floored(covariance, resolution))

    def bell(self, theta: Theta, /) -> Bell:
        white = self._checked(theta)
        if len(white.slack):
            raise ParameterError("a singular covariance has no finite density; give it some spread")
        return Bell(white.log_peak, theta.mean, white.axes.T / white.scales)

    def mle_of_moments(self, mean: Floats, covariance: Floats, /) -> Theta:
        kept = np.diag(np.diag(covariance)) if self._empty.diagonal else covariance
        return self._floored(mean, kept)

    def sample(self, theta: Theta, size: int, rng: np.random.Generator, /) -> Floats:
        white = self._checked(theta)
        root = white.axes / (white.axes**2).sum(axis=0)
        draws: Floats = rng.standard_normal((size, root.shape[1])) @ root.T
        return theta.mean + draws * white.scales

    def _calibrated(self, values: Floats) -> Self:
        """Each column has the prior of ``Gaussian``, and each correlation is flat in atanh."""
        least = np.zeros(self.dim) if self._empty.diagonal else collinear_resolution(values)
        finest = np.maximum(least, 1e-153).tolist()  # its square must fit a double
        steps = list(map(max, map(resolution_of, values.T), finest))
        columns = tuple(Gaussian(step).calibrated(values[:, j]) for j, step in enumerate(steps))
        volume = (self.dof - 2 * self.dim) * math.log(-2 * math.log(FINEST))
        for column, step in zip(values.T, steps, strict=True):
            volume += normal_log_volume(log_range(column, step), step)
        return replace(self, _columns=columns, _code=wallace_freeman(self.dof, volume, 1))

    def message_length(self, s: Moments, /) -> float:
        if self._empty.diagonal and self._columns:
            columns = enumerate(self._columns)
            return sum(model.message_length(self._own(s)._column(j)) for j, model in columns)
        return super().message_length(s)

    def _log_base(self, s: Moments) -> float:
        raise NotImplementedError

    def _form_of(self, values: Floats) -> FloatForm[Theta, Moments]:
        values = np.asfortranarray(values)
        blocks, mle = (self._diagonal_form if self._empty.diagonal else self._full_form)(values)
        absent: Any = NotImplemented
        return FloatForm(blocks, mle, lambda theta: self._quiet_lprs(theta, values), absent, absent)

    def _diagonal_form(self, values: Floats) -> "_Parts":
        models = self._columns or (Gaussian(),) * self.dim
        forms = [model._float_form(column) for model, column in zip(models, values.T, strict=True)]

        def mle(state: Floats) -> Theta:
            thetas = [form.mle(s) for form, s in zip(forms, state.reshape(-1, 3), strict=True)]
            return Theta([t.mean for t in thetas], np.diag([t.sd * t.sd for t in thetas]))

        return tuple(form.blocks[0] for form in forms), mle

    def _full_form(self, values: Floats) -> "_Parts":
        resolution = self.resolution or tuple(map(resolution_of, values.T))
        origins, scales = np.array(list(map(units_of, values.T, resolution))).T
        code = self._code and self._code.without(np.log(scales).sum() + self.dim * LOG_ROOT_TAU)
        constants = np.maximum(resolution / scales, 1e-150).tolist()
        upper = np.triu_indices(self.dim)

        def mle(state: Floats) -> Theta:
            covariance = np.empty((self.dim, self.dim))
            covariance[upper] = covariance.T[upper] = state[1 + self.dim :] / state[0]
            mean = origins + scales * state[1 : 1 + self.dim]
            return self._floored(mean, covariance * scales * scales[:, None])

        cost: Any = floored_cost
        items, address = (
            (values - origins) / scales,
            BuiltinFormulas(cost, numpy_cost=one_at_a_time(cost), passes=3000),
        )
        return (Block(MOMENTS, items, 1 + self.dof, address, constants, code),), mle


_Parts = tuple[tuple[Block, ...], Callable[[Floats], Theta]]


def _products_about(s: Moments, mean: Floats, scales: Floats) -> Floats:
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
