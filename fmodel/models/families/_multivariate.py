"""The multivariate Gaussian distribution of rows. Its costs are in ``_multivariate_costs``."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import combinations, compress
from typing import Literal, Self, final

import numpy as np
from numpy.typing import ArrayLike

from fmodel._engine import Bell, FloatForm, Scorer, wallace_freeman
from fmodel.core import (
    Batch,
    Bools,
    Description,
    Floats,
    Marginal,
    ParameterError,
    SmallSample,
    show,
)
from fmodel.core._batches import RealRow, real_rows
from fmodel.core._support import ArrayValue, whole_number
from fmodel.models.families._calibration import Units, log_range, resolution_of, units_of
from fmodel.models.families._checks import finite_array
from fmodel.models.families._covariance import (
    FINEST,
    Whitening,
    floored,
    joint_resolutions,
    mean_and_covariance,
    pooled_resolution,
    products_about,
    whitening,
)
from fmodel.models.families._gaussian import Gaussian
from fmodel.models.families._multivariate_costs import FULL, SPHERICAL, covariances, fitted_lprs
from fmodel.models.families._normal import (
    MomentsFamily,
    centred_within,
    least_variance,
    normal_log_volume,
    prior_mean_and_sd,
    stretched,
)
from fmodel.models.families._prior import NORMAL_WEIGHTS, Prior
from fmodel.models.statistics import MOST_COLUMNS, Moments, no_moments


def lpr(mean: Floats, white: Whitening, rows: Floats) -> Floats:
    """``-(ln det(2 pi C) + (x - mean)' C^-1 (x - mean)) / 2``, where C is the covariance."""
    z = (white.axes.T / white.scales) @ (rows.T - mean[:, None])
    lprs: Floats = white.log_peak - 0.5 * np.einsum("ij,ij->j", z, z)
    return lprs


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
@dataclass(frozen=True, repr=False)
class MultivariateGaussian(MomentsFamily[RealRow, Theta]):
    """Rows of ``dim`` real numbers, which are correlated.

    With ``covariance="diagonal"`` they are independent, and with ``"spherical"`` they also share
    one variance.

    >>> model = MultivariateGaussian(2)
    >>> model.mle(model.ss([(0, 0), (2, 4), (2, 0), (4, 4)])).covariance
    array([[2., 2.],
           [2., 4.]])
    """

    dim: int
    covariance: Literal["full", "diagonal", "spherical"] = "full"
    _columns: tuple[Gaussian, ...] = field(default=(), kw_only=True, repr=False)

    _usual_weights = NORMAL_WEIGHTS

    def __post_init__(self) -> None:
        if self.covariance not in ("full", "diagonal", "spherical"):
            wrong = show(self.covariance)
            raise ParameterError(
                f'covariance must be "full", "diagonal" or "spherical", not {wrong}'
            )
        object.__setattr__(self, "dim", whole_number("dim", self.dim, most=MOST_COLUMNS))

    @property
    def dof(self) -> int:
        return self.dim + 1 if self.covariance == "spherical" else len(self._empty.numerators) - 1

    @property
    def description(self) -> Description[Theta]:
        d = self.dim if self.covariance == "full" else 1
        return Description(
            "reals",
            bounds=self._bounds,
            standard_errors=self._standard_errors,
            resolution=self.resolution,
            means=lambda thetas: np.array([theta.mean for theta in thetas]).reshape(-1, self.dim),
            parameters=self._parameters,
            with_numbers=self._with_numbers,
            marginal=self._marginal,
            log_predictives=None if self.covariance == "diagonal" else self._log_predictives,
            small_sample=SmallSample((2 * d * d + 9 * d + 11) / (6 * (d + 3)), d),
        )

    @property
    def width(self) -> int:
        return self.dim

    @property
    def resolution(self) -> tuple[float, ...] | None:
        """The resolution of each column, once the model is calibrated."""
        return tuple(column.resolution or 0.0 for column in self._columns) or None

    @cached_property
    def _empty(self) -> Moments:
        return no_moments(self.dim, self.covariance != "full")

    def _read(self, xs: Batch[RealRow]) -> Floats:
        return real_rows(xs, self.dim)

    def _checked(self, theta: Theta) -> Whitening:
        if len(theta.mean) != self.dim:
            raise ParameterError(f"theta has {len(theta.mean)} columns, but the model {self.dim}")
        if self._empty.diagonal and np.tril(theta.covariance, -1).any():
            raise ParameterError('theta has correlations, so it needs covariance="full"')
        if self.covariance == "spherical" and np.ptp(np.diag(theta.covariance)):
            raise ParameterError('theta has unequal variances, so it needs covariance="diagonal"')
        return theta._whitening

    def _lprs(self, theta: Theta, values: Floats) -> Floats:
        white = self._checked(theta)
        if not len(white.slack):
            return lpr(theta.mean, white, values)
        flat = np.abs(np.clip((values - theta.mean) / white.scales, -1e300, 1e300) @ white.flat)
        return np.where((flat <= white.slack).all(axis=1), math.inf, -math.inf)

    def ll(self, s: Moments, theta: Theta, /) -> float:
        white = self._checked(theta)
        if not self._own(s).n:
            return 0.0
        products = products_about(s, theta.mean, white.scales)
        if not np.isfinite(products).all():
            return -math.inf
        if len(white.slack):
            flat = np.einsum("ik,ij,jk->k", white.flat, products, white.flat)
            return math.inf if (flat <= white.slack**2).all() else -math.inf
        return s.n * (white.log_peak - float((white.axes * (products @ white.axes)).sum()) / 2)

    def mle(self, s: Moments, /) -> Theta:
        return self.mle_of_moments(*mean_and_covariance(self._nonempty(s)))

    def mle_of_moments(self, mean: Floats, covariance: Floats, /) -> Theta:
        resolution, variances = np.array(self.resolution or [0.0]), np.diag(covariance)
        if self.covariance == "full":
            return Theta(mean, floored(covariance, resolution) if self._columns else covariance)
        if self.covariance == "spherical":
            variances = np.full(self.dim, (variances / self.dim).sum())
            resolution[:] = pooled_resolution(resolution.tolist())
        return Theta(mean, np.diag(np.maximum(variances, resolution**2 / 12)))

    def bell(self, theta: Theta, /) -> Bell:
        white = self._checked(theta)
        if len(white.slack):
            raise ParameterError("a singular covariance has no finite density; give it some spread")
        return Bell(white.log_peak, theta.mean, white.axes.T / white.scales)

    def sample(self, theta: Theta, size: int, rng: np.random.Generator, /) -> Floats:
        white = self._checked(theta)
        root = white.axes / (white.axes**2).sum(axis=0)
        draws: Floats = rng.standard_normal((size, root.shape[1])) @ root.T
        return theta.mean + draws * white.scales

    def _marginal(self, kept: Bools) -> Marginal:
        """The model of some columns, with their floors and their prior."""
        places = np.flatnonzero(kept).tolist()
        floors = tuple(compress(self._columns, kept))
        new = replace(self, dim=len(places), _columns=floors, _code=None, _prior=None)
        z, block = [0, *(j + 1 for j in places)], np.ix_(places, places)  # a row has a 1 in front

        def cut(s: Moments) -> Moments:
            sums = tuple(s._raw(z[i], z[j]) for i, j in new._empty._pairs())
            return new._empty._with(sums, s.scale, s.weighted)

        if (prior := self._prior) is not None:
            weights = prior.weights
            if len(weights) > 2:
                weights = tuple(self._column_weights[kept].ravel().tolist())
            new = replace(
                new, _prior=Prior(cut(prior.imagined), cut(prior.root), weights, prior.stated)
            )
        return Marginal(new, lambda t: Theta(t.mean[places], t.covariance[block]), cut)

    def _with_numbers(self, theta: Theta, numbers: Sequence[float]) -> Theta:
        means, sds = np.reshape(numbers[: 2 * self.dim], (-1, 2)).T
        correlations, pairs = np.eye(self.dim), np.triu_indices(self.dim, 1)
        if self.covariance == "full":
            correlations[pairs] = correlations.T[pairs] = numbers[2 * self.dim :]
        return Theta(means, correlations * sds * sds[:, None])

    def _bounds(self, theta: Theta) -> tuple[list[float], list[float]]:
        pairs = self.dof - 2 * self.dim if self.covariance == "full" else 0
        lowest = [-math.inf, 0.0] * self.dim + [-1.0] * pairs
        return lowest, [math.inf] * 2 * self.dim + [1.0] * pairs

    def _standard_errors(self, s: Moments, theta: Theta) -> Floats:
        numbers = np.array([x for _, x in self._parameters(theta, ())])
        sds, correlations = numbers[1 : 2 * self.dim : 2], numbers[2 * self.dim :]
        sharing = self.dim if self.covariance == "spherical" else 1
        columns = np.column_stack([sds, sds / math.sqrt(2 * sharing)])
        return np.asarray(np.append(columns, 1 - correlations**2) / math.sqrt(s.n))

    def _parameters(self, theta: Theta, columns: Sequence[str]) -> Iterator[tuple[str, float]]:
        columns = columns or list(map(str, range(self.dim)))
        sds = np.sqrt(np.diag(theta.covariance))
        for name, mean, sd in zip(columns, theta.mean.tolist(), sds.tolist(), strict=True):
            yield from ((f"{name}.mean", mean), (f"{name}.sd", sd))
        if self.covariance == "full":
            for i, j in combinations(range(self.dim), 2):
                correlation = theta.covariance[i, j] and theta.covariance[i, j] / sds[i] / sds[j]
                yield f"correlation({columns[i]}, {columns[j]})", float(correlation)

    def _calibrated(self, values: Floats) -> Self:
        """Each column has the prior of ``Gaussian``, and each correlation is flat in atanh."""
        values = np.asfortranarray(values)
        found = map(resolution_of, values.T) if self._empty.diagonal else joint_resolutions(values)
        steps = [max(step, 1e-153) for step in found]  # its square must fit a double
        columns = tuple(Gaussian(step)._calibrated(values[:, j]) for j, step in enumerate(steps))
        if self.covariance == "spherical":
            step = pooled_resolution(steps)
            extent = max(log_range(column, step) for column in values.T)
            volume = normal_log_volume(extent, step, self.dim) + math.log(self.dim) / 2
        else:
            volume = (self.dof - 2 * self.dim) * math.log(-2 * math.log(FINEST))
            volume += sum(map(normal_log_volume, map(log_range, values.T, steps), steps))
        return replace(self, _columns=columns, _code=wallace_freeman(self.dof, volume, 1))

    def message_length(self, s: Moments, /) -> float:
        if self.covariance == "diagonal" and self._columns:
            columns = enumerate(self._columns)
            return sum(model.message_length(self._own(s)._column(j)) for j, model in columns)
        return super().message_length(s)

    def posterior_mean(self, s: Moments, /) -> Theta:
        """Each column gets the mean and the sd that it would as a ``Gaussian``."""
        (centre, before), (on_mean, on_variance) = self._expected, self._column_weights.T
        if not (n := self._own(s).n):
            return self.mle_of_moments(centre, before)
        mean, covariance = mean_and_covariance(s)
        on_variance = on_variance / (self.dim if self.covariance == "spherical" else 1)
        pull, share = on_mean / (on_mean + n), n / (on_variance + n)
        apart = np.sqrt(pull) * (mean - centre)
        seen = covariance + np.outer(apart, apart)
        after = share * seen + on_variance / (on_variance + n) * before
        return self.mle_of_moments(mean + pull * (centre - mean), after)

    @cached_property
    def _expected(self) -> tuple[Floats, Floats]:
        return mean_and_covariance(self._required_prior("posterior_mean").imagined)

    @property
    def _column_weights(self) -> Floats:
        """A row for each column. They differ only in a diagonal model whose prior was fitted."""
        return np.broadcast_to(np.reshape(self._weights, (-1, 2)), (self.dim, 2))

    def _weights_of(self, s: Moments) -> tuple[float, ...]:
        return float(s.n), float(s.n * (self.dim if self.covariance == "spherical" else 1))

    def _centre(self, overall: Moments, parts: Sequence[Moments]) -> Moments:
        return centred_within(overall, parts, self.resolution or [0.0] * self.dim)

    def _stretched(self, centre: Moments, factors: Sequence[float]) -> Moments:
        return stretched(centre, factors)

    def _best_weights(
        self, centre: Moments, parts: Sequence[Moments]
    ) -> tuple[list[float], list[float]]:
        """A column that never varies has no say in the weights that all columns share."""
        whole = reduce(self.merge_ss, parts)
        varies = np.array([whole.sd(j) > 2.0**-40 * abs(whole.mean(j)) for j in range(self.dim)])
        if self.covariance != "full" or varies.all() or not varies.any():
            return super()._best_weights(centre, parts)
        model, _, cut = self._marginal(varies)
        return MomentsFamily._best_weights(model, cut(centre), list(map(cut, parts)))

    def _log_predictives(self, statistics: Sequence[Moments]) -> Scorer:
        """Each is a multivariate t about the posterior mean."""
        (on_mean, on_variance), d = self._weights, self.dim
        bells = [self.bell(self.posterior_mean(s)) for s in statistics]

        def lprs(rows: Floats, bell: Bell, n: float) -> Floats:
            df = on_variance + n * (d if self.covariance == "spherical" else 1)
            z, scale = (rows - bell.centre) @ bell.axes.T, df * (1 + 1 / (on_mean + n))
            peak = math.lgamma((df + d) / 2) - math.lgamma(df / 2) - d / 2 * math.log(scale / 2)
            with np.errstate(over="ignore"):
                fall: Floats = (df + d) / 2 * np.log1p(np.einsum("ij,ij->i", z, z) / scale)
            return bell.peak + peak - fall

        sizes = [s.n for s in statistics]
        return lambda xs: np.array(list(map(partial(lprs, self._read(xs)), bells, sizes)))

    def _form_of(self, values: Floats) -> FloatForm[Theta, Moments]:
        values = np.asfortranarray(values)
        if self.covariance == "diagonal":
            return self._form_by_column(values)
        dim, steps = self.dim, self.resolution or list(map(resolution_of, values.T))
        steps = steps if self.covariance == "full" else [pooled_resolution(steps)] * dim
        priors = (prior_mean_and_sd(self._prior, j) for j in range(dim))
        units = list(map(units_of, values.T, steps, priors))
        if self.covariance == "spherical":
            scale = max(unit.scale for unit in units)
            units = [Units(unit.origin, scale) for unit in units]
        (origins, scales), floors = np.array(units).T, np.multiply(steps, bool(self._columns))

        def mle(s: Floats) -> Theta:
            covariance = covariances(s, dim) * scales * scales[:, None]
            return self.mle_of_moments(origins + scales * s[1 : 1 + dim], covariance)

        if self.covariance == "spherical":
            constants = [least_variance(floors[0], units[0]), dim]
            return self._form_in(units, values, SPHERICAL, constants, mle)
        formulas, constants = (
            replace(FULL, passes=10 + dim),
            (floors / scales).clip(1e-150).tolist(),
        )
        return self._form_in(units, values, formulas, constants, mle, fitted_lprs)

    def _form_by_column(self, values: Floats) -> FloatForm[Theta, Moments]:
        """A diagonal covariance has a ``Gaussian``'s block for each column."""
        forms = [model._form_of(own) for model, own in zip(self._gaussians, values.T, strict=True)]

        def state(s: Moments) -> Floats:
            return np.concatenate([f.state(self._own(s)._column(j)) for j, f in enumerate(forms)])

        def mle(s: Floats) -> Theta:
            thetas = [form.mle(own) for form, own in zip(forms, s.reshape(-1, 3), strict=True)]
            return Theta([t.mean for t in thetas], np.diag([t.sd * t.sd for t in thetas]))

        return FloatForm(tuple(form.blocks[0] for form in forms), mle, state)

    @cached_property
    def _gaussians(self) -> Sequence[Gaussian]:
        """Each column's own model, with its floor, its code and its share of the prior."""
        columns = self._columns or [Gaussian()] * self.dim
        if (prior := self._prior) is None:
            return columns

        def share(j: int) -> Prior[Moments]:
            weights = tuple(self._column_weights[j].tolist()) if prior.weights else ()
            return Prior(prior.imagined._column(j), prior.root._column(j), weights, prior.stated)

        return [replace(column, _prior=share(j)) for j, column in enumerate(columns)]
