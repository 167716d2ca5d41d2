import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import fmodel
from fmodel import DataError, LimitError, Mergeable, inc_learn, run
from fmodel.pac import (
    DecisionList,
    Distribution,
    Dnf,
    OracleError,
    decision_list_learner,
    decision_list_weight,
    dnf_learner,
    dnf_weight,
    sq_to_posq,
)
from fmodel.pac._queries import all_monomials
from fmodel.pu import MonomialCounter, MonomialCounts, learn_dnf, table_oracles

ROWS = st.lists(st.tuples(*[st.booleans()] * 4), max_size=12)
TARGET = Dnf([[1, 2], [-3, 4]])
CUBE = Distribution.uniform(5).points


@given(ROWS, st.booleans())
def test_counts_are_those_of_brute_force(rows, one_table):
    def count(chosen):
        return tuple(
            sum(all(row[abs(i) - 1] == (i > 0) for i in m.literals) for row in chosen)
            for m in all_monomials(3, 2)
        )

    s = MonomialCounter(3, 2, one_table=one_table).ss(rows)
    assert s.positive == count([row for row in rows if row[-1]])
    assert s.unlabeled == count([row for row in rows if one_table or not row[-1]])


@given(ROWS, ROWS)
def test_the_laws_of_a_mergeable_summary(xs, ys):
    counter = MonomialCounter(3, 2, one_table=False)
    s, both = counter.ss(xs), counter.ss(xs + ys)
    assert isinstance(counter, Mergeable)
    assert counter.add_ss(s, ys) == counter.merge_ss(s, counter.ss(ys)) == both
    assert counter.remove_ss(both, ys) == s
    assert pickle.loads(pickle.dumps((counter, s))) == (counter, s)


def test_a_dnf_is_learned_from_a_stream_and_from_shards():
    rng = np.random.default_rng(0)
    points = rng.random((20_000, 6)) < 0.5
    shards = np.split(np.column_stack([points, TARGET(points) & (rng.random(20_000) < 0.3)]), 4)
    counter = MonomialCounter(6, 2, one_table=True)
    *_, last = inc_learn(map(pd.DataFrame, shards), counter, learn_dnf)
    assert set(run(last).monomials) == set(TARGET.monomials)
    with ThreadPoolExecutor(2) as pool:
        assert learn_dnf(run(fmodel.parallel_ss(shards, counter, executor=pool))) == last


def test_the_papers_learner_runs_on_counts_alone():
    s = MonomialCounter(5, 2, one_table=True).ss(np.column_stack([CUBE, TARGET(CUBE)]))
    learn = sq_to_posq(dnf_learner(5, 2, cover=False), dnf_weight(5, 2))
    assert (run(learn(*s.oracles(), 0.1))(CUBE) == TARGET(CUBE)).all()
    with pytest.raises(OracleError, match="monomials that were counted"):
        run(dnf_weight(5, 3)(*s.oracles(), 0.1))


def test_the_papers_list_learner_runs_on_two_tables():
    f = DecisionList([([1], False), ([2], True), ([-4], True)], default=False)
    everyone = pd.DataFrame(CUBE, columns=list("abcde"))
    oracles = run(table_oracles(everyone[f(CUBE)], everyone.iloc[:, ::-1] * 1))
    learn = sq_to_posq(decision_list_learner(5, 1), decision_list_weight(5, 1))
    assert (run(learn(*oracles, 0.1))(CUBE) == f(CUBE)).all()


COUNTER = MonomialCounter(1, 1, one_table=True)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: COUNTER.ss([(1, 0, 1)]), "rows of 2 columns"),
        (lambda: COUNTER.ss([(2, 0)]), "zeros and ones"),
        (lambda: COUNTER.remove_ss(COUNTER.ss([(1, 0)]), [(0, 0)]), "only rows that were added"),
        (lambda: COUNTER.add_ss(MonomialCounts(1, 0, (0,), (0,)), []), "one counter"),
        (lambda: MonomialCounts(1, 1, (1, 1), (1, 1, 0)), "3 whole numbers"),
        (lambda: MonomialCounts(1, 1, (1, 1, 1), (1, 1, 0)), "no points have"),
        (lambda: run(learn_dnf(COUNTER.ss([(1, 0)]))), "no positive point"),
        (lambda: run(table_oracles({"a": [1]}, {"a": [3]})), "column 'a' must hold booleans"),
    ],
)
def test_bad_input(act, message):
    with pytest.raises(DataError, match=message):
        act()


def test_too_many_monomials_are_refused():
    with pytest.raises(LimitError):
        MonomialCounter(200, 4, one_table=True)
