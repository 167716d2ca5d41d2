"""Splits against brute force, scikit-learn's rule, and each other."""

import math
from itertools import combinations

import numpy as np
import pytest

from fmodel import Penalty, models as m
from fmodel.tree import Leaf
from tests.models.registry import CASES
from tests.tree.helpers import Plain, conditions, cost_of, grown, mixed_table

STUMP = {"criterion": Penalty(0), "max_depth": 1}


def every_mask(table):
    for name, cells in table.items():
        cells = np.array(cells)
        if name == "few":
            for size in (1, 2):
                for chosen in combinations(set(cells), size):
                    yield np.array([cell in chosen for cell in cells])
        else:
            for value in [*cells, math.inf]:
                yield from (cells < value, (cells < value) | (cells != cells))


def least_cost(model, ys, masks, min_size=1):
    def side(mask):
        return cost_of(model, [y for y, inside in zip(ys, mask, strict=True) if inside])

    fitting = [mask for mask in masks if min_size <= mask.sum() <= len(ys) - min_size]
    return min(side(mask) + side(~mask) for mask in fitting)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_stump_is_the_best_of_all_splits(case):
    rng = np.random.default_rng(1)
    table, ys = mixed_table(rng, 40), case.draw(rng, 40)
    if case.name == "missing":
        ys = [0.5 if y is None else y for y in ys]
    tree = grown(table, ys, case.model, min_size=12, **STUMP)
    assert tree.cost == pytest.approx(least_cost(tree.model, ys, every_mask(table), 12))
    assert tree.lprs(table, ys).sum() == pytest.approx(-tree.cost)


def test_among_equals_the_first_feature_and_the_lowest_cut_win():
    tree = grown({"b": [1, 2, 3, 4], "a": [1, 2, 3, 4]}, [1, 0, 0, 1], m.Bernoulli(), **STUMP)
    assert tree.nodes[0].labels == ("b < 2", "b >= 2")


def test_a_sweep_moves_each_item_once_and_refits_nothing():
    n, rng = 300, np.random.default_rng(0)
    x, model = rng.random((n, 2)), Plain(m.GaussianMean(1))
    grown(x, (4 * x[:, 1] + rng.normal(size=n)).tolist(), model, max_depth=1)
    assert model.calls["remove_ss"] == model.items["remove_ss"] == 2 * (n - 1)
    assert model.calls["add_ss"] == model.items["add_ss"] == 2 * (n - 1)
    assert model.items["ss"] < 6 * n  # for each sweep, for each level, and for the leaves
    assert model.calls["lpr"] == 0


def least_squares_leaves(x, y, rows, depth):
    """The rows of each leaf of a greedy least-squares tree, by trying every cut afresh."""
    if depth == 0 or len(rows) == 1:
        return [rows]
    masks = [x[rows, j] <= cut for j in range(x.shape[1]) for cut in np.sort(x[rows, j])[:-1]]
    best = min(masks, key=lambda m: sum(y[rows[s]].var() * s.sum() for s in (m, ~m)))
    return [r for s in (best, ~best) for r in least_squares_leaves(x, y, rows[s], depth - 1)]


def test_without_a_penalty_it_is_the_greedy_least_squares_tree():
    rng = np.random.default_rng(3)
    x = rng.random((150, 3))
    y = np.sin(6 * x[:, 0]) * x[:, 1] + 0.1 * rng.normal(size=150)
    leaf = grown(x, y, m.GaussianMean(1), criterion=Penalty(0), max_depth=4).leaf_of(x)
    expected = least_squares_leaves(x, y, np.arange(150), 4)
    found = {tuple(np.flatnonzero(leaf == j)) for j in leaf}
    assert found == set(map(tuple, expected))


