import itertools
import pickle
import sqlite3

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fmodel import DataError, LimitError, ParameterError, run
from fmodel.core._errors import DataWarning
from fmodel.pu import _samples, estimate_prior, learn_rules, split_marked

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def endgames():
    def wins(board, player):
        return any(all(board[i] == player for i in line) for line in LINES)

    def is_final(board):
        lead, x, o = board.count("x") - board.count("o"), wins(board, "x"), wins(board, "o")
        return (lead == 1 and not o and (x or "b" not in board)) or (lead == 0 and o and not x)

    boards = list(filter(is_final, itertools.product("xob", repeat=9)))
    return np.array(boards), np.array([wins(board, "x") for board in boards])


def people(n, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(20, 50, n),
            "town": rng.choice(["Lille", "Clayton", "L'Isle", "Rome"], n),
            "member": rng.random(n) < 0.5,
        }
    )
    return table, ((table.age >= 40) & table.member | (table.town == "L'Isle")).to_numpy()


def samples(n, seed=0):
    pool, positive = people(n, seed)
    return pool[positive], people(n, seed + 1)[0]


def texts(rules):
    return [str(rule) for rule in rules.rules]


@pytest.fixture(scope="module")
def learned():
    return run(learn_rules(*samples(1500)))


def test_a_planted_dnf_is_found_with_its_prior_and_coverage(learned):
    assert texts(learned) == ['town = "L\'Isle"', "age >= 40 and member = True"]
    assert (learned.is_dnf, learned.notes) == (True, ())
    assert learned.prior == pytest.approx(0.375, abs=0.03)
    assert 0.375 <= learned.prior_upper < 0.45
    assert [rule.coverage for rule in learned.rules] == pytest.approx([0.25, 0.125], abs=0.03)
    assert min(rule.precision for rule in learned.rules) > 0.9
    assert pickle.loads(pickle.dumps(learned)) == learned


def test_polars_gives_the_same_rules_and_so_does_estimate_prior(learned):
    positives, unlabeled = map(pl.from_pandas, samples(1500))
    assert run(learn_rules(positives, unlabeled.select("member", "age", "town"))) == learned
    share = run(estimate_prior(positives, unlabeled))
    assert (share.estimate, share.upper) == (learned.prior, learned.prior_upper)


def test_columns_are_found_by_name(learned):
    table, truth = people(200, 9)
    assert (learned.predict(table.iloc[:, ::-1].assign(extra=1)) == truth).all()
    assert (learned.predict(table.to_numpy()) == truth).all()
    with pytest.raises(DataError, match="no column 'age'"):
        learned.predict(table.drop(columns="age"))


def test_an_unseen_value_is_reported(learned):
    with pytest.warns(DataWarning, match="'rome' meant to be 'Rome'"):
        learned.predict({"age": [30], "town": ["rome"], "member": [True]})


def test_tic_tac_toe_gives_the_eight_lines():
    boards, won = endgames()
    assert (len(boards), won.sum()) == (958, 626)
    rng = np.random.default_rng(0)
    rules = run(learn_rules(rng.choice(boards[won], 2000), rng.choice(boards, 5000)))
    assert set(texts(rules)) == {" and ".join(f"x{i} = x" for i in line) for line in LINES}


def test_a_list_is_chosen_where_a_dnf_would_be_long():
    rows = np.random.default_rng(0).random((3000, 8)) < 0.5
    positive = ~(rows[:, ::2] & rows[:, 1::2]).any(axis=1)
    rules = run(learn_rules(rows[:1500][positive[:1500]], rows[1500:], max_conditions=2))
    assert [rule.positive for rule in (*rules.rules, rules.otherwise)] == [False] * 4 + [True]
    assert (rules.predict(rows) == positive).all()


def test_ones_among_ones_and_zeros():
    rules = run(learn_rules(np.ones((100, 1)), np.repeat([[1], [0]], 100, axis=0)))
    assert rules.prior == pytest.approx(0.5, abs=0.01)
    assert rules.predict_proba([[1], [0]]) == pytest.approx([1, 0], abs=0.03)


