"""The compiled search. Importing this loads numba."""

from fmodel.changepoint._kernels._compiled import compiled_sweep, note_costs

__all__ = ["compiled_sweep", "note_costs"]
