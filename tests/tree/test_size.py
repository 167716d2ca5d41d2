"""The criterion finds the structure that is there, and no more."""

import math
from itertools import product

import numpy as np
import pytest

from fmodel import Bic, Mml, Penalty, models as m
from fmodel.datasets import penguins
from tests import user_models as user
from tests.tree.helpers import Plain, conditions, cost_of, grown

CRITERIA = pytest.mark.parametrize("criterion", [None, Bic(), Mml()], ids=repr)
NOISE = {
    "gaussian": (m.Gaussian(), lambda rng, n: rng.normal(size=n)),
    "rounded": (m.Gaussian(), lambda rng, n: rng.normal(size=n).round()),
    "classes": (m.Categorical(range(3)), lambda rng, n: rng.integers(3, size=n)),
    "counts": (m.Poisson(), lambda rng, n: rng.poisson(3, n)),
    "regression": (m.LinearRegression(2), lambda rng, n: rng.normal(size=(n, 3))),
}


@CRITERIA
@pytest.mark.parametrize("name", NOISE)
def test_pure_noise_gives_one_leaf(name, criterion):
    model, draw = NOISE[name]
    for seed in range(5):
        rng = np.random.default_rng(seed)
        table = {f"x{j}": rng.normal(size=500) for j in range(4)}
        table["town"] = rng.choice(list("abcdefghijkl"), 500)
        assert len(grown(table, draw(rng, 500), model, criterion=criterion).leaves) == 1


@pytest.mark.filterwarnings("ignore:left out as identifiers")
def test_an_identifier_explains_nothing():
    y = np.random.default_rng(0).integers(2, size=600)
    for n in (200, 600):
        assert len(grown({"id": [f"u{i}" for i in range(n)]}, y[:n], m.Bernoulli()).leaves) == 1


@CRITERIA
@pytest.mark.parametrize("width", [2, 10, 60])
@pytest.mark.parametrize("levels", [2, 10**6])
def test_xor_is_found_among_noise(levels, width, criterion):
    x = np.random.default_rng(width).integers(levels, size=(600, width))
    y = (x[:, 0] >= 0.4 * levels) ^ (x[:, -1] >= 0.5 * levels)
    tree = grown(x, y, m.Bernoulli(), criterion=criterion)
    assert len(tree.leaves) == 4
    assert tree.predict(x) == y.tolist()


def test_xor_is_found_when_splits_on_noise_seem_to_pay():
    rng = np.random.default_rng(0)
    x = rng.random((5000, 12))
    y = ((x[:, 4] > 0.5) ^ (x[:, 7] > 0.5)) + 0.1 * rng.normal(size=5000)
    tree = grown(x, y, m.GaussianMean(0.1))
    assert (len(tree.leaves), set(tree.gains)) == (4, {"x4", "x7"})


def test_balanced_xor_needs_the_look_ahead():
    x = list(product("ab", "cd")) * 10
    y = [(a == "a") ^ (b == "c") for a, b in x]
    for criterion in (Bic(), Penalty(0)):
        assert len(grown(x, y, m.Bernoulli(), criterion=criterion).leaves) == 4
        assert len(grown(x, y, m.Bernoulli(), criterion=criterion, lookahead=0).leaves) == 1


@pytest.mark.parametrize(
    ("concept", "most"),
    [(lambda a: a[0] == a[1] or a[4] == 0, 8), (lambda a: a.count(0) == 2, 40)],
    ids=["first", "second"],
)
@pytest.mark.parametrize("criterion", [None, Bic()], ids=repr)
def test_the_monks_problems_are_learned(concept, most, criterion):
    space = list(product(*map(range, (3, 3, 2, 3, 4, 2))))
    x, y = [tuple("pqrs"[i] for i in a) for a in space], list(map(concept, space))
    tree = grown(x, y, m.Bernoulli(), criterion=criterion)
    assert np.mean(np.round(tree.predict(x)) == y) >= 0.98
    assert len(tree.leaves) <= most + (criterion is None)


def test_each_criterion_charges_what_the_manual_says():
    table = {"x": np.arange(40), "other": np.arange(40) % 2, "constant": np.zeros(40)}
    y = [0, 1, 1, 0] * 5 + [9, 8, 8, 9] * 5
    fit = cost_of(m.Poisson(), y[:20]) + cost_of(m.Poisson(), y[20:])
    cut = math.log(2) + math.log(2) + math.log(39)
    bic = grown(table, y, m.Poisson(), criterion=Bic())
    assert bic.cost == pytest.approx(fit + 2 * math.log(40) / 2 + cut)
    coded = grown(table, y, m.Poisson(), criterion=Mml())
    lengths = [coded.model.message_length(leaf.ss) for leaf in coded.leaves]
    assert (len(lengths), coded.cost) == (2, pytest.approx(sum(lengths) + cut))
    gain = cost_of(m.Poisson(), y) - fit
    assert len(grown(table, y, m.Poisson(), criterion=Penalty(gain + 1e-6)).leaves) == 1
    paid = grown(table, y, m.Poisson(), criterion=Penalty(gain - 1e-6))
    assert paid.gains == {"x": pytest.approx(gain)}


def test_a_change_in_spread_alone_is_found():
    x = np.arange(400)
    y = np.random.default_rng(0).normal(0, np.where(x < 150, 1, 6))
    narrow, wide = grown(x, y, m.Gaussian()).leaves
    assert abs(narrow.n - 150) <= 3
    assert (narrow.theta.sd, wide.theta.sd) == pytest.approx((1, 6), rel=0.15)


def test_leaves_can_be_regressions_on_the_feature_that_is_split():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 400)
    rows = np.column_stack([x, np.abs(x) + 0.02 * rng.normal(size=400)])
    slopes = [leaf.theta.coefficients[0] for leaf in grown(x, rows, m.LinearRegression(1)).leaves]
    assert slopes == pytest.approx([-1, 1], abs=0.02)


@pytest.mark.parametrize(
    ("model", "draw", "settings"),
    [
        (user.rayleigh, user.draw_rayleigh, (1, 5)),
        (user.markov_chain, user.draw_markov_chain, (0.5, 0.9)),
        (user.negative_binomial, user.draw_negative_binomial, (2, 30)),
    ],
    ids=["rayleigh", "markov_chain", "negative_binomial"],
)
def test_the_users_own_models(model, draw, settings):
    rng = np.random.default_rng(0)
    ys = [y for setting in settings for y in draw(rng, 60, setting)]
    table = {"noise": rng.integers(3, size=120), "day": np.arange(120) // 20}
    tree = grown(table, ys, model)
    assert tree.nodes[0].labels == ("day < 3", "day >= 3")
    assert [leaf.ss for leaf in tree.leaves] == [model.ss(ys[:60]), model.ss(ys[60:])]
    plain = grown(table, ys, Plain(model))
    assert conditions(plain) == conditions(tree)
    assert plain.lprs(table, ys) == pytest.approx(tree.lprs(table, ys))


@pytest.mark.parametrize(("criterion", "most"), [(None, 9), (Bic(), 6)], ids=repr)
def test_penguins_are_told_apart(criterion, most):
    table = dict(zip(penguins().names, penguins().columns, strict=True))
    species = table.pop("species")
    tree = grown(table, species, m.Categorical(set(species)), criterion=criterion)
    assert np.mean(tree.predict_label(table) == species) > 0.96
    assert len(tree.leaves) <= most
