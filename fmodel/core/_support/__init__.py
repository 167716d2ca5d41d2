"""Small tools that every package uses: checks of options, frozen containers, and toolz's types."""

from fmodel.core._support._checks import (
    finite,
    non_negative,
    positive,
    probability,
    proper_fraction,
    require_functions,
    whole_number,
)
from fmodel.core._support._optional import (
    AbsentMethodError,
    ByInstance,
    members_of,
    optional,
)
from fmodel.core._support._toolz import (
    accumulate,
    drop,
    frequencies,
    groupby,
    merge_with,
    unique,
    valfilter,
    valmap,
)
from fmodel.core._support._values import ArrayValue, FrozenMap, Scalar, read_only

__all__ = [
    "AbsentMethodError",
    "ArrayValue",
    "ByInstance",
    "FrozenMap",
    "Scalar",
    "accumulate",
    "drop",
    "finite",
    "frequencies",
    "groupby",
    "members_of",
    "merge_with",
    "non_negative",
    "optional",
    "positive",
    "probability",
    "proper_fraction",
    "read_only",
    "require_functions",
    "unique",
    "valfilter",
    "valmap",
    "whole_number",
]
