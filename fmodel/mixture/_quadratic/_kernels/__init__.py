"""The compiled E-step and kd-tree. Importing this loads numba."""

from fmodel.mixture._quadratic._kernels._e_step import absorb
from fmodel.mixture._quadratic._kernels._kd import members, split, summarise, unevenness

__all__ = ["absorb", "members", "split", "summarise", "unevenness"]
