"""All that a tree asks of a model: what the nodes of a level cost, when parted in many ways."""

from fmodel.tree._costs._exact import (
    ExactCosts as ExactCosts,
    ScoredCosts as ScoredCosts,
    statistic as statistic,
)
from fmodel.tree._costs._floats import FloatCosts as FloatCosts
from fmodel.tree._costs._level import (
    Costs as Costs,
    Entries as Entries,
    Level as Level,
    Runs as Runs,
    keep_freed_memory as keep_freed_memory,
    on_grid as on_grid,
    slices as slices,
)
