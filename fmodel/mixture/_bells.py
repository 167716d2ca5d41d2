"""EM for a ``Quadratic`` family, whose items are points and whose components are bells."""

from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np

from fmodel.core import CapabilityError, Family, Floats
from fmodel.core._batch import Items, each, is_row
from fmodel.core._numbers import real_rows, reals
from fmodel.core._quadratic import Bell, Quadratic, quadratic
from fmodel.core._types import S, Theta, X
from fmodel.mixture._em import Parameters, Step, Update, maximise

MOST_DIMENSIONS = 32
"""Past this, matrix products beat the kernels' loops."""

_SAFE = 1e120  # squares of lengths up to this, and down to its inverse, can be weighted and summed
_SLICE = 1 << 25  # the multiplications in one call of a kernel, between which Ctrl-C is heard


class Bells(NamedTuple):
    """A mixture as kernels take it, with one row a component. The peaks include the weights."""

    peaks: Floats
    centres: Floats
    axes: Floats
    precisions: Floats


class Clumps(NamedTuple):
    """Groups of points, with the group on the last axis. Single points have only ``means``."""

    means: Floats
    counts: Floats = np.empty(0)
    covariances: Floats = np.empty((0, 0, 0))


class Totals(NamedTuple):
    """Each component's weight of items, their mean, and their centred products for i <= j."""

    sizes: Floats
    means: Floats
    products: Floats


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
        from fmodel.mixture._bell_kernels import absorb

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
