import itertools
import math

import numpy as np
import pytest
from scipy import optimize, stats

from fmodel import DataError, ParameterError, models as m
from fmodel.models import estimators as e

XS, COUNTS, BITS, LABELS = [1.5, 2.0, 4.5, 7.0], [0, 3, 1], [1, 1, 0, 1], list("abaac")
LETTERS = m.Categorical("abcd")


def test_unbiased_estimates_average_to_the_truth_over_all_samples():
    def average(estimate, model, population):
        samples = list(itertools.product(population, repeat=3))
        return np.mean([estimate(model.ss(sample)) for sample in samples])

    variance = average(lambda s: e.gaussian_unbiased(s).sd ** 2, m.Gaussian(), XS)
    assert variance == pytest.approx(np.var(XS))
    assert average(e.poisson_unbiased, m.Poisson(), COUNTS) == pytest.approx(4 / 3)
    assert average(e.bernoulli_unbiased, m.Bernoulli(), BITS) == pytest.approx(0.75)
    assert average(lambda s: e.categorical_unbiased(s)["a"], LETTERS, LABELS) == pytest.approx(0.6)


def wallace_freeman(ll, log_prior, log_fisher, start):
    def length(t):
        return log_fisher(*t) / 2 - log_prior(*t) - ll(*t)

    bounds = [(1e-6, None)] * len(start)
    return optimize.minimize(length, start, method="Nelder-Mead", bounds=bounds, tol=1e-12).x


def test_mml_estimates_minimise_the_message():
    theta = e.gaussian_mml(m.Gaussian().ss(XS))
    assert [theta.mean, theta.sd] == pytest.approx(
        wallace_freeman(
            lambda mean, sd: stats.norm.logpdf(XS, mean, sd).sum(),
            lambda mean, sd: -math.log(sd),
            lambda mean, sd: -4 * math.log(sd),
            [3, 2],
        )
    )
    assert [e.poisson_mml(m.Poisson().ss(COUNTS), prior_mean=2)] == pytest.approx(
        wallace_freeman(
            lambda rate: stats.poisson.logpmf(COUNTS, rate).sum(),
            lambda rate: -rate / 2,
            lambda rate: -math.log(rate),
            [1],
        )
    )
    odds = wallace_freeman(
        lambda odds: stats.bernoulli.logpmf(BITS, odds / (1 + odds)).sum(),
        lambda odds: -2 * math.log1p(odds),  # flat in p, since the estimate is invariant
        lambda odds: -math.log(odds) - 2 * math.log1p(odds),
        [1],
    )[0]
    assert e.bernoulli_mml(m.Bernoulli().ss(BITS)) == pytest.approx(odds / (1 + odds))
    mode = (np.array([3, 1, 1, 0]) + 1.5 - 1) / (5 + 4 * 1.5 - 4)  # of a Dirichlet(counts + 3/2)
    assert list(e.categorical_mml(LETTERS.ss(LABELS)).values()) == pytest.approx(mode)


def assert_proportional(posterior, prior, ll, thetas):
    ratios = [posterior(theta) - prior(theta) - ll(theta) for theta in thetas]
    assert np.ptp(ratios) < 1e-9


def test_posteriors_are_the_prior_times_the_likelihood():
    def normal_gamma(b):
        return lambda t: (
            stats.gamma.logpdf(t[1], b.shape, scale=1 / b.rate)
            + stats.norm.logpdf(t[0], b.mean, (b.n * t[1]) ** -0.5)
        )

    prior = e.NormalGamma(1, 2, 3, 4)
    assert_proportional(
        normal_gamma(e.gaussian_posterior(m.Gaussian().ss(XS), prior=prior)),
        normal_gamma(prior),
        lambda t: stats.norm.logpdf(XS, t[0], t[1] ** -0.5).sum(),
        [(0, 1), (2, 0.3), (-1, 4), (5, 5)],
    )
    gamma = e.poisson_posterior(m.Poisson().ss(COUNTS), prior=m.GammaTheta(2, 3))
    assert_proportional(
        stats.gamma(gamma.shape, scale=1 / gamma.rate).logpdf,
        stats.gamma(2, scale=1 / 3).logpdf,
        lambda rate: stats.poisson.logpmf(COUNTS, rate).sum(),
        [0.5, 1, 4],
    )
    beta = e.bernoulli_posterior(m.Bernoulli().ss(BITS), prior=e.Beta(2, 5))
    assert_proportional(
        stats.beta(beta.ones, beta.zeros).logpdf,
        stats.beta(2, 5).logpdf,
        lambda p: stats.bernoulli.logpmf(BITS, p).sum(),
        [0.1, 0.5, 0.7],
    )
    assert_proportional(
        stats.dirichlet(list(e.categorical_posterior(LETTERS.ss(LABELS)).counts.values())).logpdf,
        lambda ps: 0,
        lambda ps: stats.multinomial.logpmf([3, 1, 1, 0], 5, ps),
        np.random.default_rng(0).dirichlet(np.ones(4), 5),
    )


def test_errors():
    with pytest.raises(DataError, match="more than 1 items but the statistic has 1"):
        e.gaussian_unbiased(m.Gaussian().ss([1]))
    with pytest.raises(ParameterError, match="prior is over"):
        e.categorical_posterior(LETTERS.ss([]), prior=e.Dirichlet({"a": 1}))
    with pytest.raises(ParameterError, match="penalty"):
        e.ridge(m.LinearRegression(1).ss([(1, 2)]), penalty=-1)
