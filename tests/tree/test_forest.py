"""Forests: right on new rows, for any model, and the same however they are grown."""

import json
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from scipy import stats

from fmodel import (
    CapabilityError,
    DataError,
    LimitError,
    ParameterError,
    models as m,
    run,
    with_mle,
)
from fmodel.storage import dumps, loads
from fmodel.tree import Forest, grow_forest
from tests.models.registry import CASES
from tests.paths import forced
from tests.tree.helpers import Plain, grown, mixed_table, structured

X, NEW = np.split(np.random.default_rng(0).random((1600, 3)), [600])


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def forest(*arguments, n_trees=30, **options):
    with forced("numpy"):
        return run(grow_forest(*arguments, n_trees=n_trees, **options))


def test_numbers_get_nearly_their_true_density_and_intervals_that_cover():
    def truth(x):
        return stats.norm(np.sin(5 * x[:, 0]), 0.1 + 0.4 * x[:, 1])

    y, targets = (truth(x).rvs(random_state=seed) for seed, x in enumerate((X, NEW)))
    found = forest(X, y, m.Gaussian(), n_trees=100)
    expected, lprs = found.predictive(NEW), found.log_predictive(NEW, targets)
    low, high = expected.interval(0.9)
    assert lprs.mean() > truth(NEW).logpdf(targets).mean() - 0.12
    assert lprs.mean() > grown(X, y, m.Gaussian()).log_predictive(NEW, targets).mean()
    assert np.mean((low < targets) & (targets < high)) == pytest.approx(0.9, abs=0.035)
    assert expected.mean == pytest.approx(found.predict_mean(NEW), abs=0.02)
    assert found.out_of_bag["log_predictive"] == pytest.approx(lprs.mean(), abs=0.1)
    assert list(found.gains) == ["x0", "x1", "x2"]


def test_a_weak_effect_beside_a_strong_one_is_found_where_the_spread_grows_with_the_mean(rng):
    """Each of 24 kinds is 12% above or below a steep curve, and is measured at 12 points of it."""
    kinds, points = np.indices((24, 12)).reshape(2, -1)
    x, curve = np.column_stack([rng.permutation(24)[kinds], points]), np.exp(points / 2)
    y = curve * (1 + 0.12 * (-1) ** kinds + 0.02 * rng.normal(size=288))
    new = rng.random(288) < 0.2
    found = forest(x[~new], y[~new], m.Gaussian(), n_trees=60)
    expected, means = found.predictive(x[new]), found.predict_mean(x[new])
    assert np.median(abs(means - y[new]) / curve[new]) < 0.06
    assert expected.lprs(y[new]).mean() > stats.norm.logpdf(y, curve, 0.12 * curve)[new].mean()
    assert expected.quantile(0.5) == pytest.approx(means, rel=0.01)
    assert run(loads(dumps(found), Forest)).predict_mean(x[new]) == pytest.approx(means)


def test_intervals_cover_targets_that_are_mostly_zero(rng):
    def draw(x):
        return rng.negative_binomial(0.5, 0.1, len(x)) * (x[:, 0] > 0.6)

    levels = forest(X, draw(X), m.Gaussian()).predictive(NEW).cdf(draw(NEW))
    assert 0.86 < np.mean(abs(levels - 0.5) < 0.45) < 0.95


def test_a_fractional_weight_does_not_let_a_row_judge_itself(rng):
    y, targets = (3 * x[:, 0] + rng.normal(size=len(x)) / 10 for x in (X, NEW))
    found = forest(X, y, m.Gaussian(), weights=rng.uniform(1, 4, 600))
    assert np.mean(abs(found.predictive(NEW).cdf(targets) - 0.5) < 0.45) > 0.85


def test_counts_that_vary_too_much_get_a_wider_distribution(rng):
    y, targets = (rng.negative_binomial(1, 1 / (2 + 10 * x[:, 0])) for x in (X, NEW))
    best = stats.nbinom.logpmf(targets, 1, 1 / (2 + 10 * NEW[:, 0])).mean()
    assert forest(X, y, m.Poisson()).log_predictive(NEW, targets).mean() > best - 0.05


