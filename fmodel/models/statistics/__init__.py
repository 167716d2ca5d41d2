"""The exact statistics that families share. Users import them from ``fmodel.models``."""

from fmodel.models.statistics._exact import dyadics, product_sums, ratio, root_ratio, steady_log
from fmodel.models.statistics._moments import MOST_COLUMNS, Moments, no_moments
from fmodel.models.statistics._multiset import Multiset, difference, multiset, scaled, union
from fmodel.models.statistics._statistic import Statistic
from fmodel.models.statistics._sums import Sums

__all__ = [
    "MOST_COLUMNS",
    "Moments",
    "Multiset",
    "Statistic",
    "Sums",
    "difference",
    "dyadics",
    "multiset",
    "no_moments",
    "product_sums",
    "ratio",
    "root_ratio",
    "scaled",
    "steady_log",
    "union",
]
