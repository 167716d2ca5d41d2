"""EM for a ``Quadratic`` family, whose items are points and whose components are bells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic

import numpy as np

from fmodel._engine import Quadratic, quadratic
from fmodel.core import Estimator, Family, Floats, S, Theta, X
from fmodel.core._batches import Items, each, is_row, real_rows, reals
from fmodel.mixture._constants import MOST_DIMENSIONS, NEGLIGIBLE
from fmodel.mixture._em import MixtureEm, Parameters, Update
from fmodel.mixture._observations import statistic_of_moments
from fmodel.mixture._quadratic._arrays import Bells, Groups, Totals, chunks

_SAFE = 1e120  # squares of lengths up to this, and down to its inverse, can be weighted and summed
_SLICE = 1 << 25  # the multiplications in one call of a kernel, between which Ctrl-C is heard


@dataclass(frozen=True, eq=False)
class Points(Generic[Theta, S]):
    """The items less an origin, with one row for each dimension."""

    family: Family[Any, Theta, S]
    are_rows: bool
    origin: Floats
    coordinates: Floats
    weights: Floats | None
    estimator: Estimator[Theta, S] | None

    def bells(self, at: Parameters[Theta]) -> Bells:
        peaks, centres, axes = zip(*map(quadratic(self.family).bell, at.components), strict=True)
        triangles = np.ascontiguousarray(np.linalg.qr(np.array(axes, dtype=np.float64), mode="r"))
        precisions = np.einsum("jca,jcb->jab", triangles, triangles)
        return Bells(peaks + at.log_weights, np.array(centres) - self.origin, triangles, precisions)

    def step(self, at: Parameters[Theta]) -> Update[Parameters[Theta], S]:
        counts = np.empty(0) if self.weights is None else self.weights
        return self.update(at, self.bells(at), Groups(self.coordinates, counts))

    def update(
        self, at: Parameters[Theta], bells: Bells, *parts: Groups
    ) -> Update[Parameters[Theta], S]:
        """One iteration, in which all the points of a group are shared out alike."""
        from fmodel.mixture._quadratic._kernels import absorb

        k, dim = bells.centres.shape
        totals = Totals(np.zeros(k), np.zeros((k, dim)), np.zeros((k, dim, dim)))
        stride = max(_SLICE // (k * dim * dim), 1024)
        work = chunks(k), chunks(dim + 3)
        log_likelihood = sum(
            absorb(part, start, min(start + stride, part.means.shape[1]), bells, totals, *work)
            for part in parts
            for start in range(0, part.means.shape[1], stride)
        )
        sizes, means = totals.sizes.tolist(), self.origin + totals.means
        covariances = totals.products / np.maximum(totals.sizes, 1e-300)[:, None, None]

        @cache
        def statistics() -> Sequence[S]:
            moments = zip(sizes, means, covariances, strict=True)
            return [statistic_of_moments(self.family, *m, as_rows=self.are_rows) for m in moments]

        def estimate(j: int) -> Theta:
            if self.estimator is not None:
                return self.estimator(statistics()[j])
            return quadratic(self.family).mle_of_moments(means[j], covariances[j])

        thetas = [estimate(j) if sizes[j] > NEGLIGIBLE else at.components[j] for j in range(k)]
        better = Parameters(totals.sizes / sum(sizes), thetas)
        return Update(log_likelihood, sum(sizes), better, statistics)


@dataclass(frozen=True)
class CompiledEm(MixtureEm[X, Theta, S]):
    points: Points[Theta, S]

    def step(self, at: Parameters[Theta]) -> Update[Parameters[Theta], S]:
        return self.points.step(at)


def dimension_of(items: Items[Any]) -> int:
    first = next(each(items))
    return len(first) if is_row(first) else 1


def points_of(
    family: Family[X, Theta, S],
    items: Items[X],
    weights: Floats | None = None,
    estimator: Estimator[Theta, S] | None = None,
) -> Points[Theta, S] | None:
    """The items as points; or None, unless the family is quadratic and the kernels suit them."""
    if not isinstance(family, Quadratic) or (dim := dimension_of(items)) > MOST_DIMENSIONS:
        return None
    are_rows = is_row(next(each(items)))
    points = np.array(real_rows(items, dim).T if are_rows else reals(items)[None], order="C")
    least, most = points.min(axis=1), points.max(axis=1)
    reach = np.maximum(-least, most)
    if ((reach > _SAFE) | ((reach > 0) & (reach < 1 / _SAFE))).any():
        return None
    origin = np.clip(0.0, least, most)  # subtracting it enlarges no value
    points -= origin[:, None]
    return Points(family, are_rows, origin, points, weights, estimator)
