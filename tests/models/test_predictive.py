"""Predictive distributions, against SciPy, differences of evidence and their own draws."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fmodel import CapabilityError, DataError, ParameterError, models as m
from fmodel._engine import Predictive, chosen, law_at, mixed
from tests.models.registry import CASES
from tests.wrappers import wrapped

LEVELS = [0.001, 0.05, 0.5, 0.9, 0.999]
NUMBERS = (
    "gaussian",
    "gaussian_mean",
    "gaussian_variance",
    "poisson",
    "poisson_large",
    "bernoulli",
)
NUMBERS += ("geometric", "exponential", "gamma", "negative_binomial", "transformed")


def fitted(case, n=25):
    xs = case.draw(np.random.default_rng(0), n)
    model = case.model.calibrated(xs)
    return model, model.ss(xs), xs


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_density_is_a_difference_of_evidences(case):
    model, s, xs = fitted(case)
    gains = [model.log_evidence(model.add_ss(s, [x])) - model.log_evidence(s) for x in xs[:5]]
    assert m.predictive(model, s).lprs(xs[:5]) == pytest.approx(gains, abs=1e-8)


@pytest.mark.parametrize("case", [c for c in CASES if c.name in NUMBERS], ids=lambda c: c.name)
def test_the_cdf_follows_the_density_and_draws_follow_both(case):
    model, s, _ = fitted(case)
    law = m.predictive(model, s)
    low, high = law.interval(0.8)
    if float(low).is_integer():
        inside = np.exp(law.lprs(np.arange(low, high + 1))).sum()
        assert law.cdf(high) - law.cdf(low - 1) == pytest.approx(inside, rel=1e-6)
        assert inside >= 0.8
    else:
        grid = np.linspace(low, high, 2001)
        assert np.trapezoid(np.exp(law.lprs(grid)), grid) == pytest.approx(0.8, abs=2e-3)
    draws = law.sample(1500, seed=1)
    assert draws.mean() == pytest.approx(law.mean, abs=4 * law.sd / math.sqrt(1500))
    assert draws.std() == pytest.approx(law.sd, rel=0.15)


@pytest.mark.parametrize(
    ("model", "theta", "truth"),
    [
        (m.Gaussian(), m.GaussianTheta(1e9, 0.01), stats.norm(1e9, 0.01)),
        (m.Gamma(), m.GammaTheta(0.4, 3e5), stats.gamma(0.4, scale=1 / 3e5)),
        (m.Poisson(), 3.5, stats.poisson(3.5)),
        (m.Geometric(), 0.01, stats.geom(0.01, loc=-1)),
    ],
)
def test_a_model_with_no_description_gets_its_law_by_quadrature(model, theta, truth):
    bare = wrapped(model, ("description", "sample"))
    law = Predictive(law_at(bare, [theta]), _single=True)
    assert law.quantile(LEVELS) == pytest.approx(truth.ppf(LEVELS), abs=1e-4 * truth.std())
    assert law.cdf(truth.ppf(LEVELS)) == pytest.approx(truth.cdf(truth.ppf(LEVELS)), abs=1e-4)
    assert (law.mean, law.sd) == pytest.approx((truth.mean(), truth.std()), rel=1e-4)


def test_a_heavy_tail_has_quantiles_but_no_mean():
    cauchy = m.from_lpr(lambda at, x: -math.log(math.pi * (1 + (x - at) ** 2)))
    law = Predictive(law_at(cauchy, [7.0]), _single=True)
    assert law.quantile(LEVELS) == pytest.approx(stats.cauchy(7).ppf(LEVELS), rel=1e-6)
    assert math.isnan(law.mean)
    assert law.sd == math.inf


def test_rows_that_are_chosen_and_mixed():
    rates, weights = [1.0, 20.0, 6.0], np.array([[0.5, 0.5], [0.9, 0.1], [0.0, 1.0]])
    laws = chosen([law_at(m.Poisson(), rates[:1]), law_at(m.Poisson(), rates[1:])], np.arange(3))
    law, pairs = (
        Predictive(mixed(laws, np.array([[0, 1], [2, 0], [0, 1]]), weights)),
        [(0, 1), (2, 0), (0, 1)],
    )
    counts = np.arange(99)
    masses = [
        w @ stats.poisson.pmf(counts, np.take(rates, j)[:, None])
        for w, j in zip(weights, pairs, strict=True)
    ]
    assert law.mean == pytest.approx(masses @ counts)
    assert law.sd**2 == pytest.approx(masses @ counts**2 - law.mean**2)
    assert law.quantile(0.7).tolist() == [own.cumsum().searchsorted(0.7) for own in masses]
    assert np.exp(law.lprs([3, 3, 3])) == pytest.approx(np.array(masses)[:, 3])
    assert law.sample(4000).mean(axis=0) == pytest.approx(law.mean, rel=0.05)
    with pytest.raises(DataError, match="2 values for 3"):
        law.lprs([1, 2])


def test_labels_have_probabilities_and_draws_but_no_quantiles():
    model = m.Categorical("ab")
    law = m.predictive(model, model.ss(list("aaab" * 50)))
    assert (law.sample(2000) == "a").mean() == pytest.approx(0.75, abs=0.04)
    with pytest.raises(CapabilityError, match="labels, which have no order"):
        law.quantile(0.5)


@pytest.mark.parametrize("level", [0, 1, 95, math.nan])
def test_a_bad_level_is_named(level):
    law = m.predictive(m.Bernoulli(), m.Bernoulli().ss([0, 1]))
    for method in law.interval, law.quantile:
        with pytest.raises(ParameterError, match="between 0 and 1"):
            method(level)


def test_counts_may_start_at_1_and_a_long_tail_has_its_sd():
    tries = m.from_lpr(lambda p, x: math.log(p) + (x - 1) * math.log1p(-p), support="counts")
    assert Predictive(law_at(tries, [0.3]), True).interval(0.9) == stats.geom(0.3).interval(0.9)
    lognormal = m.transformed(m.Gaussian(), math.log, lambda x: -math.log(x))
    law = Predictive(law_at(lognormal, [m.GaussianTheta(0, 2.4)]), True)
    assert law.sd == pytest.approx(stats.lognorm(2.4).std(), rel=1e-3)
    with pytest.raises(DataError, match="nan"):
        law.cdf(math.nan)


@pytest.mark.parametrize(
    "model", [m.Gaussian(), m.Poisson(), m.Exponential(), m.missing(m.Gaussian())], ids=repr
)
def test_a_model_with_no_prior_takes_the_one_that_calibration_would_give(model):
    xs = np.random.default_rng(0).poisson(20, 30)
    found, known = (m.predictive(own, model.ss(xs)) for own in (model, model.calibrated(xs)))
    assert found.interval(0.9) == pytest.approx(known.interval(0.9))


def test_items_with_no_spread_give_no_prior():
    with pytest.raises(CapabilityError, match="no prior"):
        m.predictive(m.Gaussian(), m.Gaussian().ss([1, 1]))


def test_the_density_of_a_model_that_is_fitted_by_a_search_is_a_difference_of_evidences():
    xs = np.random.default_rng(0).standard_t(3, 12)
    model = m.StudentT().calibrated(xs)
    s = model.ss(xs)
    gains = [model.log_evidence(model.add_ss(s, [x])) - model.log_evidence(s) for x in (0.1, 7.0)]
    assert m.predictive(model, s).lprs([0.1, 7.0]) == pytest.approx(gains, abs=1e-8)


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"sd": 0.5}])
@pytest.mark.parametrize("constant", [False, True])
def test_the_density_of_a_response_is_a_difference_of_evidences(options, constant):
    rows = np.random.default_rng(1).normal(3, 1, (20, 3)) * [1e4, not constant, 1]
    model = m.LinearRegression(2, **options).calibrated(rows[:15])
    s, new = model.ss(rows[:15]), rows[15:]
    gains = [model.log_evidence(model.add_ss(s, [x])) - model.log_evidence(s) for x in new]
    for own in model, wrapped(model):
        assert m.predictive(own, s, new[:, :2]).lprs(new[:, 2]) == pytest.approx(gains, abs=1e-7)


def test_a_regression_finds_its_features_by_name_and_its_intervals_cover():
    rng, model = np.random.default_rng(2), m.LinearRegression(2)
    table = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["a", "b"])
    table["y"] = 3 * table["a"] + rng.normal(size=4000)
    old, new = table[:1000], table[1000:]
    low, high = m.predictive(model, model.ss(old), new[["b", "a"]]).interval(0.9)
    assert new["y"].between(low, high).mean() == pytest.approx(0.9, abs=0.02)


def test_a_count_or_a_label_is_predicted_at_the_fit_and_other_models_take_no_features():
    rows = [(0, 0), (0, 1), (1, 0), (1, 1), (1, 1), (1, 1)]
    logistic, counts = m.LogisticRegression(1), m.PoissonRegression(1)
    chances = np.exp(m.predictive(logistic, logistic.ss(rows), [[0], [1]]).lprs([1, 1]))
    assert chances == pytest.approx([0.5, 0.75], abs=1e-4)
    zeros = m.predictive(counts, counts.ss(rows), [[0], [1]]).cdf(0)
    assert zeros == pytest.approx(np.exp([-0.5, -0.75]), abs=1e-4)
    with pytest.raises(CapabilityError, match="takes no features"):
        m.predictive(m.Binomial(), m.Binomial().ss([(1, 2)]), [[1]])


@pytest.mark.parametrize("labels", [(1, 0, -1), (10, 30, 20), (0.5, 1, 1.5), (1, 2, 1000)])
def test_labels_that_are_numbers_have_their_own_values(labels):
    family = m.Categorical(labels)
    model = m.with_prior(family, family.ss(labels))
    found = m.predictive(model, model.ss([labels[0]] * 2 + [labels[1]] * 5))
    exact = stats.rv_discrete(values=(labels, [0.3, 0.6, 0.1]))
    assert (found.mean, found.sd) == pytest.approx((exact.mean(), exact.std()))
    assert found.cdf(labels) == pytest.approx(exact.cdf(labels))
    levels = [0.05, 0.25, 0.5, 0.95]
    assert found.quantile(levels).tolist() == exact.ppf(levels).tolist()


def test_a_function_of_the_items_is_not_applied_to_its_own_labels():
    model = m.on(lambda x: x > 5, m.with_prior(m.Bernoulli(), m.Bernoulli().ss([0, 1])))
    found = m.predictive(model, model.ss([9] * 7 + [1]))
    assert found.mean == pytest.approx(0.8)
    assert found.sample(2000).mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("lpr", "theta", "exact"),
    [
        (lambda r, x: math.log(r) - r * x, 0.25, stats.expon(scale=4)),
        (
            lambda s, x: math.log(2 / math.pi) / 2 - math.log(s) - x * x / (2 * s * s),
            3.0,
            stats.halfnorm(scale=3),
        ),
        (lambda r, x: x * math.log(r) - r - math.lgamma(x + 1), 50.0, stats.poisson(50)),
        (lambda p, x: math.log(p) + x * math.log1p(-p), 0.3, stats.geom(0.3, loc=-1)),
        (lambda p, x: x * math.log(p) + (1 - x) * math.log1p(-p), 0.2, stats.bernoulli(0.2)),
        (lambda p, x: x * math.log(p) + (1 - x) * math.log1p(-p), 0.8, stats.bernoulli(0.8)),
    ],
)
def test_a_formula_need_not_rule_out_what_is_no_item(lpr, theta, exact):
    found = Predictive(law_at(m.from_lpr(lpr), [theta]), _single=True)
    assert (found.mean, found.sd) == pytest.approx((exact.mean(), exact.std()), rel=1e-5)
    assert found.interval(0.9) == pytest.approx(exact.interval(0.9), rel=1e-5)


def test_an_approximate_evidence_of_few_items_still_has_quantiles():
    family = m.exponential_family(
        features=lambda x: (x,),
        ll=lambda n, t, rate: n * math.log(rate) - rate * t[0],
        mle=lambda n, t: n / t[0],
        dof=1,
    )
    model = m.with_prior(family, family.ss([1, 3]))
    found = m.predictive(model, model.ss([2, 4, 8]))
    assert found.interval(0.9) == pytest.approx(stats.lomax(5, scale=18).interval(0.9), rel=1e-4)


def test_the_likelihood_of_a_function_is_not_taken_for_a_density_of_the_item():
    xs = np.random.default_rng(0).lognormal(0, 0.25, 200)
    model = m.missing(m.on(math.log, m.Gaussian()))
    with pytest.raises(CapabilityError, match="transformed"):
        m.predictive(model, model.ss(xs)).interval()
