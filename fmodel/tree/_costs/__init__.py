"""All that a tree asks of a model: what the nodes of a level cost, when parted in many ways."""

from fmodel.tree._costs._exact import ExactCosts, checked, statistic
from fmodel.tree._costs._floats import FloatCosts
from fmodel.tree._costs._level import Level, Runs, on_grid
from fmodel.tree._costs._protocol import Costs, Given, Parting, Priors, Walk, Walker

__all__ = [
    "Costs",
    "ExactCosts",
    "FloatCosts",
    "Given",
    "Level",
    "Parting",
    "Priors",
    "Runs",
    "Walk",
    "Walker",
    "checked",
    "on_grid",
    "statistic",
]
