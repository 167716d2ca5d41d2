"""Every path grows the plain learner's tree, whole."""

import math
import signal
import subprocess
import sys

import numpy as np
import pytest

from fmodel import Bic, Evidence, Mml, Penalty, models as m
from fmodel._engine import objective_of
from fmodel._table import read_table
from fmodel.tree._plain import plain_tree
from tests.models.registry import CASES
from tests.paths import PATHS, forced
from tests.tree.helpers import Aic, Plain, grown, mixed_table, structured

EACH_CASE = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
COMPILED = {"gaussian", "poisson", "regression", "product", "exponential_family"}
"""Between them they have every shape of block. Compiled costs have tests of their own."""
DISCRETE = [m.Bernoulli(), m.Categorical([0, 1, 2]), m.GaussianMean(0.3), m.Gaussian()]


def on_paths(paths, *arguments, **options):
    """The tree, which must be the same on all these paths."""
    trees = []
    for path in paths:
        with forced(path):
            trees.append(grown(*arguments, **options))
    for tree in trees[1:]:
        assert tree == trees[0]
        assert tree.cost == pytest.approx(trees[0].cost)
        assert tree.gains == pytest.approx(trees[0].gains, abs=1e-6)
    return trees[0]


def parts(leaves):
    return {frozenset(rows.tolist()) for rows in leaves}


@pytest.mark.parametrize("criterion", [Evidence(), Bic(), Mml(), Penalty(1), Aic()], ids=repr)
@pytest.mark.parametrize("model", [m.Categorical([0, 1, 2]), m.Poisson(), m.Gaussian()], ids=repr)
def test_the_fast_learner_grows_the_plain_learners_tree(model, criterion, monkeypatch):
    monkeypatch.setattr("fmodel.tree._growth.with_pairs", lambda _, __, greedy, *___: greedy)
    for seed in range(2):
        rng = np.random.default_rng(seed)
        table = mixed_table(rng, 36)
        ys = ((table["real"] > 0) * 1 + (table["tied"] > 2) * (rng.random(36) < 0.8)).tolist()
        ys = [3 * y**2 for y in ys] if model == m.Poisson() else ys
        tree = grown(table, ys, model, criterion=criterion, min_size=2, lookahead=10**6)
        plain = plain_tree(read_table(table).columns, ys, objective_of(tree.model, criterion), 2)
        leaf = tree.leaf_of(table)
        assert parts(np.flatnonzero(leaf == number) for number in leaf) == parts(plain)
        assert len(plain) > 1


@pytest.mark.parametrize("criterion", [Evidence(), Penalty(1.0), Mml()], ids=repr)
@EACH_CASE
def test_every_path_grows_the_same_tree(case, criterion):
    table, ys = structured(case, np.random.default_rng(2), 40)
    paths = PATHS if case.name in COMPILED else PATHS[:2]
    options = {"criterion": criterion, "max_depth": 2, "min_size": case.model.dof + 2}
    on_paths(paths, table, ys, case.model, **options)


@pytest.mark.parametrize("criterion", [Penalty(0), Evidence()], ids=repr)
@pytest.mark.parametrize("model", DISCRETE, ids=repr)
def test_every_path_breaks_ties_alike(model, criterion):
    for seed in range(2):
        rng = np.random.default_rng(seed)
        table = {"many": rng.choice(list("abcdefghijk"), 40), **mixed_table(rng, 40)}
        table["mirror"] = -table["real"]
        ys = ((table["many"] < "f") ^ (rng.random(40) < 0.2)).astype(int).tolist()
        on_paths(PATHS, table, ys, model, criterion=criterion)


@pytest.mark.parametrize("criterion", [Bic(), Evidence()], ids=repr)
def test_every_path_looks_ahead_alike(criterion):
    rng = np.random.default_rng(0)
    table = {"noise": rng.random(100), "x": rng.random(100), "c": rng.choice(list("abcd"), 100)}
    ys = (((table["x"] > 0.4) ^ (table["c"] < "c")) * 6 + rng.normal(size=100)).tolist()
    tree = on_paths(PATHS, table, ys, m.Gaussian(), criterion=criterion, max_depth=2)
    assert (len(tree.leaves), set(tree.gains)) == (4, {"x", "c"})


@pytest.mark.parametrize("model", [m.Categorical([0, 1, 2]), m.Gaussian()], ids=repr)
def test_every_path_weighs_alike(model):
    rng = np.random.default_rng(1)
    table = mixed_table(rng, 40)
    ys = ((table["real"] > 0) * 1 + (table["tied"] > 2) * (rng.random(40) < 0.8)).tolist()
    assert on_paths(PATHS, table, ys, model, weights=rng.exponential(2, 40)).depth > 1


def test_a_model_with_no_float_form_grows_the_same_tree():
    table, ys = structured(CASES[0], np.random.default_rng(0), 60)
    assert grown(table, ys, Plain(m.Gaussian())).nodes == (
        grown(table, ys, m.Gaussian(), criterion=Bic()).nodes
    )


def test_many_classes_and_categories_are_searched_in_pieces(monkeypatch):
    rng = np.random.default_rng(0)
    table = {"few": rng.choice(list("abcde"), 400), "many": rng.choice(list("abcdefghijkl"), 400)}
    ys = [a + b for a, b in zip(*table.values(), strict=True)]
    whole = grown(table, ys, m.Categorical(set(ys)))
    monkeypatch.setattr("fmodel.tree._splits._CELLS", 2000)
    assert grown(table, ys, m.Categorical(set(ys))) == whole
    assert len(whole.leaves) > 30


def test_classes_are_swept_as_arrays_and_not_item_by_item(monkeypatch):
    x = np.random.default_rng(0).random((200, 2))
    monkeypatch.setattr(m.Categorical, "remove_ss", None)
    assert len(grown(x, (3 * x[:, 0]).astype(int), m.Categorical(range(3))).leaves) == 3


def test_an_ordinary_table_does_not_load_numba():
    code = """
import sys, numpy as np
from fmodel import models as m, run
from fmodel.tree import grow_tree
x = np.random.default_rng(0).random((2000, 10))
for y, model in (x[:, 0] + x[:, 1], m.Gaussian()), (x[:, 0] > x[:, 1], m.Bernoulli()):
    run(grow_tree(x, y, model)).log_predictive(x, y)
sys.exit("numba" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer's signal")
def test_ctrl_c_is_a_keyboard_interrupt_wherever_it_comes():
    x = np.random.default_rng(0).random((20_000, 10))
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with forced("compiled"):
            grown(x[:50], x[:50, 0], m.Gaussian())
            for delay in np.linspace(0.005, 0.08, 12):
                with pytest.raises(KeyboardInterrupt):  # noqa: PT012
                    signal.setitimer(signal.ITIMER_VIRTUAL, delay)
                    for _ in range(math.ceil(100 * delay) * 20):
                        grown(x, x[:, 0] * x[:, 1], m.Gaussian())
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
