"""The compiled E-step and kd-tree. Importing this loads numba."""

from fmodel.mixture._quadratic._kernels._bounds import bound_variations
from fmodel.mixture._quadratic._kernels._e_step import absorb
from fmodel.mixture._quadratic._kernels._nodes import split, summarise

__all__ = ["absorb", "bound_variations", "split", "summarise"]
