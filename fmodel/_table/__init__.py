"""Mixed tables of numbers, text and dates, and conditions on their columns."""

from fmodel._table._columns import Column, Level, empty_column
from fmodel._table._conditions import (
    Condition,
    IsMissing,
    OneOf,
    Threshold,
    short_number,
    threshold_between,
)
from fmodel._table._doubts import ENOUGH, doubts, never_repeats
from fmodel._table._reader import (
    Feature,
    Schema,
    Table,
    TableLike,
    read_labels,
    read_like,
    read_stacked,
    read_table,
)
from fmodel._table._sources import require_columns
from fmodel._table._sql import Dialect, check_dialect, sql_all, sql_join, sql_of

__all__ = [
    "ENOUGH",
    "Column",
    "Condition",
    "Dialect",
    "Feature",
    "IsMissing",
    "Level",
    "OneOf",
    "Schema",
    "Table",
    "TableLike",
    "Threshold",
    "check_dialect",
    "doubts",
    "empty_column",
    "never_repeats",
    "read_labels",
    "read_like",
    "read_stacked",
    "read_table",
    "require_columns",
    "short_number",
    "sql_all",
    "sql_join",
    "sql_of",
    "threshold_between",
]
