import itertools

import numpy as np
from hypothesis import given, strategies as st

from fmodel._table._reader import read_table
from fmodel.pu import IsMissing, OneOf, Threshold
from fmodel.pu._rules import deciders
from fmodel.pu._summary import Decisions, in_reading_order, simplified

TABLE = read_table(list(itertools.product([*"abcd", None], [0, 1, 2, None])))
FLAG = st.booleans()
VALUES = st.lists(st.sampled_from("abcd"), min_size=1, max_size=2, unique=True).map(tuple)
CONDITIONS = (
    st.builds(OneOf, st.just("x0"), VALUES, FLAG, FLAG)
    | st.builds(Threshold, st.just("x1"), st.integers(1, 2), FLAG, FLAG)
    | st.builds(IsMissing, st.just("x1"), FLAG)
)
RULES = st.lists(
    st.tuples(st.lists(CONDITIONS, min_size=1, max_size=3).map(tuple), FLAG), max_size=5
)


def predictions(decisions):
    verdicts = np.array([*(verdict for _, verdict in decisions.rules), decisions.otherwise])
    return verdicts[deciders(decisions.bodies, TABLE)].tolist()


@given(st.builds(Decisions, RULES.map(tuple), FLAG))
def test_tidying_changes_no_prediction(decisions):
    tidy = in_reading_order(simplified(decisions, TABLE), TABLE)
    assert predictions(tidy) == predictions(decisions)
    assert sum(map(len, tidy.bodies)) <= sum(map(len, decisions.bodies))


def test_rules_that_differ_in_one_value_are_merged():
    high = Threshold("x1", 2)
    rules = tuple(((OneOf("x0", (x,)), high, Threshold("x1", 1)), True) for x in "ba")
    assert simplified(Decisions(rules, False), TABLE).bodies == [(OneOf("x0", ("a", "b")), high)]
