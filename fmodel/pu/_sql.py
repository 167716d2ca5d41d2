"""A list of rules as one condition in SQL."""

from collections.abc import Sequence

from fmodel._table import Condition, Dialect, check_dialect, sql_all, sql_join

__all__ = ["Dialect", "where"]


def where(
    clauses: Sequence[tuple[Sequence[Condition], bool]], otherwise: bool, dialect: Dialect
) -> str:
    """True for the rows whose first clause that holds says so, or else if ``otherwise`` does."""
    check_dialect(dialect)
    bodies = [sql_all(body, dialect) for body, _ in clauses]
    labels = [label for _, label in clauses]
    if all(label == otherwise for label in labels):
        return f"1 = {int(otherwise)}"
    if all(labels):
        return sql_join("OR", bodies)
    cases = (f"WHEN {body} THEN {int(y)}" for body, y in zip(bodies, labels, strict=True))
    return f"CASE {' '.join(cases)} ELSE {int(otherwise)} END = 1"
