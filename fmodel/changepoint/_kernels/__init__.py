"""The compiled search. Importing this loads numba."""

from fmodel.changepoint._kernels._compiled import compiled_sweep
from fmodel.changepoint._kernels._posterior import compiled_totals

__all__ = [
    "compiled_sweep",
    "compiled_totals",
]
