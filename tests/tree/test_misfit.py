"""A tree holds on new rows even if its model does not fit them."""

import numpy as np
import pytest

from fmodel import Bic, Evidence, models as m
from tests.tree.helpers import conditions, grown

NOISE = {
    "negative binomial": (m.Poisson(), lambda rng, n: rng.negative_binomial(1, 1 / 6, n)),
    "lognormal": (m.Gaussian(), lambda rng, n: rng.lognormal(size=n)),
    "mostly zero": (m.Gaussian(), lambda rng, n: rng.lognormal(size=n) * (rng.random(n) < 0.1)),
    "too small an sd": (m.GaussianMean(0.1), lambda rng, n: rng.normal(size=n)),
    "two columns": (m.MultivariateGaussian(2), lambda rng, n: rng.lognormal(size=(n, 2))),
}


def r_squared(tree, x, y):
    return 1 - np.mean((tree.predict_mean(x) - y) ** 2) / y.var()


@pytest.mark.parametrize("name", NOISE)
def test_noise_that_the_model_does_not_expect_explains_nothing(name):
    (model, draw), rng = NOISE[name], np.random.default_rng(0)
    x, new = rng.random((2, 2000, 4))
    tree = grown(x, draw(rng, 2000), model)
    assert len(tree.leaves) <= 3
    assert r_squared(tree, new, draw(rng, 2000)) > -0.02


def test_steps_in_the_mean_and_in_the_spread_are_found_under_heavy_tails():
    rng = np.random.default_rng(0)
    x = rng.random((2000, 4))
    counts = rng.negative_binomial(1, np.where(x[:, 1] < 0.5, 1 / 6, 1 / 20))
    assert set(grown(x, counts, m.Poisson()).gains) == {"x1"}
    spreads = rng.standard_t(3, 2000) * np.where(x[:, 2] < 0.5, 1, 4)
    assert set(grown(x, spreads, m.Gaussian()).gains) == {"x2"}


def test_rates_are_checked_though_their_rows_have_no_mean():
    rng = np.random.default_rng(0)
    x, exposures = rng.random((1000, 3)), rng.uniform(1, 3, 1000)
    counts = rng.poisson(exposures * rng.exponential(np.where(x[:, 0] < 0.5, 4, 12)))
    assert set(grown(x, np.column_stack([counts, exposures]), m.PoissonRate()).gains) == {"x0"}


def test_a_model_that_fits_and_a_stated_criterion_are_taken_at_their_word():
    rng = np.random.default_rng(0)
    x = rng.random((1000, 3))
    assert grown(x, rng.normal(5 * x[:, 0]), m.Gaussian()).dispersion == 1
    assert grown(x, rng.poisson(20 * x[:, 0]), m.Poisson()).dispersion == 1
    wild = rng.negative_binomial(1, 1 / 6, 1000)
    assert len(grown(x, wild, m.Poisson(), criterion=Evidence()).leaves) > 50


def test_the_check_heeds_neither_the_order_of_rows_nor_whether_they_are_weighted():
    rng = np.random.default_rng(0)
    x, weights = rng.random((300, 3)), rng.integers(1, 3, 300)
    y = rng.negative_binomial(1, np.where(x[:, 1] < 0.5, 1 / 6, 1 / 40))
    again = rng.permutation(np.arange(300).repeat(weights))
    weighted, repeated = (
        grown(x, y, m.Poisson(), weights=weights),
        grown(x[again], y[again], m.Poisson()),
    )
    assert weighted.dispersion == repeated.dispersion > 1
    assert conditions(weighted) == conditions(repeated) != []


def test_the_smaller_model_of_noise_costs_less():
    wins = 0
    for seed in range(10):
        rows = np.random.default_rng(seed).normal(size=(100, 6))
        plain = grown(range(100), rows[:, -1], m.Gaussian(), criterion=Bic())
        wins += plain.cost < grown(range(100), rows, m.LinearRegression(5), criterion=Bic()).cost
    assert wins == 10


@pytest.mark.parametrize("model", [m.Gaussian(), m.Poisson()], ids=repr)
def test_predictive_intervals_cover_and_have_the_density_of_log_predictive(model):
    rng = np.random.default_rng(0)
    x = rng.random((2000, 2))
    y = rng.poisson(np.where(x[:, 0] < 0.5, 100, 400))
    tree = grown(x[:1000], y[:1000], model)
    expected = tree.predictive(x[1000:])
    low, high = expected.interval(0.9)
    assert np.mean((low <= y[1000:]) & (y[1000:] <= high)) == pytest.approx(0.9, abs=0.035)
    assert expected.lprs(y[1000:]) == pytest.approx(tree.log_predictive(x[1000:], y[1000:]))
    assert expected.mean == pytest.approx(tree.predict_mean(x[1000:]), rel=0.01)
