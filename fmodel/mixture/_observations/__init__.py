"""A data set as EM reads it: the densities of its items, and estimates from shares of them."""

from fmodel.mixture._observations._columns import Names, columns_of, in_order, names_of
from fmodel.mixture._observations._filling import refilled
from fmodel.mixture._observations._moments import statistic_of_moments
from fmodel.mixture._observations._observations import (
    Observations,
    calibrated_on,
    checked,
    observe,
    placing_errors,
)
from fmodel.mixture._observations._prediction import (
    lenient_log_densities,
    log_predictives,
    own_prior,
)
from fmodel.mixture._observations._readers import Leaf
from fmodel.mixture._observations._values import first_distinct, tallied, value_numbers

__all__ = [
    "Leaf",
    "Names",
    "Observations",
    "calibrated_on",
    "checked",
    "columns_of",
    "first_distinct",
    "in_order",
    "lenient_log_densities",
    "log_predictives",
    "names_of",
    "observe",
    "own_prior",
    "placing_errors",
    "refilled",
    "statistic_of_moments",
    "tallied",
    "value_numbers",
]
