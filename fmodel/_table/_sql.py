"""Conditions as SQL. Names and values are always quoted, never trusted.

A comparison with NULL is unknown, which ``WHERE`` and ``WHEN`` both take as false. So a missing
value fails each condition that does not name it, as in Python. For the opposite of a condition
write the SQL of ``~condition``, and never ``NOT``.
"""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Literal, TypeAlias, get_args

from fmodel._table._columns import EXACT, NANOSECONDS, Level
from fmodel._table._conditions import Condition, IsMissing, OneOf, Threshold, show_time
from fmodel.core import DataError, ParameterError, show

Dialect: TypeAlias = Literal["sqlite", "standard"]
"""The standard one is for DuckDB and PostgreSQL. MySQL would read its names as text."""


def check_dialect(dialect: Dialect) -> None:
    if dialect not in get_args(Dialect):
        raise ParameterError(
            f"dialect must be one of {get_args(Dialect)}, not {show(dialect)}; "
            "DuckDB and PostgreSQL take 'standard'"
        )


def sql_all(conditions: Iterable[Condition], dialect: Dialect) -> str:
    """SQL that is true for just the rows that meet all the conditions.

    >>> sql_all([Threshold("age", 50), ~OneOf("town", ("Lille",))], "standard")
    '("age" >= 50 AND ("town" <> \\'Lille\\' OR "town" IS NULL))'
    """
    return sql_join("AND", [sql_of(condition, dialect) for condition in conditions])


def sql_join(operator: Literal["AND", "OR"], parts: Sequence[str]) -> str:
    """The parts as one term, which can stand beside any operator."""
    if not parts:
        return "1 = 1" if operator == "AND" else "1 = 0"
    return parts[0] if len(parts) == 1 else f"({f' {operator} '.join(parts)})"


def sql_of(condition: Condition, dialect: Dialect) -> str:
    """SQL that is true for just the rows that meet the condition. Elsewhere it may be NULL."""
    name = _name(condition.column, dialect)
    match condition:
        case IsMissing(negated=negated):
            return f"{name} IS NOT NULL" if negated else f"{name} IS NULL"
        case Threshold(scale="ordinal"):
            return sql_of(condition._as_set(), dialect)
        case OneOf(values=(value,), negated=negated):
            test = f"{name} {'<>' if negated else '='} {_literal(value, dialect)}"
        case OneOf(values=values, negated=negated):
            listed = ", ".join(_literal(value, dialect) for value in values)
            test = f"{name} {'NOT IN' if negated else 'IN'} ({listed})"
        case Threshold(above=above):
            cell, bound = _sides(name, condition, dialect)
            test = f"{cell} {'>=' if above else '<'} {bound}"
    return f"({test} OR {name} IS NULL)" if condition.or_missing else test


def _name(column: str, dialect: Dialect) -> str:
    """SQLite reads an unknown name in double quotes as text, but refuses one in backticks."""
    if "\0" in column:
        raise DataError(f"SQL cannot name the column {show(column)}, which holds a NUL; rename it")
    return _quoted(column, "`" if dialect == "sqlite" else '"')


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, 2 * mark) + mark


def _literal(value: Level, dialect: Dialect) -> str:
    sqlite = dialect == "sqlite"
    if isinstance(value, str):  # a NUL would end the statement
        nul = " || char(0) || " if sqlite else " || chr(0) || "
        return nul.join(_quoted(part, "'") for part in value.split("\0"))
    if isinstance(value, bool):
        return str(int(value)) if sqlite else str(value).upper()
    if isinstance(value, float) and math.isinf(value):
        sign = "-" if value < 0 else ""
        return f"{sign}9e999" if sqlite else f"CAST('{sign}Infinity' AS DOUBLE PRECISION)"
    # Without an exponent it is a decimal, which would be rounded to fit a column of 4-byte floats.
    decimal = isinstance(value, float) and not sqlite and "e" not in str(value)
    return f"{value}e0" if decimal else str(value)


def _sides(name: str, threshold: Threshold, dialect: Dialect) -> tuple[str, str]:
    """The cell and the bound, in forms that compare as their values do."""
    if threshold.scale == "number":
        # Beside a column of 4-byte floats, DuckDB would round a larger integer to one of those.
        double = dialect != "sqlite" and 2**24 < abs(threshold.value) <= EXACT
        return name, _literal(float(threshold.value) if double else threshold.value, dialect)
    nanoseconds = int(threshold.value) * NANOSECONDS[threshold.unit]
    return (_as_text if dialect == "sqlite" else _as_typed)(name, threshold, nanoseconds)


def _as_typed(name: str, threshold: Threshold, nanoseconds: int) -> tuple[str, str]:
    """The cast serves a column of ISO 8601 text, and does nothing to one of dates."""
    scale = threshold.scale
    if nanoseconds % 1000 and scale != "date":
        raise DataError(
            f"SQL has no type for the nanoseconds in column {show(threshold.column)}; "
            "round them to microseconds, or learn from a count of nanoseconds"
        )
    if scale == "duration":
        return name, f"INTERVAL '{Decimal(nanoseconds) / 10**9:f}' SECOND"
    if scale == "time":
        return f"CAST({name} AS TIME)", f"TIME '{show_time(nanoseconds, scale)}'"
    text = show_time(nanoseconds, "date")
    moment = text if " " in text else f"{text} 00:00:00"
    if scale == "instant":
        kind, moment = "TIMESTAMP WITH TIME ZONE", f"{moment}+00:00"
    else:
        kind = "TIMESTAMP(9)" if threshold.unit == "ns" else "TIMESTAMP"
    return f"CAST({name} AS {kind})", f"{kind} '{moment}'"


def _as_text(name: str, threshold: Threshold, nanoseconds: int) -> tuple[str, str]:
    """SQLite holds dates as ISO 8601 text, which sorts in order once it is spelled one way."""
    if threshold.scale == "duration":
        raise DataError(
            f"SQLite has no type for the durations in column {show(threshold.column)}; "
            "learn from a number of seconds instead, or pass dialect='standard'"
        )
    if threshold.scale == "instant":
        return _as_zoned_text(name, nanoseconds)
    text = show_time(nanoseconds, threshold.scale)
    cell = f"replace({name}, 'T', ' ')" if " " in text else name
    cell = f"replace({cell}, ',', '.')" if "." in text else cell
    return cell, f"'{text.removesuffix(':00')}'"  # a cell may be written without its seconds


def _as_zoned_text(name: str, nanoseconds: int) -> tuple[str, str]:
    """The cell's own clock time, and the bound moved into the cell's zone.

    SQLite's date functions read only offsets of the form +02:00, and round to milliseconds. So
    they get whole minutes, and the offset and the seconds are read from the text.
    """
    rest = nanoseconds % (60 * 10**9)
    zone = f"replace(ltrim(substr({name}, 17), '0123456789:., '), ':', '')"
    hhmm = f"CAST(substr({zone} || '00', 1, 5) AS INTEGER)"
    offset = f"({hhmm} / 100 * 60 + {hhmm} % 100) || ' minutes'"
    cell = f"datetime(substr({name}, 1, 16))"
    bound = f"datetime('{show_time(nanoseconds - rest, 'date')}', {offset})"
    if not rest:
        return cell, bound
    seconds = f"CAST('0' || replace(ltrim(substr({name}, 17), ':'), ',', '.') AS REAL)"
    return f"({cell}, round({seconds} * 1e9))", f"({bound}, {rest})"