@pytest.mark.parametrize("model", [m.Bernoulli(), m.Categorical([1, 2, 0])], ids=repr)
def test_probabilities_are_near_the_truth_and_agree_with_the_other_methods(model, rng):
    found = forest(X, (rng.random(600) < X[:, 0] ** 2) * 1, model)
    chances = found.predict_proba(NEW)
    assert np.abs(chances[:, found.labels.index(1)] - NEW[:, 0] ** 2).mean() < 0.06
    assert chances.min() > 0
    assert chances.sum(axis=1) == pytest.approx(1)
    assert found.predict_label(NEW) == [found.labels[best] for best in chances.argmax(axis=1)]
    for label, column in zip(found.labels, chances.T, strict=True):
        assert np.exp(found.log_predictive(NEW, [label] * 1000)) == pytest.approx(column)
    assert found.predict_proba([]).shape == (0, len(found.labels))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_model_has_a_forest_that_can_be_stored(case):
    table, ys = structured(case, np.random.default_rng(0), 40)
    found = forest(table, ys, case.model, n_trees=3, max_depth=2)
    expected = [
        found.model.lpr(theta, y) for theta, y in zip(found.predict(table), ys, strict=True)
    ]
    assert found.lprs(table, ys) == pytest.approx(expected)
    assert np.isfinite(lprs := found.log_predictive(table, ys)).all()
    loaded = run(loads(dumps(found), Forest, model=case.model))
    assert loaded == found
    assert loaded.log_predictive(table, ys) == pytest.approx(lprs)


def test_leaves_that_are_regressions_give_local_slopes(rng):
    y = np.sign(X[:, 0] - 0.5) * 3 * (z := rng.normal(size=600)) + 0.1 * rng.normal(size=600)
    thetas = forest(X, np.column_stack([z, y]), m.LinearRegression(1)).predict(
        [[0.1] * 3, [0.9] * 3]
    )
    assert [theta.coefficients[0] for theta in thetas] == pytest.approx([-3, 3], abs=0.2)


def test_a_model_needs_only_to_merge():
    model = Plain(m.Poisson())
    with pytest.raises(CapabilityError, match="merge_ss"):
        forest(X, [1] * 600, model)
    model.merge_ss, model.calibrated = m.Poisson().merge_ss, lambda xs: model
    found = forest(range(40), [1, 3] * 10 + [19, 21] * 10, model, n_trees=8)
    assert found.predict([5, 35]) == pytest.approx([2, 20], abs=1)


def test_categories_missing_cells_and_dates_are_used_as_they_are(rng):
    table = mixed_table(rng, 600) | {"day": np.datetime64("2024-01-01") + np.arange(600)}
    y = (
        4.0 * np.isnan(table["tied"])
        + 2 * np.isin(table["few"], ["a", "c"])
        + (np.arange(600) > 300)
    )
    new = {"real": [None] * 2, "tied": [None, 2], "few": ["c", "b"], "flag": [True] * 2}
    days = np.array(["2024-02-01", "2025-08-01"], "M8[ns]")
    assert forest(table, y, m.Gaussian()).predict_mean(new | {"day": days}) == pytest.approx(
        [6, 1], abs=0.1
    )


def test_neither_order_nor_units_nor_weights_in_place_of_repeats_change_it(rng):
    x, weights = X[:100].round(1), rng.integers(4, size=100)
    y, again = rng.poisson(9 * x[:, 0]), rng.permutation(np.arange(100).repeat(weights))
    weighted = forest(x, y, m.Poisson(), weights=weights).predict_mean(x[again])
    assert forest(np.exp(x[again]), y[again], m.Poisson()).predict_mean(
        np.exp(x[again])
    ) == pytest.approx(weighted)
    assert forest(x, y, m.Poisson(), weights=weights, seed=1).predict_mean(
        x[again]
    ) != pytest.approx(weighted)


