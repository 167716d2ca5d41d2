"""Rows with missing cells under a ``Bell``, which is a Gaussian density.

The missing cells M of a row are Gaussian, given its other cells O. If L is the precision matrix::

    covariance = inverse(L[M, M])
    mean = centre[M] - covariance @ L[M, O] @ (x[O] - centre[O])
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fmodel._engine import Bell
from fmodel.core import Family, Floats, Ints, S, Theta, X


def statistic_of_moments(
    family: Family[X, Theta, S], n: float, mean: Floats, covariance: Floats, *, as_rows: bool
) -> S:
    """The statistic of any ``n`` items with these moments: here, two on each principal axis."""
    scales = np.sqrt(np.diag(covariance))
    units = np.where(scales > 0, scales, 1.0)
    variances, axes = np.linalg.eigh(covariance / units / units[:, None])
    offsets = (axes * np.sqrt(variances.clip(0))).T * scales * math.sqrt(len(mean))
    points = mean + np.vstack([offsets, -offsets])
    weights = np.full(len(points), n / len(points))
    return family.weighted_ss(points if as_rows else points[:, 0], weights)


class _Patterns(NamedTuple):
    """The rows that lack the same number of cells, whose matrices can therefore be stacked."""

    rows: Ints
    pattern_of_row: Ints
    columns: Ints
    """The missing columns of each pattern."""


class Completed(NamedTuple):
    values: Floats
    """The rows, with each missing cell at its conditional mean."""
    log_densities: Floats
    """Of the cells that each row has."""
    covariances: tuple[Floats, ...]
    """Of the missing cells, for each pattern."""


@dataclass(frozen=True, eq=False)
class PartialRows:
    values: Floats
    """One row for each item, with NaN in the missing cells."""

    @cached_property
    def _groups(self) -> tuple[_Patterns, ...]:
        absent, groups = np.isnan(self.values), []
        counts = absent.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            rows = np.flatnonzero(counts == count)
            columns = absent[rows].nonzero()[1].reshape(-1, count)
            patterns, numbers = np.unique(columns, axis=0, return_inverse=True)
            groups.append(_Patterns(rows, numbers.ravel(), patterns))
        return tuple(groups)

    def completed(self, bell: Bell) -> Completed:
        scales = np.abs(bell.axes).max(axis=0)  # in these units no square overflows
        axes, absent = bell.axes / scales, np.isnan(self.values)
        precision = axes.T @ axes
        deviations = np.where(absent, 0.0, (self.values - bell.centre) * scales)
        pulls = deviations @ precision
        volumes, covariances = absent @ (math.log(math.tau) / 2 - np.log(scales)), []
        for rows, patterns, columns in self._groups:
            own = precision[columns[:, :, None], columns[:, None, :]]
            covariance, cells = np.linalg.inv(own), (rows[:, None], columns[patterns])
            deviations[cells] = -np.einsum("rab,rb->ra", covariance[patterns], pulls[cells])
            volumes[rows] -= np.linalg.slogdet(own)[1][patterns] / 2
            covariances.append(covariance / scales[columns[:, :, None]] / scales[columns[:, None]])
        z = deviations @ axes.T
        log_densities = bell.peak + volumes - np.einsum("ij,ij->i", z, z) / 2
        return Completed(
            np.where(absent, bell.centre + deviations / scales, self.values),
            np.where(absent.all(axis=1), 0.0, log_densities),
            tuple(covariances),
        )

    def moments(self, bell: Bell, weights: Floats) -> tuple[Floats, Floats]:
        """The expected mean and covariance of the whole rows, under weights that sum to 1."""
        values, _, covariances = self.completed(bell)
        mean = bell.centre + weights @ (values - bell.centre)
        deviations = values - mean
        covariance = deviations.T * weights @ deviations
        for (rows, patterns, columns), own in zip(self._groups, covariances, strict=True):
            totals = np.bincount(patterns, weights[rows])[:, None, None]
            np.add.at(covariance, (columns[:, :, None], columns[:, None, :]), totals * own)
        return mean, (covariance + covariance.T) / 2

    def column_moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """A first guess that needs no bell: independent columns, each from its own cells."""
        cells = (weights[:, None] + 1e-9 / len(weights)) * ~np.isnan(self.values)
        cells /= np.maximum(cells.sum(axis=0), 1e-300)
        mean = np.nansum(cells * self.values, axis=0)
        return mean, np.diag(np.nansum(cells * (self.values - mean) ** 2, axis=0))

    def borrowed(self) -> Floats:
        """The rows, in which each missing cell repeats the last value above it, or the first."""
        known = ~np.isnan(self.values)
        places = np.where(known, np.arange(len(known))[:, None], known.argmax(axis=0))
        return np.take_along_axis(self.values, np.maximum.accumulate(places), axis=0)
