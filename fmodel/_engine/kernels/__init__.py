"""The border with numba, and the compiled operations on states. Importing this loads numba."""

from fmodel._engine.kernels._cache import writable_cache_folder
from fmodel._engine.kernels._compile import compile_cost, compile_evidence
from fmodel._engine.kernels._jit import (
    F,
    address_of,
    helper,
    helper_with,
    kernel,
    kernel_with,
    primitive,
    subroutine,
)
from fmodel._engine.kernels._states import (
    add_item,
    add_number,
    block_costs_between,
    costs,
    costs_between,
    merge,
    span,
    unsigned,
)
from fmodel._engine.kernels._users import compile_family

__all__ = [
    "F",
    "add_item",
    "add_number",
    "address_of",
    "block_costs_between",
    "compile_cost",
    "compile_evidence",
    "compile_family",
    "costs",
    "costs_between",
    "helper",
    "helper_with",
    "kernel",
    "kernel_with",
    "merge",
    "primitive",
    "span",
    "subroutine",
    "unsigned",
    "writable_cache_folder",
]