@pytest.mark.filterwarnings("ignore:the positives look just like")
@pytest.mark.parametrize("size", [1, 5])
def test_a_few_positives_give_a_wide_bound(size):
    positives, unlabeled = samples(200, size)
    share = run(estimate_prior(positives[:size], unlabeled))
    assert 0 < share.estimate <= share.upper
    assert share.upper > 0.6


def test_positive_exactly_when_a_cell_is_empty():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"fax": np.where(rng.random(300) < 0.3, np.nan, rng.integers(9, size=300))}
    )
    assert texts(run(learn_rules(table[table.fax.isna()], table))) == ["fax is missing"]


@pytest.mark.parametrize(("start", "text"), [(50, "x >= 50"), (37, "x >= 37")])
def test_one_threshold_is_one_rule(start, text):
    assert texts(run(learn_rules({"x": range(start, 100)}, {"x": range(100)}))) == [text]


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_dates_give_a_round_threshold_that_sqlite_understands(zone):
    table = pd.DataFrame({"joined": pd.date_range("2023-01-03", periods=120, freq="5D", tz=zone)})
    late = table.joined.dt.year == 2024
    rules = run(learn_rules(table[late], table))
    assert texts(rules) == ["joined >= 2024-01-01" + (" UTC" if zone else "")]
    with sqlite3.connect(":memory:") as db:
        table.to_sql("t", db)
        selected = db.execute(f'SELECT "index" FROM t WHERE {rules.to_sql()}').fetchall()
    db.close()
    assert [i for (i,) in selected] == np.flatnonzero(late).tolist()


def test_identifiers_and_constants_are_left_out():
    def dressed(table):
        n = len(table)
        serials = {"customer_id": np.arange(n)[::-1], "n": np.arange(n)}
        return table.assign(**serials, name=[f"p{i}" for i in range(n)], planet="Earth")

    rules = run(learn_rules(*map(dressed, samples(1500))))
    assert texts(rules) == ['town = "L\'Isle"', "age >= 40 and member = True"]
    assert rules.notes == (
        "left out as constant: 'planet'",
        "left out as identifiers: 'customer_id', 'n', 'name'",
    )


@pytest.mark.parametrize(
    "tables", [(people(600, 0)[0], people(1500, 1)[0]), ([[1]] * 600, [[1]] * 900)]
)
def test_positives_like_everyone_give_no_rules(tables):
    with pytest.warns(DataWarning, match="look just like"):
        rules = run(learn_rules(*tables))
    assert (rules.rules, rules.prior_upper, rules.to_sql()) == ((), 1.0, "1 = 0")
    assert not rules.predict(tables[0]).any()
    assert "look just like" in str(rules)
    assert "the prior is unknown" in str(rules)


def test_a_known_prior_sets_the_probabilities():
    rules = run(learn_rules([[1]] * 800, [[1], [0]] * 800, prior=0.35))
    assert rules.prior == 0.35
    assert rules.predict_proba([[1], [0]]) == pytest.approx([0.7, 0], abs=0.02)
    with pytest.warns(DataWarning, match="every prediction is negative"):
        rules = run(learn_rules([[1]] * 800, [[1], [0]] * 800, prior=0.1))
    assert rules.predict_proba([[1], [0]]) == pytest.approx([0.2, 0], abs=0.02)
    with pytest.warns(DataWarning, match="0.9 is too high"):
        run(learn_rules([[1]] * 800, [[1], [0]] * 800, prior=0.9))


def test_one_marked_table_and_the_usual_mistake_with_it():
    table, positive = people(1500, 3)
    marked = positive & (np.random.default_rng(0).random(1500) < 0.4)
    share = run(estimate_prior(*run(split_marked(table.assign(asked=marked), "asked"))))
    assert share.estimate == pytest.approx(positive.mean(), abs=0.02)
    with pytest.warns(DataWarning, match="unmarked rows of one table"):
        assert run(estimate_prior(table[marked], table[~marked])).estimate < 0.3


def test_a_column_that_gives_the_mark_away_is_reported():
    with pytest.warns(DataWarning, match="hardly any unlabeled row"):
        run(estimate_prior([["yes"]] * 40, [["no"]] * 90))


