"""A data set as EM reads it: the densities of its items, and estimates from shares of them."""

from fmodel.mixture._observations._columns import Names, in_order, names_of
from fmodel.mixture._observations._moments import statistic_of_moments
from fmodel.mixture._observations._observations import Observations, calibrated_on, observe
from fmodel.mixture._observations._readers import Leaf
from fmodel.mixture._observations._values import first_distinct, tallied, value_numbers

__all__ = [
    "Leaf",
    "Names",
    "Observations",
    "calibrated_on",
    "first_distinct",
    "in_order",
    "names_of",
    "observe",
    "statistic_of_moments",
    "tallied",
    "value_numbers",
]