def test_an_executor_grows_the_same_forest(monkeypatch):
    monkeypatch.setattr("fmodel.tree._random_trees._CELLS", 900)
    arguments, seen = (X[:100], X[:100, 0], m.Gaussian()), []
    alone = forest(*arguments, n_trees=12)
    for pool in ThreadPoolExecutor(2), ProcessPoolExecutor(1, get_context("spawn")):
        with pool:
            assert (
                forest(
                    *arguments, n_trees=12, executor=pool, progress=lambda *told: seen.append(told)
                )
                == alone
            )
    assert seen == [(5, 12), (8, 12), (11, 12), (12, 12)] * 2
    assert pickle.loads(pickle.dumps(alone)) == alone


@pytest.mark.parametrize("name", ["gaussian", "categorical", "poisson", "product"])
def test_compiled_code_grows_the_same_forest(name):
    case = next(case for case in CASES if case.name == name)
    table, ys = structured(case, np.random.default_rng(0), 60)
    with forced("compiled"):
        compiled = run(grow_forest(table, ys, case.model, n_trees=8))
    assert compiled.lprs(table, ys) == pytest.approx(
        forest(table, ys, case.model, n_trees=8).lprs(table, ys)
    )


@pytest.mark.parametrize(
    ("x", "y"), [([1], [2.0]), ([1, 1, 1], [1.0, 2, 3]), ([1, 2, 3], [2.0] * 3)]
)
def test_tables_with_nothing_to_split_give_the_mean(x, y):
    found = forest(x, y, m.Gaussian())
    assert found.predict_mean([1]) == pytest.approx([2], abs=0.2)
    assert np.isfinite(found.log_predictive([1], [2.0])).all()


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"n_trees": 0}, ParameterError, "n_trees"),
        ({"seed": -1}, ParameterError, "seed"),
        ({"min_size": 601}, ParameterError, "min_size is 601"),
        ({"executor": "threads"}, ParameterError, "executor"),
        ({"weights": [1] * 599}, DataError, "599 weights"),
        ({"n_trees": 10**12}, LimitError, "GB of memory"),
    ],
)
def test_a_bad_option_is_named(options, kind, words):
    with pytest.raises(kind, match=words):
        forest(X, X[:, 0], m.Gaussian(), **options)


@pytest.mark.parametrize("grow", [grown, forest])
def test_a_column_of_targets_with_no_values_says_nothing(grow):
    y = [(10.0 * (i >= 30) + i % 2, None) for i in range(60)]
    found = grow(range(60), y, m.product(m.missing(m.Gaussian()), m.missing(m.Gaussian())))
    (low, nothing), (high, _) = found.predict([5, 55])
    assert (low.mean, high.mean, nothing) == (
        pytest.approx(0.5, abs=0.2),
        pytest.approx(10.5, abs=0.2),
        None,
    )
    with_value, without = found.log_predictive([5, 5], [(0.0, 7.0), (0.0, None)])
    assert with_value == without
    assert np.isnan(found.predict_mean([5])[0, 1])
    assert run(loads(dumps(found), type(found))) == found


def test_a_stored_forest_whose_nodes_loop_is_refused():
    stored = json.loads(text := dumps(forest(X[:20], X[:20, 0], m.Gaussian(), n_trees=1)))
    assert run(loads(text, Forest)).n_trees == 1
    stored["value"]["_groves"][0]["children"]["cells"][0] = 0
    with pytest.raises(DataError, match="not trees"):
        run(loads(json.dumps(stored), Forest))


@pytest.mark.parametrize("df", [2.5, 1e6])
@pytest.mark.parametrize(
    "model", [m.StudentT(), with_mle(m.Gaussian(), m.Gaussian().mle, dof=2)], ids=["t", "mle"]
)
def test_leaves_without_a_variance_still_give_densities_near_the_truth(model, df):
    rng, steps = np.random.default_rng(0), 4 * (np.arange(180) // 60 % 2)
    y, new = rng.standard_t(df, (2, 180))
    table = np.column_stack([np.arange(180), rng.integers(0, 5, 180)])
    forest = run(grow_forest(table, y + steps, model, n_trees=8))
    found = forest.log_predictive(table, new + steps)
    assert np.isfinite(found).all()
    assert np.median(found - stats.t(df).logpdf(new)) > -0.4
    assert forest.out_of_bag["log_predictive"] == pytest.approx(found.mean(), abs=0.4)
