"""All that a tree asks of a model: what the nodes of a level cost, when parted in many ways."""

from fmodel.tree._costs._exact import (
    ExactCosts as ExactCosts,
    ScoredCosts as ScoredCosts,
    statistic as statistic,
)
from fmodel.tree._costs._floats import FloatCosts as FloatCosts
from fmodel.tree._costs._level import (
    Costs as Costs,
    Given as Given,
    Level as Level,
    Parting as Parting,
    Priors as Priors,
    Runs as Runs,
    Walk as Walk,
    Walker as Walker,
    on_grid as on_grid,
    slices as slices,
)