@pytest.mark.parametrize("ties", [1, 7, 3000])
@pytest.mark.parametrize("gaps", [False, True])
def test_a_long_sweep_finds_the_least_squares_cut(ties, gaps):
    rng = np.random.default_rng(ties)
    x = np.arange(20_000) // ties
    y = rng.normal(size=len(x)) + 0.05 * (x > x[12_345])
    known = np.where(gaps & (np.arange(len(x)) % 3 == 0), np.nan, y)
    model = m.product(m.missing(m.GaussianMean(1)), m.Bernoulli())
    tree = grown(x, np.column_stack([known, np.ones(len(x))]), model, **STUMP)
    counts, sums = np.cumsum(known == known), np.nancumsum(known)
    stops = [s for s in np.flatnonzero(np.diff(x)) if 0 < counts[s] < counts[-1]]
    n, t = counts[stops], sums[stops]
    best = stops[np.argmax(t**2 / n + (sums[-1] - t) ** 2 / (counts[-1] - n))]
    assert tree.leaves[0].n == best + 1


@pytest.mark.parametrize("count", [5, 8, 9, 20, 60])
@pytest.mark.parametrize("seed", range(5))
def test_categories_are_parted_as_by_their_means(count, seed):
    """With one parameter the best subset is a prefix in the order of the means."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(count, 600, p=rng.dirichlet(np.full(count, 2)))
    y = rng.poisson(rng.uniform(1, 5, count)[codes])
    means = {code: y[codes == code].mean() for code in set(codes)}
    masks = [np.array([means[code] <= cut for code in codes]) for cut in means.values()]
    tree = grown({"c": [f"c{code}" for code in codes]}, y, m.Poisson(), **STUMP)
    assert tree.cost == pytest.approx(least_cost(tree.model, y, masks))


@pytest.mark.parametrize("count", [6, 14])
def test_a_model_that_cannot_merge_finds_the_same_set_of_categories(count):
    rng = np.random.default_rng(count)
    codes = rng.integers(count, size=150)
    table, y = {"c": [f"c{code}" for code in codes]}, rng.poisson(1 + codes % 3 * 2).tolist()
    options = {"weights": rng.integers(1, 3, 150), **STUMP}
    plain = grown(table, y, Plain(m.Poisson()), **options)
    assert plain.nodes == grown(table, y, m.Poisson(), **options).nodes


def test_past_the_limit_the_rarest_categories_move_together():
    names = ["common"] * 100 + ["frequent"] * 100 + [f"rare{i}" for i in range(400)]
    tree = grown({"name": names}, [1] * 200 + [0] * 400, m.Bernoulli())
    assert conditions(tree) == ["name in {common, frequent}"]


def test_limits_on_depth_and_size_hold():
    rng = np.random.default_rng(0)
    table, y = mixed_table(rng, 300), rng.normal(size=300)
    for depth in (0, 1, 4):
        tree = grown(table, y, m.Gaussian(), criterion=Penalty(0), max_depth=depth, min_size=11)
        assert tree.depth == depth
        assert min(leaf.n for leaf in tree.leaves) >= 11
    unlimited = grown(table, y, m.Gaussian(), criterion=Penalty(0))
    assert min(node.n for node in unlimited.nodes if isinstance(node, Leaf)) == 2


@pytest.mark.parametrize("names", [("narrow", "wide"), ("wide", "narrow")])
def test_of_two_features_that_part_classes_alike_the_wider_margin_wins(names):
    """The rows of class c lie between those of a and b on one feature, and are split off first."""
    a, b, c = np.arange(10), np.arange(10) + 50, np.arange(40) + 10
    both = {"narrow": np.r_[a, a + 10, c - 10], "wide": np.r_[a, b, c]}
    table = {"first": [0] * 20 + [1] * 40, **{name: both[name] for name in names}}
    tree = grown(table, ["a"] * 10 + ["b"] * 10 + ["c"] * 40, m.Categorical("abc"))
    assert set(tree.gains) == {"first", "wide"}


def test_cheaper_thresholds_never_split_a_table_that_would_stay_whole(monkeypatch):
    def depths():
        tables = (np.random.default_rng(seed).random((100, 3)) for seed in range(60))
        return [grown(x[:, 1:], x[:, 0] < 0.2 + 0.6 * x[:, 1], m.Bernoulli()).depth for x in tables]

    averaged = depths()
    monkeypatch.setattr("fmodel.tree._growth.may_average", lambda _: False)
    in_full = depths()
    assert 0 < in_full.count(0) <= averaged.count(0)
    assert averaged != in_full
