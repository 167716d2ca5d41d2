"""How a multivariate Gaussian's rows and statistics become a float form, and come back."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fmodel._engine import MOMENTS, Block, BlockPrior, Code
from fmodel.core import Floats
from fmodel.models.families._calibration import Units, units_of
from fmodel.models.families._covariance import floored
from fmodel.models.families._covariance_costs import SPHERICAL_FORMULAS, full_formulas
from fmodel.models.families._gaussian import column_block
from fmodel.models.families._normal import in_units, landmarks, least_variance, moments_state
from fmodel.models.families._prior import Prior
from fmodel.models.families._triangle import diagonal
from fmodel.models.statistics import Moments


class Scaling(NamedTuple):
    """The kind of covariance, and the resolution and the units of each column."""

    kind: str
    resolution: Sequence[float]
    units: Sequence[Units]

    def state(self, s: Moments) -> Floats:
        if self.kind != "diagonal":
            return moments_state(s, self.units)
        return np.concatenate([moments_state(s._column(j), [u]) for j, u in enumerate(self.units)])

    def mean_and_covariance(self, state: Floats) -> tuple[Floats, Floats]:
        dim, (origins, scales) = len(self.units), np.array(self.units).T
        if self.kind == "diagonal":
            mean, covariance = state[1::3], np.diag(state[2::3] / state[::3])
        else:
            mean, covariance, upper = state[1 : 1 + dim], np.empty((dim, dim)), np.triu_indices(dim)
            covariance[upper] = covariance.T[upper] = state[1 + dim :] / state[0]
        return origins + scales * mean, covariance * scales * scales[:, None]

    def joint_block(
        self, values: Floats, code: Code | None, prior: BlockPrior | None, weights: Sequence[float]
    ) -> Block:
        """One block for all the columns."""
        dim, (origins, scales) = len(self.units), np.array(self.units).T
        formulas, constants = (
            full_formulas(dim),
            np.maximum(self.resolution / scales, 1e-150).tolist(),
        )
        if self.kind == "spherical":
            least = least_variance(self.resolution[0], self.units[0])
            formulas, constants = SPHERICAL_FORMULAS, [least, dim]
        items = (values - origins) / scales
        lprs = _joint_lprs if self.kind == "full" else None
        block = Block(
            MOMENTS, items, diagonal(dim, dim), formulas, [*constants, *weights], code, prior, lprs
        )
        return in_units(block, self.units)

    def separate_blocks(
        self,
        values: Floats,
        codes: Sequence[Code | None],
        prior: BlockPrior | None,
        weights: Floats,
    ) -> tuple[Block, ...]:
        """A Gaussian's block for each of some independent columns."""

        def block(j: int, units: Units, code: Code | None) -> Block:
            fields = slice(3 * j, 3 * j + 3)
            own = prior and prior._replace(state=prior.state[fields], root=prior.root[fields])
            return column_block(
                values[:, j], units, self.resolution[j], code, own, weights[j].tolist()
            )

        return tuple(map(block, range(len(codes)), self.units, codes))


def _joint_lprs(states: Floats, columns: Floats, resolution: Floats) -> Floats:
    """``fitted_lprs`` for a full covariance."""
    dim, upper = len(columns), np.tri(len(columns), dtype=np.bool_).T
    covariances = np.empty((states.shape[1], dim, dim))
    covariances[:, upper] = covariances.swapaxes(1, 2)[:, upper] = (states[1 + dim :] / states[0]).T
    roots = np.linalg.cholesky([floored(own, resolution[:dim]) for own in covariances])
    lprs = np.empty((len(roots), columns.shape[1]))
    for own, axes, mean in zip(lprs, np.linalg.inv(roots), states[1 : 1 + dim].T, strict=True):
        z = axes @ (columns - mean[:, None])
        np.einsum("ij,ij->j", z, z, out=own)
    lprs *= -0.5
    lprs -= np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
    return lprs


def scaling_of(
    kind: str, values: Floats, resolution: Sequence[float], prior: Prior[Moments] | None
) -> Scaling:
    """The columns of a spherical model share one resolution and one scale."""
    if kind == "spherical":
        resolution = [pooled_resolution(resolution)] * len(resolution)
    priors = (landmarks(prior, j) for j in range(len(resolution)))
    units = list(map(units_of, values.T, resolution, priors))
    if kind == "spherical":
        scale = max(unit.scale for unit in units)
        units = [Units(unit.origin, scale) for unit in units]
    return Scaling(kind, resolution, units)


def pooled_resolution(resolution: Sequence[float]) -> float:
    """The resolution whose variance of rounding is the mean of the columns'."""
    return math.hypot(*(step / math.sqrt(len(resolution)) for step in resolution))
