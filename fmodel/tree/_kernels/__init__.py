"""The compiled search for splits. Importing this loads numba."""

from fmodel.tree._kernels._compiled import CompiledCosts

__all__ = ["CompiledCosts"]
