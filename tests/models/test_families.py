"""One suite for every family, against SciPy."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, stats

from fmodel import CapabilityError, DataError, Family, ParameterError, Sampleable, models as m
from fmodel.core import calibrate
from tests.models.registry import CASES

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def fit(model, xs):
    return model.mle(model.ss(xs))


@every_case
def test_the_density_is_scipys(case):
    xs = case.draw(np.random.default_rng(0), 30)
    expected = [case.reference(x) for x in xs]
    assert isinstance(case.model, Family)
    assert case.model.lprs(case.theta, xs) == pytest.approx(expected, rel=1e-11)
    assert case.model.lpr(case.theta, xs[0]) == pytest.approx(expected[0], rel=1e-11)
    assert case.model.ll(case.model.ss(xs), case.theta) == pytest.approx(sum(expected), rel=1e-11)


@every_case
def test_a_large_batch_equals_its_items_one_by_one(case):
    xs, model = case.draw(np.random.default_rng(1), 300), case.model
    s = model.ss(xs)
    for x in xs:
        s = model.remove_ss(s, [x])
    assert s == model.ss([])
    assert hash(s) == hash(model.ss([]))


@every_case
def test_fractional_weights_weigh_the_likelihood(case):
    rng = np.random.default_rng(2)
    xs, weights = case.draw(rng, 300), rng.uniform(0, 2, 300)
    ll = case.model.ll(case.model.weighted_ss(xs, weights), case.theta)
    assert ll == pytest.approx(weights @ case.model.lprs(case.theta, xs), rel=1e-11)


@every_case
def test_every_kind_of_batch_gives_the_same_statistic(case):
    xs = case.draw(np.random.default_rng(3), 12)
    if isinstance(xs[0], list | tuple):
        batches = [pd.DataFrame(xs), pl.DataFrame(xs, orient="row"), np.array(xs, dtype=object)]
    else:
        batches = [pd.Series(xs, index=range(12, 0, -1)), pl.Series(xs), np.array(xs)]
    assert {case.model.ss(batch) for batch in [tuple(xs), *batches]} == {case.model.ss(xs)}


@every_case
def test_samples_have_the_entropy_of_scipys_draws(case):
    rng = np.random.default_rng(4)
    conditional = ("reg", "poisson_rate", "binomial", "multinomial", "given", "product")
    if case.name.startswith((*conditional, "both", "exponential_family")):
        assert not isinstance(case.model, Sampleable)
        return
    ours = case.model.lprs(case.theta, case.model.sample(case.theta, 4000, rng))
    theirs = case.model.lprs(case.theta, [x for x in case.draw(rng, 4000) if x is not None])
    assert stats.ks_2samp(ours, theirs).pvalue > 0.001


@every_case
def test_values_pickle(case):
    xs = case.draw(np.random.default_rng(5), 12)
    model = calibrate(case.model, xs)
    values = [model.ss(xs), fit(model, xs), *([] if case.name == "exponential_family" else [model])]
    for value in values:
        copy = pickle.loads(pickle.dumps(value))
        assert (copy, hash(copy)) == (value, hash(value))


@every_case
def test_no_data_has_no_mle_and_nothing_to_remove(case):
    empty = case.model.ss([])
    assert case.model.ll(empty, case.theta) == 0
    with pytest.raises(DataError, match="no data"):
        case.model.mle(empty)
    with pytest.raises(DataError, match="only items that were added"):
        case.model.remove_ss(empty, case.draw(np.random.default_rng(6), 2))


@every_case
def test_another_models_statistic_is_refused(case):
    with pytest.raises(DataError):
        case.model.mle(m.MultivariateGaussian(7).ss(np.eye(7)))


def test_the_mle_is_scipys():
    rng = np.random.default_rng(7)
    xs, counts = rng.gamma(0.7, 3, 200), rng.poisson(2, 200)
    assert tuple(vars(fit(m.Gaussian(), xs)).values()) == pytest.approx(stats.norm.fit(xs))
    assert fit(m.GaussianMean(3), xs) == pytest.approx(stats.norm.fit(xs, fscale=3)[0])
    assert 1 / fit(m.Exponential(), xs) == pytest.approx(stats.expon.fit(xs, floc=0)[1])
    for model, lprs, data, top in [
        (m.Poisson(), stats.poisson.logpmf, counts, 9),
        (m.Bernoulli(), stats.bernoulli.logpmf, counts > 1, 1),
        (m.Geometric(), lambda x, p: stats.geom.logpmf(x + 1, p), counts, 1),
        (m.PoissonRate(), lambda x, r: stats.poisson.logpmf(x[:, 0], r * x[:, 1]),
         np.column_stack([counts, xs]), 9),
    ]:  # fmt: skip
        best = optimize.minimize_scalar(lambda t, f=lprs, x=data: -f(x, t).sum(), bounds=(0, top))
        assert fit(model, data) == pytest.approx(best.x, abs=1e-4)


@pytest.mark.parametrize("shape", [0.02, 0.7, 5, 300, 1e5])
def test_the_gammas_mle_is_scipys(shape):
    xs = np.random.default_rng(8).gamma(shape, 3, 200)
    a, _, scale = stats.gamma.fit(xs, floc=0)
    theta = fit(m.Gamma(), xs)
    assert (theta.shape, theta.rate) == pytest.approx((a, 1 / scale), rel=1e-8)


def test_the_multivariate_mle_is_scipys():
    xs = np.random.default_rng(9).normal(size=(500, 3)) @ [[1, 2, 0], [0, 1, 1], [3, 0, 1]]
    mean, covariance = stats.multivariate_normal.fit(xs)
    theta = fit(m.MultivariateGaussian(3), xs)
    assert theta.mean == pytest.approx(mean)
    assert theta.covariance == pytest.approx(covariance)
    assert not theta.mean.flags.writeable
    diagonal = fit(m.MultivariateGaussian(3, "diagonal"), xs).covariance
    assert diagonal == pytest.approx(np.diag(np.diag(covariance)))


def test_uncalibrated_ties_are_a_point_mass():
    model = m.Gaussian()
    theta = fit(model, [3, 3])
    assert theta == m.GaussianTheta(3, 0)
    assert model.lprs(theta, [3, 4]).tolist() == [math.inf, -math.inf]
    assert fit(m.Exponential(), [0, 0]) == math.inf
    narrow = stats.gamma((theta := fit(m.Gamma(), [0.3] * 7)).shape, scale=1 / theta.rate)
    assert (narrow.mean(), narrow.std()) == pytest.approx((0.3, 0.3 * 2**-16 / math.sqrt(12)))


def test_calibration_finds_the_step_and_ignores_the_error_of_arithmetic():
    model = m.Gaussian().calibrated([0.1 + 0.2, 0.3, 0.5, 0.6])
    assert model.resolution == pytest.approx(0.1)
    assert fit(model, [0.5, 0.5]).sd == pytest.approx(0.1 / math.sqrt(12))
    assert fit(model, [0.3, 0.5]) == fit(m.Gaussian(), [0.3, 0.5])
    assert model.calibrated([1, 5]) == model
    assert m.Gaussian(resolution=2).calibrated([1, 1.5]).resolution == 2


@pytest.mark.parametrize("xs", [[1, 1, 1], [7] * 30 + [8], [0.01, 0.01], [400, 400], [1, 2, 9]])
def test_a_floored_gamma_is_the_constrained_optimum(xs):
    def least_loss(log_variance):
        def loss(log_mean):
            scale = math.exp(log_variance - log_mean)
            return -stats.gamma.logpdf(xs, math.exp(log_mean) / scale, scale=scale).sum()

        near = math.log(np.mean(xs))
        return optimize.minimize_scalar(loss, bracket=(near, near + 1e-3)).fun

    floor = math.log(1 / 12)
    best = min(least_loss(floor), optimize.minimize_scalar(least_loss, bounds=(floor, 4)).fun)
    model = m.Gamma(resolution=1)
    theta = fit(model, xs)
    assert theta.shape / theta.rate**2 >= 1 / 12 - 1e-12
    assert -model.ll(model.ss(xs), theta) == pytest.approx(best, abs=1e-6)


def test_a_floored_covariance_raises_only_its_small_eigenvalues():
    xs = [(x, 2 * x, 7) for x in range(10)]
    model = m.MultivariateGaussian(3).calibrated([*xs, (0, 0, 8)])
    units = np.array(model.resolution)
    assert units.tolist() == [1, 2, 1]
    spreads = np.linalg.eigvalsh(fit(model, xs).covariance / np.outer(units, units))
    assert spreads == pytest.approx([1 / 12, 1 / 12, 2 * np.var(range(10))])


def test_message_lengths_are_close_to_the_exact_bayes_code():
    """Wallace and Freeman's code is longer than the marginal likelihood's by a known constant."""
    from scipy.special import betaln, gammaln

    s = m.Bernoulli().ss([1] * 300 + [0] * 700)
    bayes = betaln(0.5, 0.5) - betaln(300.5, 700.5)
    excess = math.log(math.tau * math.e / 12) / 2
    assert m.Bernoulli().message_length(s) == pytest.approx(bayes + excess, abs=0.01)

    xs = np.random.default_rng(10).normal(0, 2, 1000)
    model = m.Gaussian(resolution=0.01).calibrated(xs)
    n, extent = len(xs), np.ptp(xs)
    prior = -math.log(extent * math.log(extent * math.sqrt(12) / 0.01))
    evidence = gammaln((n - 1) / 2) - (n - 1) / 2 * math.log(math.pi * n * xs.var())
    bayes = -(prior + evidence - math.log(2 * math.sqrt(n)))
    excess = math.log(math.tau * math.e * 5 / (36 * math.sqrt(3)))
    assert model.message_length(model.ss(xs)) == pytest.approx(bayes + excess, abs=0.01)


def test_a_message_length_needs_a_calibrated_prior():
    with pytest.raises(CapabilityError, match="calibrated"):
        m.Gaussian().message_length(m.Gaussian().ss([1, 2]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: m.Gaussian(resolution=0),
        lambda: m.GaussianMean(-1),
        lambda: m.GaussianMean("1"),
        lambda: m.GaussianTheta(0.0, -1.0),
        lambda: m.GaussianTheta(math.nan, 1.0),
        lambda: m.GammaTheta(0, 1),
        lambda: m.Poisson().lpr(-1, 2),
        lambda: m.Bernoulli().lpr(1.5, 1),
        lambda: m.Geometric().lpr(0, 1),
        lambda: m.Exponential().lpr(0, 1),
        lambda: m.Categorical([]),
        lambda: m.Categorical(["a", "a"]),
        lambda: m.Categorical(["a", None]),
        lambda: m.Categorical("ab").lpr({"a": 0.5, "b": 0.6}, "a"),
        lambda: m.Categorical("ab").lpr({"a": 0.5, "c": 0.5}, "a"),
        lambda: m.MultivariateGaussian(0),
        lambda: m.MultivariateGaussian(10**6),
        lambda: m.MultivariateGaussian(2, "tied"),
        lambda: m.MultivariateGaussianTheta([0, 0], [[1, 2], [2, 1]]),
        lambda: m.MultivariateGaussianTheta([0, 0], [[1, 0.5], [0, 1]]),
        lambda: m.MultivariateGaussianTheta([0], np.eye(2)),
        lambda: m.LinearRegression(-1),
        lambda: m.LinearRegression(1, intercept=2),
        lambda: m.from_lpr(max, width=-1),
        lambda: m.LinearRegression(2).lpr(m.RegressionTheta(0, [1], 1), (1, 2, 3)),
        lambda: m.from_lpr(max, dof=1),
    ],
)
def test_invalid_parameters_are_refused(make):
    with pytest.raises(ParameterError):
        make()


@pytest.mark.parametrize(
    ("model", "xs", "message"),
    [
        (m.Gaussian(), [1, math.nan], r"index 1 is nan.*missing"),
        (m.Gaussian(), [1, None], r"index 1 is None.*missing"),
        (m.Gaussian(), np.array([1, 2, -math.inf]), r"index 2 is -inf.*finite"),
        (m.Gaussian(), [1, "2"], r"index 1 is the text '2'.*convert"),
        (m.Gaussian(), [10**400], r"index 0.*finite"),
        (m.Gaussian(), [1j], r"index 0 is the complex"),
        (m.Gaussian(), np.array(["2020-01-01"], dtype="M8[ns]"), r"index 0 is the datetime64"),
        (m.Gaussian(), np.ma.array([1, 2], mask=[0, 1]), r"index 1.*missing"),
        (m.Gaussian(), np.ones((3, 2)), r"shape \(3, 2\)"),
        (m.Gaussian(), [[1, 2], [3]], r"index 0 is the sequence"),
        (m.Gaussian(), "123", "expected a batch"),
        (m.Gaussian(), 1.5, "expected a batch"),
        (m.Poisson(), [1, -1], r"index 1 is -1.*count"),
        (m.Poisson(), [1, 2, 2.5], r"index 2 is 2.5.*whole"),
        (m.from_lpr(max, width=2), [(1, 2, 3)], "rows of 2 columns"),
        (m.Bernoulli(), [0, 2], r"index 1 is 2.*0 or 1"),
        (m.Exponential(), [-1], r"index 0.*negative"),
        (m.Gamma(), [1, 0], r"index 1 is 0.*above 0"),
        (m.PoissonRate(), [(1, 1), (1, 0)], r"index 1, column exposure, is 0"),
        (m.Categorical("ab"), ["a", "A"], r"index 1 is 'A'.*\('a', 'b'\)"),
        (m.Categorical("ab"), ["a", None], r"index 1.*missing"),
        (m.MultivariateGaussian(2), np.ones((2, 3)), "rows of 2 columns, but the data has 3"),
        (m.MultivariateGaussian(2), [(1, 2), (3,)], r"index 1 is \(3,\)"),
        (m.MultivariateGaussian(2), pd.DataFrame({"a": [1], "b": ["x"]}), "index 0, column b,"),
    ],
)
def test_bad_data_is_named(model, xs, message):
    with pytest.raises(DataError, match=message):
        model.ss(xs)


@pytest.mark.parametrize(
    ("model", "added", "removed"),
    [
        (m.Gaussian(), [1, 2, 3], [9]),
        (m.Gaussian(), [1, 3], [2]),
        (m.Gaussian(), [1], [2]),
        (m.Poisson(), [1, 2], [5]),
        (m.Poisson(), [1, 3], [2]),
        (m.Bernoulli(), [1, 1], [0]),
        (m.Gamma(), [2, 2, 2], [1]),
        (m.Categorical("ab"), ["a", "a"], ["b"]),
        (m.MultivariateGaussian(2), [(0, 0), (1, 1), (2, 2), (3, 3)], [(1, 2)]),
        (m.from_lpr(max), [1, 2], [1, 1]),
    ],
)
def test_an_impossible_removal_is_refused(model, added, removed):
    with pytest.raises(DataError, match="only items that were added"):
        model.remove_ss(model.ss(added), removed)


@pytest.mark.parametrize("weights", [[1, -1], [1, math.nan], [1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(DataError, match="weight"):
        m.Gaussian().weighted_ss([1, 2], weights)


def test_estimates_and_lengths_at_the_ends_of_the_doubles():
    assert math.isfinite(
        m.Exponential().ll(m.Exponential().ss([5e-324]), fit(m.Exponential(), [5e-324]))
    )
    model = m.GaussianMean(1).calibrated([0, 1e300])
    assert model.message_length(model.ss([0, 1e300])) == math.inf


def test_collinear_columns_get_one_floor_and_far_clusters_keep_their_own():
    x, y = np.random.default_rng(11).normal(size=(2, 2000))
    xs = np.column_stack([x, 0.3 * x + 1, y])
    model = m.MultivariateGaussian(3).calibrated(xs)
    assert model.resolution[2] == m.Gaussian().calibrated(y).resolution
    wide, narrow = (np.linalg.eigvalsh(fit(model, own).covariance)[0] for own in (xs, xs[x > 1]))
    assert narrow == pytest.approx(wide, rel=1e-3)

    xs = np.column_stack([x, y]) + np.repeat([0, 1e9], 1000)[:, None]
    model = m.MultivariateGaussian(2).calibrated(xs)
    assert fit(model, xs[:1000]) == fit(m.MultivariateGaussian(2), xs[:1000])
