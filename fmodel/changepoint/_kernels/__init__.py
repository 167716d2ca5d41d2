"""The compiled search. Importing this loads numba."""

from fmodel.changepoint._kernels._columns import running_costs
from fmodel.changepoint._kernels._compiled import compiled_sweep, rules_for

__all__ = ["compiled_sweep", "rules_for", "running_costs"]
