"""The decorators of the sampler's functions."""

from typing import cast

import numba

from fmodel._engine.kernels import F, cached


def helper(function: F) -> F:
    """A function that only compiled code calls, and that allocates nothing."""
    options = {"no_cfunc_wrapper": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(function, error_model="numpy", **options))


def entry(function: F) -> F:
    """A kernel that allocates nothing."""
    return cast(F, cached(numba.njit, function, nogil=True, _nrt=False, no_cfunc_wrapper=True))
