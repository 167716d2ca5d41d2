"""The normal density of residuals, which every Gaussian family comes down to.

With ``sd == 0`` it is a point mass: its log-density is ``inf`` at 0, and ``-inf`` elsewhere.
"""

import math
from collections.abc import Sequence

import numpy as np

from fmodel._engine import larger, log
from fmodel.core import Floats
from fmodel.models.families._calibration import ROUNDING_SD, Units, log_scales
from fmodel.models.statistics import Moments, ratio

LOG_ROOT_TAU = math.log(math.tau) / 2


def normal_lprs(values: Floats, mean: Floats | float, sd: float) -> Floats:
    if sd == 0:
        return np.where(values == mean, math.inf, -math.inf)
    z = (values - mean) / sd if sd < 1e150 else values / sd - mean / sd  # which cannot overflow
    return -0.5 * z * z - (math.log(sd) + LOG_ROOT_TAU)


def normal_ll(n: float, squares: tuple[int, int], sd: float) -> float:
    """The log-likelihood of ``n`` residuals, from the exact fraction that their squares sum to."""
    top, bottom = squares
    if sd == 0:
        return -math.inf if top else math.inf if n else 0.0
    a, b = sd.as_integer_ratio()
    return -ratio(top * b * b, 2 * bottom * a * a) - n * (math.log(sd) + LOG_ROOT_TAU)


def normal_log_volume(log_extent: float, resolution: float, means: int = 1) -> float:
    """For ``wallace_freeman``: a prior flat in ``ln sd``, and in each mean over the extent."""
    entropy = LOG_ROOT_TAU + 0.5  # the cost an item at the mle is ln sd plus this
    return means * (log_extent + entropy) + log_scales(log_extent, resolution) + math.log(2) / 2


def least_variance(resolution: float, units: Units) -> float:
    """The variance of rounding, in the units of a float form."""
    return max((resolution * ROUNDING_SD / units.scale) ** 2, 1e-300)


def floored_cost(n: Floats, squares: Floats, least: float) -> Floats:
    """The least ``-ll`` over variances from ``least`` up, less ``n * LOG_ROOT_TAU``."""
    variance = squares / n
    floored = larger(variance, least)
    return n / 2 * (log(floored) + variance / floored)


def moments_state(s: Moments, units: Sequence[Units]) -> Floats:
    """The state of some moments, in these units. Each number is rounded once."""
    n, state = s.numerators[0], np.zeros(len(s.numerators))
    if not n:
        return state
    state[0] = s.n
    scales = [unit.scale.as_integer_ratio() for unit in units]
    for at, (i, j) in enumerate(s._pairs()[1:], 1):
        a, b = scales[j - 1]
        if i == 0:
            top, bottom = units[j - 1].origin.as_integer_ratio()
            state[at] = ratio((s.numerators[j] * bottom - top * n) * b, n * bottom * a)
        else:
            c, d = scales[i - 1]
            state[at] = ratio(s._centred(i, j) * b * d, n * a * c << s.scale)
    return state
