"""What makes the learners fast: floating-point states, their costs, and the choice of path."""

from fmodel._engine._arithmetic import log, xlogy
from fmodel._engine._float_form import (
    COLUMN,
    COLUMNS,
    FIELD,
    FIELDS,
    MOMENTS,
    SHAPE,
    SUMS,
    TALLY,
    Block,
    Cost,
    FloatForm,
    PackedForm,
    cost_address,
    float_form,
)
from fmodel._engine._message_length import Code, simplex_code, two_part_length, wallace_freeman
from fmodel._engine._path import worth_compiling
from fmodel._engine._quadratic import Bell, Quadratic, normal_bell, quadratic

__all__ = [
    "COLUMN",
    "COLUMNS",
    "FIELD",
    "FIELDS",
    "MOMENTS",
    "SHAPE",
    "SUMS",
    "TALLY",
    "Bell",
    "Block",
    "Code",
    "Cost",
    "FloatForm",
    "PackedForm",
    "Quadratic",
    "cost_address",
    "float_form",
    "log",
    "normal_bell",
    "quadratic",
    "simplex_code",
    "two_part_length",
    "wallace_freeman",
    "worth_compiling",
    "xlogy",
]
