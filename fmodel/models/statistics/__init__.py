"""The exact statistics that families share. Users import them from ``fmodel.models``."""

from fmodel.models.statistics._exact import (
    dyadics as dyadics,
    product_sums as product_sums,
    ratio as ratio,
    root_ratio as root_ratio,
    steady_log as steady_log,
)
from fmodel.models.statistics._moments import (
    MOST_COLUMNS as MOST_COLUMNS,
    SURE_BITS as SURE_BITS,
    Moments as Moments,
    no_moments as no_moments,
)
from fmodel.models.statistics._multiset import (
    Multiset as Multiset,
    MultisetModel as MultisetModel,
    listed as listed,
    multiset as multiset,
    unplaced as unplaced,
)
from fmodel.models.statistics._statistic import E as E, Statistic as Statistic, Sums as Sums
