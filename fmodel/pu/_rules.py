"""The prior and the rules as values: what they predict, and how they read."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fmodel._table import (
    Condition,
    Dialect,
    IsMissing,
    OneOf,
    Schema,
    Table,
    TableLike,
    Threshold,
    check_dialect,
    read_like,
    sql_all,
    sql_join,
)
from fmodel.core import Bools, DataError, Floats, Ints, show
from fmodel.core._display import Report
from fmodel.core._support import non_negative, probability
from fmodel.pu._posterior import Ensemble


@dataclass(frozen=True)
class Prior:
    """The share of positives among everyone, and a 95% upper bound on it.

    Where the data does not fix the share, ``lower`` is what is certain: the share that is marked,
    in one table, and otherwise 0. Without it, the estimate assumes that the surest group of rows
    holds no negatives.

    >>> print(Prior(0.25, 0.31))
    prior 0.25 (at most 0.31, with 95% confidence)
    """

    estimate: float
    upper: float
    notes: tuple[str, ...] = ()
    lower: float | None = None

    def __post_init__(self) -> None:
        if probability("estimate", self.estimate) > probability("upper", self.upper):
            raise DataError(f"the estimate {self.estimate} is above its upper bound {self.upper}")
        if self.lower is not None and probability("lower", self.lower) > self.estimate:
            raise DataError(f"the estimate {self.estimate} is below its lower bound {self.lower}")

    def __float__(self) -> float:
        return float(self.estimate)

    def __str__(self) -> str:
        bounds = f"at most {self.upper:.3g}, with 95% confidence"
        if self.lower is not None:
            bounds = f"plausibly {self.lower:.2g} to {self.upper:.2g}"
        return "\n".join([f"prior {self.estimate:.3g} ({bounds})", *noted(self.notes)])


@dataclass(frozen=True)
class Rule:
    """Conditions that must all hold, and what is known of the rows that the rule decides.

    A rule decides the rows that meet it and no earlier rule. ``coverage`` is their share of
    everyone, and ``probability`` the share of positives among them. Both are estimates. Where
    the data does not fix the prior, ``probability_range`` holds the plausible probabilities.
    ``lift`` is their share of the known positives over their share of everyone, which needs no
    prior. ``selected`` is set by ``learn_rules(share=)``, and says if they are among the best.

    >>> conditions = Threshold("age", 50), OneOf("town", ("Lille",))
    >>> rule = Rule(conditions, coverage=0.2, probability=0.9)
    >>> print(rule)
    age >= 50 and town = Lille
    >>> rule.positive, rule.precision
    (True, 0.9)
    """

    conditions: tuple[Condition, ...]
    coverage: float
    probability: float
    probability_range: tuple[float, float] | None = None
    lift: float | None = field(default=None, metadata={"since": 3})
    selected: bool | None = field(default=None, metadata={"since": 3})

    def __post_init__(self) -> None:
        _require_tuple("conditions", self.conditions, (Threshold, OneOf, IsMissing))
        object.__setattr__(self, "coverage", probability("coverage", self.coverage))
        object.__setattr__(self, "probability", probability("probability", self.probability))
        if self.lift is not None:
            object.__setattr__(self, "lift", non_negative("lift", self.lift))
        _require_tuple("selected", (self.selected,), (bool, type(None)))
        if (pair := self.probability_range) is not None:
            _require_tuple("probability_range", pair, (float, int))
            if len(pair) != 2 or not 0 <= pair[0] <= self.probability <= pair[1] <= 1:
                raise DataError(
                    f"probability_range must be a pair of probabilities on either side of "
                    f"{self.probability}, not {show(pair)}"
                )

    @property
    def positive(self) -> bool:
        """What the rule predicts."""
        return self.probability > 0.5 if self.selected is None else self.selected

    @property
    def precision(self) -> float:
        """How often its prediction is right."""
        return self.probability if self.positive else 1 - self.probability

    @property
    def precision_range(self) -> tuple[float, float] | None:
        """The precisions that are plausible, where the data does not fix the prior."""
        if self.probability_range is None or self.positive:
            return self.probability_range
        return 1 - self.probability_range[1], 1 - self.probability_range[0]

    def __str__(self) -> str:
        texts = list(map(str, self.conditions))
        parts = (f"({t})" if len(texts) > 1 and t.endswith(" or missing") else t for t in texts)
        return " and ".join(parts) or "otherwise"


@dataclass(frozen=True, repr=False)
class RuleSet(Report):
    """Rules that are tried in order; ``otherwise`` decides the rows that meet none.

    ``prior`` is the share of positives among everyone, as given or estimated, and ``prior_upper``
    its 95% upper bound. Where the data does not fix it, ``prior_lower`` is what is certain.
    ``notes`` says what a user should know of the data. ``ensemble`` serves ``score``.

    >>> from fmodel import run
    >>> from fmodel.pu import learn_rules
    >>> rules = run(learn_rules({"age": range(50, 100)}, {"age": range(100)}))
    >>> rules.predict({"age": [49, 50, None]}).tolist()
    [False, True, False]
    >>> rules.to_sql()
    '`age` >= 50'
    """

    rules: tuple[Rule, ...]
    otherwise: Rule
    prior: float
    prior_upper: float
    schema: Schema
    notes: tuple[str, ...] = ()
    prior_lower: float | None = None
    ensemble: Ensemble | None = None

    def __post_init__(self) -> None:
        _require_tuple("rules", self.rules, (Rule,))
        _require_tuple("otherwise", (self.otherwise,), (Rule,))
        _require_tuple("schema", (self.schema,), (Schema,))
        _require_tuple("notes", self.notes, (str,))
        object.__setattr__(self, "prior", probability("prior", self.prior))
        object.__setattr__(self, "prior_upper", probability("prior_upper", self.prior_upper))
        Prior(self.prior, self.prior_upper, lower=self.prior_lower)  # checks their order
        if self.otherwise.conditions or not all(rule.conditions for rule in self.rules):
            raise DataError("every rule needs a condition, and `otherwise` can have none")
        conditions = [condition for rule in self.rules for condition in rule.conditions]
        if self.ensemble is not None:
            _require_tuple("ensemble", (self.ensemble,), (Ensemble,))
            conditions += self.ensemble.conditions
        for condition in conditions:
            if not self.schema.admits(condition):
                raise DataError(f"the condition `{condition}` fits no column of the schema")

    @property
    def is_dnf(self) -> bool:
        """Whether a row is positive just when it meets any rule, so that order does not matter."""
        return all(rule.positive for rule in self.rules) and not self.otherwise.positive

    def rule_of(self, table: TableLike) -> Ints:
        """The position in ``rules`` of the rule that decides each row; ``len(rules)`` if none."""
        bodies = [rule.conditions for rule in self.rules]
        return deciders(bodies, read_like(table, self.schema, columns_used(bodies)))

    def predict_proba(self, table: TableLike) -> Floats:
        """P(positive) for each row: the probability of the rule that decides it."""
        probabilities = np.array([rule.probability for rule in (*self.rules, self.otherwise)])
        return probabilities[self.rule_of(table)]

    def predict(self, table: TableLike) -> Bools:
        """Whether the rule that decides each row is positive. Columns are found by name."""
        verdicts = np.array([rule.positive for rule in (*self.rules, self.otherwise)])
        return verdicts[self.rule_of(table)]

    def score(self, table: TableLike) -> Floats:
        """P(positive) for each row under the average of all plausible lists: use it to rank rows.

        It needs every column that any of those lists uses, which is usually all that were learned
        from. A rule set without an ``ensemble`` scores by its rules, as ``predict_proba`` does.

        >>> from fmodel import run
        >>> from fmodel.pu import learn_rules
        >>> rules = run(learn_rules({"age": range(50, 100)}, {"age": range(100)}))
        >>> rules.score({"age": [20, 80]}).round().tolist()
        [0.0, 1.0]
        """
        if self.ensemble is None:
            return self.predict_proba(table)
        used = columns_used([self.ensemble.conditions])
        return self.ensemble.score(read_like(table, self.schema, used))

    def to_sql(self, *, dialect: Dialect = "sqlite") -> str:
        """A condition for ``WHERE`` that selects the rows which ``predict`` calls positive."""
        check_dialect(dialect)
        cases = [(sql_all(rule.conditions, dialect), int(rule.positive)) for rule in self.rules]
        otherwise = int(self.otherwise.positive)
        if all(verdict == otherwise for _, verdict in cases):
            return f"1 = {otherwise}"
        if self.is_dnf:
            return sql_join("OR", [body for body, _ in cases])
        whens = " ".join(f"WHEN {body} THEN {verdict}" for body, verdict in cases)
        return f"CASE {whens} ELSE {otherwise} END = 1"

    def to_table(self) -> list[dict[str, str | bool | float]]:
        """A record for each rule and for ``otherwise``; pandas and polars make a frame of them.

        Where the data does not fix the prior, ``precision_low`` and ``precision_high`` follow.
        Where the prior rests on an assumption, ``precision_is`` says "at most" or "at least".
        """
        return [self._record(rule) for rule in (*self.rules, self.otherwise)]

    def __repr__(self) -> str:
        return f"<RuleSet: {self._count()}, prior {self.prior:.3g}>"

    @property
    def _assumes_purity(self) -> bool:
        """Whether the prior was estimated, and has no range."""
        return self.prior_lower is None and self.prior < self.prior_upper

    def _notes(self) -> list[str]:
        return noted([_ASSUMED] * self._assumes_purity + list(self.notes))

    def _count(self) -> str:
        return f"{len(self.rules) or 'no'} rule{'' if len(self.rules) == 1 else 's'}"

    def _title(self) -> str:
        if not self.rules and self.prior < self.prior_upper == 1:
            return f"no rules; the prior is unknown, and {self.prior:.2g} is only a guess"
        order = ", of which the first that holds decides" if len(self.rules) > 1 else ""
        bound = f" (at most {self.prior_upper:.3g})" if self.prior_upper > self.prior else ""
        if self.prior_lower is not None:
            bound = f" (plausibly {self.prior_lower:.2g} to {self.prior_upper:.2g})"
        return f"{self._count()}{order}; prior {self.prior:.3g}{bound}"

    def _record(self, rule: Rule) -> dict[str, str | bool | float]:
        record: dict[str, str | bool | float] = {
            "rule": str(rule),
            "positive": rule.positive,
            "coverage": rule.coverage,
            "precision": rule.precision,
            "probability": rule.probability,
        }
        if rule.lift is not None:
            record["lift"] = rule.lift
        if rule.precision_range is not None:
            record["precision_low"], record["precision_high"] = rule.precision_range
        if self._assumes_purity:
            record["precision_is"] = "at most" if rule.positive else "at least"
        return record

    def _table(self) -> tuple[list[str], list[list[str]]]:
        """Rules that were stored without a lift have the one that their prior implies."""
        lines = [
            [
                "positive" if rule.positive else "negative",
                f"{rule.coverage:.1%}",
                f"{rule.probability / (self.prior or 1) if rule.lift is None else rule.lift:.2f}",
                self._precision(rule),
                str(rule),
            ]
            for rule in (*self.rules, self.otherwise)
        ]
        return ["predicts", "coverage", "lift", "precision", "when"], lines

    def _precision(self, rule: Rule) -> str:
        """A range is rounded outward."""
        low, high = (round(100 * x, 9) for x in rule.precision_range or [rule.precision] * 2)
        if rule.precision_range is not None:
            return f"{math.floor(low)}% to {math.ceil(high)}%"
        if not self._assumes_purity:
            return f"{low:.0f}%"
        return f"at most {high:.0f}%" if rule.positive else f"at least {math.floor(low)}%"


_ASSUMED = (
    "the prior and the precisions assume that the surest group holds no negatives, which the data "
    "cannot show; pass prior= if you know it"
)

Body = tuple[Condition, ...]


def noted(notes: Iterable[str]) -> list[str]:
    return [f"Note: {note}." for note in notes]


def columns_used(bodies: Iterable[Body]) -> set[str]:
    return {condition.column for body in bodies for condition in body}


def meets(body: Iterable[Condition], table: Table) -> Bools:
    met = np.ones(len(table), np.bool_)
    for condition in body:
        met &= condition.holds(table[condition.column])
    return met


def deciders(bodies: Sequence[Body], table: Table) -> Ints:
    """For each row, the position of the first body that it meets, or ``len(bodies)``."""
    first = np.full(len(table), len(bodies), np.int64)
    for k in reversed(range(len(bodies))):
        first[meets(bodies[k], table)] = k
    return first


def _require_tuple(name: str, values: object, kinds: tuple[type, ...]) -> None:
    if not isinstance(values, tuple) or not all(isinstance(x, kinds) for x in values):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise DataError(f"{name} must hold values of type {wanted}, not {show(values)}")