def test_a_thinned_search_still_sets_thresholds_and_the_prior_from_all_rows(monkeypatch):
    monkeypatch.setattr(_samples, "SEARCH_ROWS", 3000)
    x = np.random.default_rng(0).random((200_000, 1))
    calls = []
    rules = run(learn_rules(x[x[:, 0] >= 0.95], x, progress=lambda *call: calls.append(call)))
    assert texts(rules) == ["x0 >= 0.95"]
    assert rules.prior == pytest.approx(0.05, abs=0.003)
    assert len(calls) > 100
    assert calls == sorted(calls)
    assert calls[-1][0] == calls[-1][1]


def test_an_interrupt_stops_the_search():
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learn_rules(*samples(100), progress=interrupt)


@pytest.mark.parametrize(
    ("positives", "unlabeled", "options", "error", "message"),
    [
        ([], [[1]], {}, DataError, "`positives` has no rows"),
        ([[1]], pd.DataFrame({"a": []}), {}, DataError, "`unlabeled` has no rows"),
        (pd.DataFrame(index=[0]), [[1]], {}, DataError, "has no columns"),
        ([[None]], [[None]], {}, DataError, "every cell"),
        ({"a": [1], "b": [1]}, {"a": [1]}, {}, DataError, "`unlabeled` has no column 'b'"),
        ({"a": [1]}, {"a": [1], "b": [1]}, {}, DataError, "`positives` has no column 'b'"),
        ([[1, 2]], [[1]], {}, DataError, "2 columns, but needs 1"),
        ({"a": [1]}, {"a": ["?"]}, {}, DataError, "numbers in `positives`"),
        (np.ones((1, 1001)), np.ones((1, 1001)), {}, LimitError, "1,001 columns"),
        ([[1]], [[0]], {"prior": 0}, ParameterError, "prior"),
        ([[1]], [[0]], {"prior": 1.0}, ParameterError, "prior"),
        ([[1]], [[0]], {"prior": float("nan")}, ParameterError, "prior"),
        ([[1]], [[0]], {"max_conditions": 0}, ParameterError, "max_conditions"),
        ([[1]], [[0]], {"seed": -1}, ParameterError, "seed"),
    ],
)
def test_bad_input_is_a_failure(positives, unlabeled, options, error, message):
    failure = learn_rules(positives, unlabeled, **options).failure()
    assert isinstance(failure, error)
    assert message in str(failure)


@pytest.mark.parametrize(("yes", "no"), [("yes", None), ("won", "lost"), (1, 0), (True, False)])
def test_a_mark_that_was_left_in_is_reported(yes, no):
    table, positive = people(300, 0)
    table = table.assign(bought=[yes if x else no for x in positive & (table.index % 2 == 0)])
    _, notes = _samples.read_samples(table[table.bought == yes], table)
    assert ["column 'bought' alone picks out" in note for note in notes] == [True]


def test_honest_tables_are_not_taken_for_ones_with_a_mark():
    table, positive = people(300, 0)
    table = table.assign(fax=np.where(table.member, np.nan, 1))
    members = table[table.member]
    for tables in [
        ([[1]] * 100, [[1], [0]] * 100),
        (table[positive], table),
        (table[table.age >= 40], table),
        (members[::2], table),
        (members.assign(age=members.age + 1), table),
        (members.drop(columns="member"), table.drop(columns="member")),
    ]:
        assert _samples.read_samples(*tables)[1] == ()


@pytest.mark.parametrize("learn", [learn_rules, estimate_prior])
def test_swapped_arguments_are_reported(learn):
    positives, everyone = samples(400)
    with pytest.warns(DataWarning, match="swapped"):
        run(learn(everyone, positives))
    assert run(learn(samples(1500)[0], everyone[:100])).notes == ()


def test_one_row_as_a_dict_is_told_to_go_in_a_list(learned):
    row = {"town": "Rome", "age": 45, "member": True}
    with pytest.raises(DataError, match=r"pass \[row\]"):
        learned.predict(row)
    assert learned.predict([row]).tolist() == [True]
