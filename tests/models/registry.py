"""One row a model: a theta, a way to draw data, and its log-density according to SciPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from fmodel import models as m


@dataclass(frozen=True)
class Case:
    name: str
    model: object
    theta: object
    draw: Callable  # (rng, n) -> a list of items
    reference: Callable  # one item -> its log-density at theta


RAYLEIGH = m.exponential_family(
    features=lambda x: (x * x,),
    log_base=math.log,
    ll=lambda n, t, variance: -n * math.log(variance) - t[0] / (2 * variance),
    mle=lambda n, t: t[0] / (2 * n),
    dof=1,
)
COVARIANCE = [[2.0, 0.6, 0.0], [0.6, 1.0, -0.3], [0.0, -0.3, 0.5]]
COLOURS = {"red": 0.5, "green": 0.3, "blue": 0.2}


def minus_log(x):
    return -math.log(x)


def scipy_case(name, model, theta, frozen):
    def draw(rng, n):
        return np.reshape(frozen.rvs(n, random_state=rng), (n, *np.shape(frozen.rvs()))).tolist()

    return Case(name, model, theta, draw, getattr(frozen, "logpmf", None) or frozen.logpdf)


def regression_case(name, model, intercept):
    def draw(rng, n):
        x = rng.normal(3, 2, (n, 2))
        return np.column_stack([x, intercept + x @ [2, -1] + rng.normal(0, 0.5, n)]).tolist()

    def reference(row):
        return stats.norm.logpdf(row[2], intercept + 2 * row[0] - row[1], 0.5)

    return Case(name, model, m.RegressionTheta(intercept, [2, -1], 0.5), draw, reference)


def draw_exposed(rng, n):
    exposure = rng.uniform(0.5, 20, n)
    return list(zip(rng.poisson(0.7 * exposure).tolist(), exposure.tolist(), strict=True))


def draw_colours(rng, n):
    return rng.choice(list(COLOURS), n, p=list(COLOURS.values())).tolist()


def draw_gappy(rng, n):
    return [None if i % 5 == 3 else x for i, x in enumerate(rng.normal(1, 2, n).tolist())]


def gappy_reference(x):
    return 0.0 if x is None else stats.norm.logpdf(x, 1, 2)


def draw_mixed(rng, n):
    parts = zip(draw_gappy(rng, n), draw_exposed(rng, n), draw_colours(rng, n), strict=True)
    return [(x, *exposed, colour) for x, exposed, colour in parts]


def draw_trials(rng, n):
    trials = rng.integers(1, 30, n)
    return list(zip(rng.binomial(trials, 0.3).tolist(), trials.tolist(), strict=True))


def draw_words(rng, n):
    return rng.multinomial(rng.integers(1, 20, n), list(COLOURS.values())).tolist()


def draw_labelled(rng, n):
    rates = {"red": 2.0, "green": 9.0, "blue": 4.0}
    return [(colour, int(rng.poisson(rates[colour]))) for colour in draw_colours(rng, n)]


def whole_part(x):
    return math.floor(x)


def fraction(x):
    return x % 1


def draw_spent(rng, n):
    return [0.0 if i % 5 == 2 else x for i, x in enumerate(rng.gamma(2.5, 0.25, n).tolist())]


def spent_reference(x):
    return math.log(0.8) + stats.gamma.logpdf(x, 2.5, scale=0.25) if x else math.log(0.2)


CASES = [
    scipy_case("gaussian", m.Gaussian(), m.GaussianTheta(1, 2), stats.norm(1, 2)),
    scipy_case("gaussian_mean", m.GaussianMean(2), 1.0, stats.norm(1, 2)),
    scipy_case("poisson", m.Poisson(), 3.5, stats.poisson(3.5)),
    scipy_case("poisson_large", m.Poisson(), 250.0, stats.poisson(250)),
    scipy_case("bernoulli", m.Bernoulli(), 0.3, stats.bernoulli(0.3)),
    scipy_case("geometric", m.Geometric(), 0.3, stats.geom(0.3, loc=-1)),
    scipy_case("exponential", m.Exponential(), 4.0, stats.expon(scale=0.25)),
    scipy_case("gamma", m.Gamma(), m.GammaTheta(2.5, 4), stats.gamma(2.5, scale=0.25)),
    scipy_case(
        "full",
        m.MultivariateGaussian(3),
        m.MultivariateGaussianTheta([1, 2, 3], COVARIANCE),
        stats.multivariate_normal([1, 2, 3], COVARIANCE),
    ),
    scipy_case(
        "diagonal",
        m.MultivariateGaussian(2, "diagonal"),
        m.MultivariateGaussianTheta([1, 2], np.diag([2, 0.5])),
        stats.multivariate_normal([1, 2], [2, 0.5]),
    ),
    scipy_case(
        "spherical",
        m.MultivariateGaussian(2, "spherical"),
        m.MultivariateGaussianTheta([1, 2], 2 * np.eye(2)),
        stats.multivariate_normal([1, 2], 2),
    ),
    regression_case("regression", m.LinearRegression(2), 1.0),
    regression_case("regression_through_0", m.LinearRegression(2, intercept=False), 0.0),
    regression_case("regression_known_sd", m.LinearRegression(2, sd=0.5), 1.0),
    Case(
        "poisson_rate",
        m.PoissonRate(),
        0.7,
        draw_exposed,
        lambda row: stats.poisson.logpmf(row[0], 0.7 * row[1]),
    ),
    Case(
        "categorical", m.Categorical(COLOURS), COLOURS, draw_colours, lambda x: math.log(COLOURS[x])
    ),
    Case("missing", m.missing(m.Gaussian()), m.GaussianTheta(1, 2), draw_gappy, gappy_reference),
    scipy_case(
        "transformed",
        m.transformed(m.Gaussian(), math.log, minus_log, inverse=math.exp),
        m.GaussianTheta(0, 0.5),
        stats.lognorm(0.5),
    ),
    Case(
        "product",
        m.product(m.missing(m.Gaussian()), m.PoissonRate(), m.Categorical(COLOURS)),
        (m.GaussianTheta(1, 2), 0.7, COLOURS),
        draw_mixed,
        lambda row: (
            gappy_reference(row[0])
            + stats.poisson.logpmf(row[1], 0.7 * row[2])
            + math.log(COLOURS[row[3]])
        ),
    ),
    scipy_case("gaussian_variance", m.GaussianVariance(1), 2.0, stats.norm(1, 2)),
    scipy_case("negative_binomial", m.NegativeBinomial(2.5), 10.0, stats.nbinom(2.5, 0.2)),
    scipy_case("von_mises", m.VonMises(), m.VonMisesTheta(3, 2.5), stats.vonmises(2.5, loc=3)),
    Case("binomial", m.Binomial(), 0.3, draw_trials, lambda row: stats.binom.logpmf(*row, 0.3)),
    Case(
        "multinomial",
        m.Multinomial(3),
        tuple(COLOURS.values()),
        draw_words,
        lambda row: float(stats.multinomial.logpmf(row, sum(row), list(COLOURS.values()))),
    ),
    Case(
        "given",
        m.given(COLOURS, m.Poisson()),
        {"red": 2.0, "green": 9.0, "blue": 4.0},
        draw_labelled,
        lambda row: stats.poisson.logpmf(row[1], {"red": 2, "green": 9, "blue": 4}[row[0]]),
    ),
    Case(
        "both",
        m.both(m.on(whole_part, m.Poisson()), m.on(fraction, m.Gaussian())),
        (3.0, m.GaussianTheta(0.5, 0.3)),
        lambda rng, n: (rng.poisson(3, n) + rng.random(n)).tolist(),
        lambda x: stats.poisson.logpmf(x // 1, 3) + stats.norm.logpdf(x % 1, 0.5, 0.3),
    ),
    Case(
        "zero_inflated",
        m.zero_inflated(m.Gamma()),
        m.ZeroInflatedTheta(0.2, m.GammaTheta(2.5, 4)),
        draw_spent,
        spent_reference,
    ),
    scipy_case("exponential_family", RAYLEIGH, 4.0, stats.rayleigh(scale=2)),
]
