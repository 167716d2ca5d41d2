"""Mixed tables of numbers, text and dates, and conditions on their columns."""

from fmodel._table._columns import (
    Column as Column,
    Level as Level,
    empty_column as empty_column,
    read_column as read_column,
)
from fmodel._table._conditions import (
    Condition as Condition,
    IsMissing as IsMissing,
    OneOf as OneOf,
    Threshold as Threshold,
    short_number as short_number,
    threshold_between as threshold_between,
)
from fmodel._table._reader import (
    Feature as Feature,
    Schema as Schema,
    Table as Table,
    TableLike as TableLike,
    read_labels as read_labels,
    read_like as read_like,
    read_stacked as read_stacked,
    read_table as read_table,
)
from fmodel._table._sources import open_table as open_table
from fmodel._table._sql import (
    Dialect as Dialect,
    check_dialect as check_dialect,
    sql_all as sql_all,
    sql_join as sql_join,
    sql_of as sql_of,
)
from fmodel._table._warnings import (
    ENOUGH as ENOUGH,
    never_repeats as never_repeats,
    warnings_about as warnings_about,
)
