"""EM for a ``Quadratic`` family, whose items are points and whose components are bells."""

from dataclasses import dataclass
from typing import Generic

import numpy as np

from fmodel._engine import Bell, Quadratic, quadratic
from fmodel.core import CapabilityError, Family, Floats, S, Theta, X
from fmodel.core._batches import Items, each, is_row, real_rows, reals
from fmodel.mixture._arrays import Bells, Clumps, Totals
from fmodel.mixture._em import Parameters, Step, Update, maximise

MOST_DIMENSIONS = 32
"""Past this, matrix products beat the kernels' loops."""

_SAFE = 1e120  # squares of lengths up to this, and down to its inverse, can be weighted and summed
_SLICE = 1 << 25  # the multiplications in one call of a kernel, between which Ctrl-C is heard


@dataclass(frozen=True, eq=False)
class Cloud(Generic[Theta]):
    """The items less an origin, with one row a dimension."""

    family: Quadratic[Theta]
    origin: Floats
    points: Floats

    def bells(self, at: Parameters[Theta]) -> Bells:
        peaks, centres, axes = zip(*map(self.family.bell, at.components), strict=True)
        triangles = np.ascontiguousarray(np.linalg.qr(np.array(axes, dtype=np.float64), mode="r"))
        precisions = np.einsum("jca,jcb->jab", triangles, triangles)
        return Bells(peaks + at.log_weights, np.array(centres) - self.origin, triangles, precisions)

    def update(self, at: Parameters[Theta], bells: Bells, *parts: Clumps) -> Update[Theta]:
        """One iteration, in which all the points of a clump are shared out alike."""
        from fmodel.mixture._kernels import absorb

        k, dim = bells.centres.shape
        totals = Totals(np.zeros(k), np.zeros((k, dim)), np.zeros((k, dim, dim)))
        stride = max(_SLICE // (k * dim * dim), 1024)
        log_likelihood = sum(
            absorb(part, start, min(start + stride, part.means.shape[1]), bells, totals)
            for part in parts
            for start in range(0, part.means.shape[1], stride)
        )

        def mle(j: int) -> Theta:
            covariance = totals.products[j] / totals.sizes[j]
            return self.family.mle_of_moments(self.origin + totals.means[j], covariance)

        return Update(log_likelihood, self.points.shape[1], maximise(at, totals.sizes, mle))


def some_bell(family: Family[X, Theta, S], items: Items[X]) -> Bell:
    """Any bell of the family, or a ``CapabilityError``: a product has one only if its parts do."""
    first = next(each(items))
    dim = len(list(first)) if is_row(first) else 1  # type: ignore[call-overload]
    return quadratic(family).bell(quadratic(family).mle_of_moments(np.zeros(dim), np.eye(dim)))


def cloud_of(family: Family[X, Theta, S], items: Items[X]) -> Cloud[Theta] | None:
    """The items as a cloud; or None, unless the family is quadratic and the kernels suit them."""
    try:
        dim = len(some_bell(family, items).centre)
    except CapabilityError:
        return None
    if dim > MOST_DIMENSIONS:
        return None
    values = real_rows(items, dim).T if is_row(next(each(items))) else reals(items)[None]
    points = np.array(values, order="C")
    least, most = points.min(axis=1), points.max(axis=1)
    reach = np.maximum(-least, most)
    if ((reach > _SAFE) | ((reach > 0) & (reach < 1 / _SAFE))).any():
        return None
    origin = np.clip(0.0, least, most)  # subtracting it enlarges no value
    points -= origin[:, None]
    return Cloud(quadratic(family), origin, points)


def bell_step(cloud: Cloud[Theta]) -> Step[Theta]:
    return lambda at: cloud.update(at, cloud.bells(at), Clumps(cloud.points))
