"""The functions of ``scipy.special`` in compiled code.

They are called by the name of a symbol and not by an address, so the code can be cached.
"""

import re
from functools import cache
from typing import Any

from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address


@cache
def special(name: str, arity: int) -> Any:
    """The function of doubles, or None if SciPy has none. Pass it a 0 after its arguments."""
    from scipy.special import cython_special

    signature = f'"double ({"double, " * arity}int __pyx_skip_dispatch)"'
    for key, capsule in vars(cython_special)["__pyx_capi__"].items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key) and signature in repr(capsule):
            symbol = f"fmodel_special_{name}_{arity}"
            add_symbol(symbol, get_cython_function_address(cython_special.__name__, key))
            arguments = [types.float64] * arity
            return types.ExternalFunction(symbol, types.float64(*arguments, types.intc))
    return None
