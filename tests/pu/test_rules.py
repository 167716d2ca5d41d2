import datetime as dt
import math
import sqlite3
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from fmodel import DataError, ParameterError
from fmodel._table._reader import read_table
from fmodel.pu import IsMissing, OneOf, Prior, Rule, RuleSet, Threshold

HOUR = 3600 * 10**6
TEXT, NUMBER = 'it\'s "a"; --', "select"
TEXTS = ["", " ", "O'Neil", '"', "NULL", "a\0b", "x'); DROP TABLE t; --", "é\n", "1"]
COLUMNS = {
    TEXT: [*TEXTS, None],
    NUMBER: [-math.inf, -1.5, 0.1, 2**53, 2**53 + 1, math.inf, None],
    "true": [True, False, None],
    "day": ["1970-01-01", "1970-01-01T09:00", "1970-01-01 09:00:00.5", "1970-01-02 00:00:00", None],
    "zoned": ["1970-01-01T09:30+01:00", "1970-01-01 09:00:00Z", "1970-01-01 23:00-02:00", None],
    "clock": [dt.time(0), dt.time(9), dt.time(9, 0, 1), None],
}
TABLE = {name: [cells[i % len(cells)] for i in range(420)] for name, cells in COLUMNS.items()}
SCHEMA = read_table(TABLE).schema
FLAG = st.booleans()


def thresholds(name, values, scale):
    return st.builds(Threshold, st.just(name), st.sampled_from(values), FLAG, FLAG, st.just(scale))


def sets(name, values):
    chosen = st.lists(st.sampled_from(values), min_size=1, unique=True).map(tuple)
    return st.builds(OneOf, st.just(name), chosen, FLAG, FLAG)


CONDITIONS = st.one_of(
    st.builds(IsMissing, st.sampled_from(list(COLUMNS)), FLAG),
    sets(TEXT, TEXTS),
    sets("true", [True, False]),
    thresholds(NUMBER, COLUMNS[NUMBER][:-1], "number"),
    thresholds("day", [9 * HOUR, 9 * HOUR + 500_000, 24 * HOUR], "date"),
    thresholds("zoned", [9 * HOUR, 24 * HOUR], "instant"),
    thresholds("clock", [9 * HOUR, 9 * HOUR + 10**6], "time"),
)


def rule_set(*rules, otherwise=0.1, schema=SCHEMA):
    made = tuple(Rule(tuple(body), 0.25, chance) for body, chance in rules)
    return RuleSet(made, Rule((), 0.5, otherwise), 0.3, 0.4, schema)


CHANCES = st.sampled_from([0.9, 0.1])


@settings(max_examples=100)
@given(
    st.lists(st.tuples(st.lists(CONDITIONS, min_size=1, max_size=3), CHANCES), max_size=3), CHANCES
)
def test_sqlite_selects_the_rows_that_predict_does(rules, otherwise):
    rules = rule_set(*rules, otherwise=otherwise)
    stored = TABLE | {"clock": [x and x.isoformat() for x in TABLE["clock"]]}
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("""CREATE TABLE t ("it's ""a""; --", "select", "true", day, zoned, clock)""")
        db.executemany("INSERT INTO t VALUES (?,?,?,?,?,?)", zip(*stored.values(), strict=True))
        selected = db.execute(f"SELECT rowid - 1 FROM t WHERE {rules.to_sql()} AND rowid > 1")
        rows = [i for (i,) in selected]
    assert rows == [i for i, said in enumerate(rules.predict(TABLE)) if said and i > 0]


def test_standard_sql_has_typed_literals():
    body = [OneOf("true", (True,)), Threshold("day", 24 * HOUR, scale="date")]
    assert rule_set((body, 0.9)).to_sql(dialect="standard") == (
        """("true" = TRUE AND CAST("day" AS TIMESTAMP) >= TIMESTAMP '1970-01-02 00:00:00')"""
    )
    with pytest.raises(ParameterError, match="dialect"):
        rule_set().to_sql(dialect="oracle")


def test_durations_need_a_database_that_has_them():
    schema = read_table({"wait": [dt.timedelta(1)]}).schema
    rules = rule_set(([Threshold("wait", 1_500_000, scale="duration")], 0.9), schema=schema)
    assert rules.to_sql(dialect="standard") == """"wait" >= INTERVAL '1.5' SECOND"""
    with pytest.raises(DataError, match="no type for the durations"):
        rules.to_sql()


def test_the_first_rule_that_holds_decides():
    rules = rule_set(([IsMissing("day")], 0.2), ([Threshold(NUMBER, 0)], 0.8))
    table = {"day": [None, "2024-01-01", "2024-01-01"], NUMBER: [1, 1, -1]}
    assert rules.rule_of(table).tolist() == [0, 1, 2]
    assert rules.predict_proba(table).tolist() == [0.2, 0.8, 0.1]
    assert rules.predict(pd.DataFrame(table)[:0]).tolist() == []
    assert not rules.is_dnf


def test_rules_read_as_text_as_a_table_and_as_html():
    rules = rule_set(([OneOf(TEXT, ("<b>",)), Threshold(NUMBER, 2, or_missing=True)], 0.2))
    assert str(rules).splitlines() == [
        "1 rule; prior 0.3 (at most 0.4)",
        "predicts  coverage  lift  precision     when",
        f"negative     25.0%  0.67  at least 80%  {TEXT} = '<b>' and (select >= 2 or missing)",
        "negative     50.0%  0.33  at least 90%  otherwise",
        "Note: the prior and the precisions assume that the surest group holds no negatives, which "
        "the data cannot show; pass prior= if you know it.",
    ]
    assert repr(rules) == "<RuleSet: 1 rule, prior 0.3>"
    assert pd.DataFrame(rules.to_table()).precision.tolist() == [0.8, 0.9]
    assert "<b>" not in rules._repr_html_()
    assert "&lt;b&gt;" in rules._repr_html_()


@pytest.mark.parametrize(
    "build",
    [
        lambda: Rule((), 1.5, 0.5),
        lambda: Rule((), 0.5, 0.5, selected="yes"),
        lambda: Rule(("age > 3",), 0.5, 0.5),
        lambda: rule_set(([], 0.9)),
        lambda: rule_set(([IsMissing("unknown")], 0.9)),
        lambda: rule_set(([Threshold(TEXT, 1)], 0.9)),
        lambda: rule_set(([OneOf(NUMBER, (1,))], 0.9)),
        lambda: replace(rule_set(), prior=0.5),
        lambda: replace(rule_set(), notes=(1,)),
        lambda: Prior(0.5, 0.4),
    ],
)
def test_constructors_check_their_fields(build):
    with pytest.raises(DataError):
        build()
