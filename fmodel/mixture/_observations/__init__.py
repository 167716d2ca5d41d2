"""A data set as EM reads it: the densities of its items, and estimates from shares of them."""

from fmodel.mixture._observations._observations import (
    NEGLIGIBLE as NEGLIGIBLE,
    Observations as Observations,
    calibrated_on as calibrated_on,
    lenient_log_densities as lenient_log_densities,
    observe as observe,
    placing_errors as placing_errors,
    ranks as ranks,
    tallied as tallied,
)
from fmodel.mixture._observations._partial_rows import (
    PartialRows as PartialRows,
    statistic_of_moments as statistic_of_moments,
)
