"""All that a tree asks of a model: what the nodes of a level cost, when parted in many ways."""

from fmodel.tree._costs._exact import (
    ExactCosts as ExactCosts,
    checked as checked,
    statistic as statistic,
)
from fmodel.tree._costs._floats import FloatCosts as FloatCosts
from fmodel.tree._costs._level import (
    Level as Level,
    Runs as Runs,
    on_grid as on_grid,
    slices as slices,
)
from fmodel.tree._costs._protocol import (
    Costs as Costs,
    Given as Given,
    Parting as Parting,
    Priors as Priors,
    Walk as Walk,
    Walker as Walker,
)
from fmodel.tree._costs._scored import ScoredCosts as ScoredCosts
