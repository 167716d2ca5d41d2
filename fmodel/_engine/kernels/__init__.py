"""The border with numba, and the compiled operations on states. Importing this loads numba."""

from fmodel._engine.kernels._compile import compile_cost, compile_evidence, compile_family
from fmodel._engine.kernels._jit import F, address_of, cached, inline, kernel, primitive, reordered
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

__all__ = [
    "F",
    "add_item",
    "add_number",
    "address_of",
    "block_costs_between",
    "cached",
    "compile_cost",
    "compile_evidence",
    "compile_family",
    "costs",
    "costs_between",
    "inline",
    "kernel",
    "merge",
    "primitive",
    "reordered",
    "span",
    "unsigned",
]
