"""By default a tree holds on new rows, and predicts from its posterior."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

from fmodel import Bic, CapabilityError, DataError, Evidence, models as m
from fmodel.mixture import mixture_of
from tests.models.registry import CASES
from tests.tree.helpers import Plain, conditions, grown


@pytest.mark.parametrize("column", [float, str], ids=["numbers", "text"])
@pytest.mark.parametrize(
    ("used", "declared", "each"),
    [(26, 26, 20), (300, 300, 10), (2, 30, 20), (7, 500, 4), (60, 60, 3)],
)
def test_classes_that_one_column_fixes_are_all_learned(used, declared, each, column):
    rng = np.random.default_rng(used)
    y = rng.permutation(np.arange(used).repeat(each))
    table = {"noise": rng.random(len(y)), "key": list(map(column, rng.permutation(used)[y]))}
    if column is str:
        table["key"] = [f"k{key}" for key in table["key"]]
    tree = grown(table, y, m.Categorical(range(declared)))
    assert tree.predict_label(table) == y.tolist()
    assert len(tree.leaves) == used


SURFACES = {
    "waves": lambda x, noise: np.sin(6 * x).sum(axis=1) + noise,
    "rounded": lambda x, noise: (3 * x[:, :4].sum(axis=1) + noise).round(),
    "capped": lambda x, noise: np.minimum(6 * x[:, :3].sum(axis=1) + noise, 10),
    "often zero": lambda x, noise: np.maximum(8 * x[:, 0] * x[:, 1] - 2 + noise, 0),
    "uneven": lambda x, noise: x[:, 1] + noise * np.exp(3 * x[:, 0]),
}


@pytest.mark.parametrize("n", [300, 2000])
@pytest.mark.parametrize("name", SURFACES)
def test_gaussian_leaves_predict_new_rows_better_than_one_leaf(name, n):
    rng = np.random.default_rng(n)
    x, new = rng.random((2, 2000, 8))
    y, targets = (SURFACES[name](rows, rng.normal(size=2000)) for rows in (x, new))
    tree = grown(x[:n], y[:n], m.Gaussian())
    one_leaf = stats.norm.logpdf(targets, y[:n].mean(), y[:n].std()).mean()
    # So few rows show almost nothing of eight waves.
    margin = -0.05 if (name, n) == ("waves", 300) else 0.0
    assert tree.log_predictive(new, targets).mean() > one_leaf + margin


@pytest.mark.parametrize("height", [3, 30, 1e4, 1e9])
def test_noise_beside_a_step_of_any_height_is_seldom_split(height):
    sizes = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.random((400, 3))
        tree = grown(x, height * (x[:, 0] > 0.5) + rng.normal(size=400), m.Gaussian())
        sizes.append(len(tree.leaves))
        at_mean = tree.log_predictive([[0.1, 0.5, 0.5]], tree.predict_mean([[0.1, 0.5, 0.5]]))
        assert math.exp(at_mean[0]) == pytest.approx(stats.norm.pdf(0), rel=0.4)
    assert sizes.count(2) >= 8


def test_the_default_is_the_evidence_if_the_model_has_one():
    x = np.random.default_rng(0).random((200, 3))
    y = (x[:, 0] * 6).astype(int).tolist()
    model = m.Categorical(range(30))
    assert grown(x, y, model) == grown(x, y, model, criterion=Evidence())
    assert grown(x, y, Plain(model)).nodes == grown(x, y, model, criterion=Bic()).nodes
    assert conditions(grown(x, y, model)) != conditions(grown(x, y, model, criterion=Bic()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_one_leaf_predicts_by_the_ratio_of_evidences(case):
    ys = case.draw(np.random.default_rng(0), 24)
    tree = grown(range(20), ys[:20], case.model, max_depth=0)
    model, s = tree.model, tree.leaves[0].ss
    expected = [model.log_evidence(model.add_ss(s, [y])) - model.log_evidence(s) for y in ys[20:]]
    assert tree.log_predictive(range(4), ys[20:]) == pytest.approx(expected)
    assert tree.cost == pytest.approx(-model.log_evidence(s))


def test_a_leafs_prior_is_centred_on_its_parent():
    y = list("aaabaaaaaaaa" + "bbbbbbbbcbbb")
    tree = grown(range(24), y, m.Categorical("abcd"), max_depth=1)
    below = tree.model.centred_on(tree.model.ss(y))
    expected = [list(below.posterior_mean(leaf.ss).values()) for leaf in tree.leaves]
    assert tree.labels == tuple("abcd")
    anywhere, stray = list(tree.model.posterior_mean(tree.model.ss(y)).values()), 0.5 / 13
    mixed = (1 - stray) * np.array(expected) + stray * np.array(anywhere)
    assert tree.predict_proba([0, 23]) == pytest.approx(mixed)
    assert tree.predict([0])[0] == {"a": 11 / 12, "b": 1 / 12, "c": 0, "d": 0}


@pytest.mark.parametrize("criterion", [None, Bic()], ids=repr)
@pytest.mark.parametrize("model", [m.Bernoulli(), m.missing(m.Categorical([1, 2, 0]))], ids=repr)
def test_probabilities_labels_and_log_predictive_agree(model, criterion):
    x = np.random.default_rng(0).random((300, 2))
    tree = grown(x, ((x[:, 0] > 0.5) & (x[:, 1] > 0.3)) * 1, model, criterion=criterion)
    chances = tree.predict_proba(x)
    assert chances.min() > 0
    assert chances.sum(axis=1) == pytest.approx(1)
    assert tree.predict_label(x) == [tree.labels[best] for best in chances.argmax(axis=1)]
    for label, column in zip(tree.labels, chances.T, strict=True):
        assert np.exp(tree.log_predictive(x, [label] * 300)) == pytest.approx(column)
    assert tree.predict_proba([]).shape == (0, len(tree.labels))


def test_the_predictive_density_has_area_one_and_the_predicted_mean():
    rng = np.random.default_rng(0)
    x = rng.random(60)
    tree = grown(x, 5 * (x > 0.5) + rng.normal(size=60), m.Gaussian())
    grid = np.linspace(-30, 40, 2001)
    density = np.exp(tree.log_predictive(np.full(2001, 0.9), grid))
    assert integrate.simpson(density, x=grid) == pytest.approx(1)
    assert integrate.simpson(grid * density, x=grid) == pytest.approx(
        tree.predict_mean([0.9])[0], abs=0.05
    )


@pytest.mark.parametrize("noise", [0.02, 1.0])
def test_intervals_cover_whether_the_leaves_differ_far_more_than_their_rows_or_not(noise):
    shares = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.integers(6, size=(1400, 2)) if noise < 1 else rng.uniform(0, 6, (1400, 2))
        y = x[:, 0] + np.sin(x[:, 1]) * 2 + noise * rng.normal(size=1400)
        levels = grown(x[:400], y[:400], m.Gaussian()).predictive(x[400:]).cdf(y[400:])
        shares.append(np.mean(abs(levels - 0.5) < 0.45))
    assert 0.86 < np.mean(shares) < 0.95


def test_the_parts_of_a_leafs_distribution_agree_and_a_missing_target_scores_nothing():
    x = np.arange(60)
    tree = grown(x, x // 6 + np.sin(x) / 9, m.missing(m.Gaussian()))
    expected, grid = tree.predictive([20]), np.linspace(-20, 30, 20_001)
    density = np.exp(tree.log_predictive([20] * len(grid), grid))
    assert expected.cdf(3.5) == pytest.approx(integrate.simpson(density[:9401], x=grid[:9401]))
    assert expected.cdf(expected.quantile(0.3)) == pytest.approx(0.3)
    variance = integrate.simpson((grid - expected.mean) ** 2 * density, x=grid)
    assert expected.sd**2 == pytest.approx(variance, rel=0.01)
    assert np.mean(expected.sample(4000) < expected.quantile(0.2)) == pytest.approx(0.2, abs=0.02)
    assert tree.log_predictive([20, 20], [None, 3.0])[0] == 0
    with pytest.raises(DataError, match="index 1"):
        tree.log_predictive([20, 20], [3.0, "a"])


def test_the_mean_of_a_row_is_a_row():
    y = [(speed, 3) for speed in [1.0, 2.0] * 10 + [51.0, 52.0] * 10]
    means = grown(range(40), y, m.product(m.Gaussian(), m.Poisson())).predict_mean([0, 39])
    assert means == pytest.approx(np.array([[1.5, 3], [51.5, 3]]), abs=0.7)


def test_leaves_can_be_mixtures():
    rng = np.random.default_rng(0)
    table = {"kind": ["a", "b"] * 100, "noise": rng.integers(2, size=200)}
    y = rng.choice([-1, 1], 200) * np.tile([3, 9], 100) + 0.3 * rng.normal(size=200)
    tree = grown(table, y, mixture_of(m.Gaussian(), 2))
    assert conditions(tree) == ["kind = a"]
    assert tree.log_predictive(table, y).mean() > -1.1


def test_what_a_model_lacks_is_named():
    numbers = grown(range(4), [1.0, 2, 3, 4], m.Gaussian())
    words = grown(range(4), list("abab"), m.Categorical("ab"))
    for method in (numbers.predict_proba, numbers.predict_label):
        with pytest.raises(CapabilityError, match="Gaussian has no labels"):
            method([1])
    with pytest.raises(CapabilityError, match="mean"):
        words.predict_mean([1])
    with pytest.raises(DataError, match="index 1"):
        words.log_predictive([1, 2], ["a", "z"])
