"""The compiled search. Importing this loads numba."""

from fmodel.changepoint._kernels._posterior import compiled_totals
from fmodel.changepoint._kernels._sweep import compiled_sweep

__all__ = [
    "compiled_sweep",
    "compiled_totals",
]
