"""The border with numba, and the compiled operations on states. Importing this loads numba."""

from fmodel._engine.kernels._compile import (
    compile_cost as compile_cost,
    compile_evidence as compile_evidence,
    exp as exp,
)
from fmodel._engine.kernels._jit import (
    helper as helper,
    helper_with as helper_with,
    kernel as kernel,
    kernel_with as kernel_with,
    primitive as primitive,
    subroutine as subroutine,
    writable_cache_folder as writable_cache_folder,
)
from fmodel._engine.kernels._states import (
    add_item as add_item,
    block_costs_between as block_costs_between,
    costs_between as costs_between,
    note_costs as note_costs,
    span as span,
    unsigned as unsigned,
)
from fmodel._engine.kernels._users import compile_family as compile_family
