"""What follows from a family's being ``Quadratic``: it needs only the moments of its items."""

import math
from typing import Any

import numpy as np

from fmodel.core import Family, Floats, S, Theta


def statistic_of_moments(
    family: Family[Any, Theta, S], n: float, mean: Floats, covariance: Floats, *, as_rows: bool
) -> S:
    """The statistic of any ``n`` items with these moments: here, two on each principal axis."""
    scales = np.sqrt(np.diag(covariance))
    units = np.where(scales > 0, scales, 1.0)
    variances, axes = np.linalg.eigh(covariance / units / units[:, None])
    offsets = (axes * np.sqrt(variances.clip(0))).T * scales * math.sqrt(len(mean))
    points = mean + np.vstack([offsets, -offsets])
    weights = np.full(len(points), n / len(points))
    return family.weighted_ss(points if as_rows else points[:, 0], weights)
