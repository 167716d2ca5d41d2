"""Rules as a condition in SQL. Names and values are always quoted, never trusted."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, TypeAlias, get_args

from fmodel._table import Condition, IsMissing, Level, OneOf, Threshold, show_measure
from fmodel.core import DataError, ParameterError, show

Dialect: TypeAlias = Literal["sqlite", "standard"]
"""They differ in dates, which SQLite holds as text, and in booleans and infinity."""


def where(
    clauses: Sequence[tuple[Sequence[Condition], bool]], otherwise: bool, dialect: Dialect
) -> str:
    """A comparison with NULL is unknown, which ``WHERE`` and ``WHEN`` both take as false.

    Nothing is negated here, so a gap fails each condition that does not name it, as in Python.
    """
    if dialect not in get_args(Dialect):
        raise ParameterError(f"dialect must be one of {get_args(Dialect)}, not {show(dialect)}")
    bodies = [_all_of("AND", [_condition(c, dialect) for c in body]) for body, _ in clauses]
    labels = [label for _, label in clauses]
    if all(label == otherwise for label in labels):
        return f"1 = {int(otherwise)}"
    if all(labels):
        return _all_of("OR", bodies)
    cases = (f"WHEN {body} THEN {int(y)}" for body, y in zip(bodies, labels, strict=True))
    return f"CASE {' '.join(cases)} ELSE {int(otherwise)} END = 1"


def _all_of(operator: str, parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({f' {operator} '.join(parts)})"


def _condition(condition: Condition, dialect: Dialect) -> str:
    name = _quoted(condition.column, '"')
    match condition:
        case IsMissing(negated=negated):
            return f"{name} IS NOT NULL" if negated else f"{name} IS NULL"
        case OneOf(values=(value,), negated=negated):
            test = f"{name} {'<>' if negated else '='} {_literal(value, dialect)}"
        case OneOf(values=values, negated=negated):
            listed = ", ".join(_literal(value, dialect) for value in values)
            test = f"{name} {'NOT IN' if negated else 'IN'} ({listed})"
        case Threshold(above=above):
            cell, bound = _sides(name, condition, dialect)
            test = f"{cell} {'>=' if above else '<'} {bound}"
    return f"({test} OR {name} IS NULL)" if condition.or_missing else test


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
    return str(value)


def _sides(name: str, threshold: Threshold, dialect: Dialect) -> tuple[str, str]:
    """The cell and the bound, in forms that compare as their values do."""
    scale, text = threshold.scale, show_measure(threshold.value, threshold.scale)
    if scale == "number":
        return name, _literal(threshold.value, dialect)
    text = text.removesuffix(" UTC")
    if dialect == "standard":
        moment = text if " " in text else f"{text} 00:00:00"
        return name, {
            "date": f"TIMESTAMP '{moment}'",
            "instant": f"TIMESTAMP WITH TIME ZONE '{moment}+00:00'",
            "time": f"TIME '{text}'",
            "duration": f"INTERVAL '{Decimal(threshold.value) / 10**6:f}' SECOND",
        }[scale]
    if scale == "duration":
        raise DataError(
            f"SQLite has no type for the durations in column {show(threshold.column)}; "
            "learn from a number of seconds instead, or pass dialect='standard'"
        )
    if scale == "instant":
        return f"julianday({name})", f"julianday('{text}')"
    cell = f"replace({name}, 'T', ' ')" if " " in text else name
    return cell, f"'{text.removesuffix(':00')}'"  # a cell may be written without its seconds
