"""Cuts that scores propose, against the search that fits every cut."""

import math
from functools import partial

import numpy as np
import pandas as pd
import pytest

from fmodel import Bic, Evidence, Penalty, models as m, run
from fmodel.changepoint import binary_segment, segment
from fmodel.tree import grow_forest, grow_tree
from tests.models.test_density import CAUCHY, GUMBEL, R, cauchy_lpr, lifetimes, placed
from tests.wrappers import wrapped


def exhaustive(model):
    return wrapped(model, without=("starting_from",))


def flips(rng, slopes):
    x = rng.normal(size=len(slopes))
    return np.column_stack([x, rng.logistic(size=len(x)) < slopes * x])


@pytest.mark.parametrize("criterion", [Bic(), Evidence()])
def test_changes_in_cauchy_values_take_a_few_hundred_passes(criterion):
    sizes = []
    model = placed(lambda theta, x: sizes.append(len(x)) or cauchy_lpr(theta, x))
    xs = R(0).standard_cauchy(10_000) * np.repeat([1, 1, 1, 1, 4], 2000)
    xs += np.repeat([0, 2, -300, 0, 0], 2000)
    found = run(binary_segment(xs, model, criterion=criterion))
    assert found.changes == pytest.approx([2000, 4000, 6000, 8000], abs=15)
    assert sum(sizes) < 2000 * len(xs)
    assert run(binary_segment(xs[:2000], model, criterion=criterion)).changes == ()


@pytest.mark.parametrize("model", [GUMBEL, m.missing(CAUCHY)])
def test_a_short_series_gets_the_cut_of_the_exhaustive_search(model):
    for seed in range(3):
        xs = R(seed).gumbel(np.repeat([0, 2], 20))
        ours, theirs = (run(binary_segment(xs, f, changes=1)) for f in (model, exhaustive(model)))
        assert (ours.changes, ours.cost) == (theirs.changes, pytest.approx(theirs.cost))


def test_tied_values_make_no_segments_of_their_own():
    xs = R(1).gumbel(np.repeat([5, 12], 15), 1).round()
    xs[3:6] = 5
    assert run(segment(xs, GUMBEL)).changes[0] == 15


def test_items_far_in_a_tail_may_overflow_the_users_arithmetic():
    def lpr(theta, x):
        return -(z := (x - theta.loc) / theta.scale) - math.exp(-z) - math.log(theta.scale)

    xs = R(0).gumbel(np.repeat([10, 5000], 30))
    assert run(binary_segment(xs, placed(lpr, vectorised=False))).changes == (30,)


def test_a_constant_stretch_is_not_fitted_at_every_cut():
    calls = []
    model = placed(lambda theta, x: calls.append(theta) or cauchy_lpr(theta, x))
    assert run(binary_segment([3.0] * 2000, model)).changes == ()
    assert len(calls) < 10_000


def test_a_theta_without_a_gradient_is_searched_exhaustively():
    model = m.from_lpr(
        lambda word, x: math.log(0.9 if x == word else 0.1),
        fit=lambda xs, weights: xs[weights.argmax()],
        dof=1,
    )
    xs = ["a"] * 9 + ["b"] * 9
    assert run(binary_segment(xs, model)).changes == (9,)
    assert run(grow_tree({"t": range(18)}, xs, model)).predict({"t": [8, 9]}) == ["a", "b"]


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (m.Weibull(), lambda rng, side: lifetimes(rng, 1 + 2 * side)),
        (m.LogisticRegression(1), lambda rng, side: flips(rng, 3 * side - 1.5)),
    ],
)
def test_a_small_tree_takes_the_first_split_of_the_exhaustive_search(model, draw):
    same = 0
    for rng in map(R, range(10)):
        features = rng.normal(size=(50, 2))
        rows = draw(rng, features[:, 0] > 0)
        ours, theirs = (
            run(grow_tree(features, rows, own, criterion=Penalty(0), max_depth=1))
            for own in (model, exhaustive(model))
        )
        same += ours.nodes[0].condition == theirs.nodes[0].condition
    assert same >= 9


@pytest.mark.parametrize("criterion", [None, Bic()])
def test_a_weibull_tree_finds_sets_and_interactions_and_nothing_in_noise(criterion):
    rng = R(0)
    table = pd.DataFrame(rng.normal(size=(1200, 3)), columns=[*"xyz"])
    table["kind"] = rng.choice([*"abcde"], 1200)

    def columns(scales, **options):
        rows = lifetimes(rng, np.asarray(scales))
        tree = run(grow_tree(table, rows, m.Weibull(), criterion=criterion, **options))
        return sorted(node.condition.column for node in tree.nodes if hasattr(node, "condition"))

    assert columns(np.ones(1200)) == []
    assert columns(1 + 2 * table.kind.isin([*"ad"]), weights=rng.uniform(0, 2, 1200)) == ["kind"]
    assert set(columns(1 + 3 * ((table.x > 0) ^ (table.y > 0)))) == {"x", "y"}


def test_counts_that_vary_more_than_a_poisson_make_no_leaves_of_noise():
    rng = R(0)
    features = rng.normal(size=(2000, 4))
    counts = rng.negative_binomial(1, 1 / (6 + 7 * (features[:, 0] > 0)))
    rows = np.column_stack([rng.normal(size=2000), counts])
    tree = run(grow_tree(features, rows, m.PoissonRegression(1)))
    assert len(tree.leaves) == 2
    assert tree.dispersion > 6  # the variance over the mean, on the quieter side


def test_a_wholly_censored_leaf_still_gives_an_event_some_probability():
    rows = lifetimes(R(0), np.repeat([1, 1e9], 60))
    tree = run(grow_tree({"dose": np.repeat([0, 1], 60)}, rows, m.Weibull()))
    assert len(tree.leaves) == 2
    assert -9 < tree.log_predictive({"dose": [1]}, [(2.0, 1)])[0] < -3


def test_a_wrapper_of_public_members_gets_the_same_tree():
    features = R(0).normal(size=(300, 2))
    rows = lifetimes(R(1), 1 + 2 * (features[:, 0] > 0))
    ours, theirs = (run(grow_tree(features, rows, f)) for f in (m.Weibull(), wrapped(m.Weibull())))
    assert (len(ours.leaves), ours.nodes) == (2, theirs.nodes)


def test_trees_and_forests_predict_lifetimes_from_a_frame_of_censored_times():
    features, new = {"dose": np.arange(200)}, {"dose": [10, 190]}
    targets = pd.DataFrame(lifetimes(R(0), np.repeat([0.3, 5], 100)), columns=["time", "seen"])
    for grow in grow_tree, partial(grow_forest, n_trees=3):
        grown = run(grow(features, targets, m.Weibull()))
        law = grown.predictive(new)
        assert law.quantile(1 - 1 / math.e) == pytest.approx([0.3, 5], rel=0.5)
        assert law.lprs(targets[-2:]) == pytest.approx(grown.log_predictive(new, targets[-2:]))
