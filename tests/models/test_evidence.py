"""The evidence is the likelihood integrated over the prior, and its predictive sums to 1."""

import itertools
import math

import numpy as np
import pytest
from scipy import integrate, special, stats

from fmodel import Bayesian, CapabilityError, Scalable, models as m
from fmodel._engine import log_predictive
from fmodel.core import calibrate
from tests.models.registry import CASES

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
CLASS_ITEMS, ITEMS, RATE_SHAPE, ROOT_SHARE = 0.5, 2.0, 1.0, 0.1  # stored models rely on these
COUNTS, TIMES = [3, 0, 7, 2, 4, 1], [0.5, 2.25, 1.0, 4.0, 0.75]
TRIALS, EXPOSED = [(1, 4), (6, 9), (0, 3)], [(3, 2.0), (9, 4.5), (0, 0.5)]


def negative_binomial_prior(mean, shape=2.5):
    a, b = 1 + RATE_SHAPE * (1 + shape / mean), RATE_SHAPE * (1 + mean / shape)
    return stats.betaprime(b, a, scale=shape)


def beta(mean):
    return stats.beta(CLASS_ITEMS * mean, CLASS_ITEMS * (1 - mean))


@pytest.mark.parametrize(
    ("model", "xs", "prior", "theta_of"),
    [
        (m.Poisson(), COUNTS, stats.gamma(RATE_SHAPE, scale=17.5 / 6.5 / RATE_SHAPE), float),
        (m.PoissonRate(), EXPOSED, stats.gamma(RATE_SHAPE, scale=12.5 / 7 / RATE_SHAPE), float),
        (m.Bernoulli(), [1, 0, 1, 1], beta(3.5 / 5), float),
        (m.Binomial(), TRIALS, beta(7.5 / 17), float),
        (m.Multinomial(2), [(1, 3), (6, 3)], beta(7.5 / 14), lambda p: (p, 1 - p)),
        (m.Categorical("ab"), list("abaa"), beta(3.5 / 5), lambda p: {"a": p, "b": 1 - p}),
        (m.Geometric(), COUNTS, stats.beta(ITEMS, ITEMS * 17.5 / 6.5), float),
        (m.NegativeBinomial(2.5), COUNTS, negative_binomial_prior(17.5 / 6.5), float),
        (m.Exponential(), TIMES, stats.gamma(ITEMS, scale=1 / (ITEMS * 1.7)), float),
        (
            m.GaussianVariance(),
            TIMES,
            stats.invgamma(ITEMS / 2, scale=ITEMS / 2 * 4.575),
            math.sqrt,
        ),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "ss") else "",
)
def test_a_closed_form_is_the_integral(model, xs, prior, theta_of):
    model = model.calibrated(xs)
    s = model.ss(xs[1:])
    area, _ = integrate.quad(lambda u: math.exp(model.ll(s, theta_of(prior.ppf(u)))), 0, 1)
    assert model.log_evidence(s) == pytest.approx(math.log(area), abs=1e-6)


def log_area(log_density, *axes):
    values = log_density(*np.meshgrid(*axes, indexing="ij"))
    return special.logsumexp(values) + sum(math.log(axis[1] - axis[0]) for axis in axes)


@pytest.mark.parametrize("n", [1, 5, 200])
@pytest.mark.parametrize("shape", [0.3, 3, 40])
def test_the_gammas_evidence_is_the_double_integral(shape, n):
    xs = np.random.default_rng(n).gamma(shape, 2, 200)
    model = m.Gamma().calibrated(xs)

    def area(size, total, logs):
        def log_density(u, v):
            k, rate = np.exp(u), np.exp(u + v) * size / total
            return (
                size * (k * (u + v + math.log(size / total)) - special.gammaln(k))
                + k * logs
                - rate * total
                + u / 2
            )

        reach = 20 / math.sqrt(size)
        heavy = np.sinh(np.linspace(-13, 6, 1500)) * 0.1
        return special.logsumexp(
            [
                log_area(
                    lambda u, v=v: log_density(u, v),
                    math.log(shape) + np.linspace(-reach, reach / 2, 400),
                )
                for v in heavy
            ]
            + np.log(np.gradient(heavy))
        )

    prior = np.array([ITEMS, ITEMS * xs.mean(), ITEMS * np.log(xs).mean()])
    seen = np.array([n, xs[:n].sum(), np.log(xs[:n]).sum()])
    expected = area(*(prior + seen)) - area(*prior) - seen[2]
    assert model.log_evidence(model.ss(xs[:n])) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("n", [1, 5, 200])
@pytest.mark.parametrize("concentration", [0.01, 2, 30])
def test_the_von_mises_evidence_is_the_double_integral(concentration, n):
    xs = np.random.default_rng(n).vonmises(1, concentration, 200)
    model = m.VonMises().calibrated(xs)

    def area(size, cosines, sines):
        def log_density(u, mean):
            k, along = np.exp(u), cosines * np.cos(mean) + sines * np.sin(mean)
            return k * (along - size) - size * np.log(special.i0e(k)) + 2 * u

        return log_area(log_density, np.linspace(-9, 7, 800), np.arange(1000) * math.tau / 1000)

    prior = np.array([ITEMS, ITEMS * np.cos(xs).mean(), ITEMS * np.sin(xs).mean()])
    seen = np.array([n, np.cos(xs[:n]).sum(), np.sin(xs[:n]).sum()])
    expected = area(*(prior + seen)) - area(*prior) - n * math.log(math.tau)
    assert model.log_evidence(model.ss(xs[:n])) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("model", "xs", "outcomes"),
    [
        (m.Poisson(), COUNTS, range(300)),
        (m.NegativeBinomial(), COUNTS, range(3000)),
        (m.Geometric(), COUNTS, range(3000)),
        (m.Bernoulli(), [1, 1], [0, 1]),
        (m.Categorical("abc"), list("aab"), "abc"),
        (m.Binomial(), TRIALS, [(k, 7) for k in range(8)]),
        (
            m.Multinomial(3),
            [(1, 0, 2)],
            [x for x in itertools.product(range(5), repeat=3) if sum(x) == 4],
        ),
        (m.given("ab", m.Poisson()), [("a", 3), ("b", 9)], [("a", k) for k in range(300)]),
    ],
)
def test_the_predictive_sums_to_one(model, xs, outcomes):
    model = model.calibrated(xs)
    total = np.exp(log_predictive(model, model.ss(xs), list(outcomes))).sum()
    assert total == pytest.approx(1, abs=1e-9)


@every_case
def test_the_predictive_of_many_items_is_a_ratio_of_evidences(case):
    xs = case.draw(np.random.default_rng(0), 30)
    model = calibrate(case.model, xs)
    model, s = model.centred_on(model.ss(xs[:10])), model.ss(xs[:20])
    expected = [model.log_evidence(model.add_ss(s, [x])) - model.log_evidence(s) for x in xs[20:]]
    assert log_predictive(model, s, xs[20:]) == pytest.approx(expected, abs=1e-7)


@every_case
def test_much_data_outweighs_the_prior(case):
    xs = case.draw(np.random.default_rng(1), 4000)
    model = calibrate(case.model, xs[:20])
    s = model.ss(xs)
    best = model.ll(s, model.mle(s))
    assert best - 0.5 < model.ll(s, model.posterior_mean(s)) <= best
    assert best - (model.dof + 1) * math.log(4000) < model.log_evidence(s) < best


@every_case
def test_whole_weights_give_the_prior_of_repeated_items(case):
    rng = np.random.default_rng(2)
    xs, weights = case.draw(rng, 30), rng.integers(0, 4, 30)
    repeated = [x for x, weight in zip(xs, weights, strict=True) for _ in range(weight)]
    a, b = calibrate(case.model, xs, weights.astype(float)), calibrate(case.model, repeated)
    assert a.log_evidence(a.ss(xs[:5])) == pytest.approx(b.log_evidence(b.ss(xs[:5])), rel=1e-9)


@pytest.mark.parametrize("model", [m.Exponential(), m.Gamma(), m.GaussianVariance(), m.Gaussian()])
@pytest.mark.parametrize("unit", [1e-100, 1e-3, 1e150])
def test_units_change_the_evidence_by_the_jacobian_alone(model, unit):
    xs = np.random.default_rng(3).gamma(3, 2, 50)
    a, b = model.calibrated(xs), model.calibrated(xs * unit)
    expected = a.log_evidence(a.ss(xs[:9])) - 9 * math.log(unit)
    assert b.log_evidence(b.ss(xs[:9] * unit)) == pytest.approx(expected, abs=1e-6)


def test_centring_moves_the_prior_and_keeps_its_strength():
    model = m.Categorical("abc").calibrated(list("abc"))
    for _ in range(20):
        model = model.centred_on(model.ss(["a"] * 1000))
    empty = model.ss([])
    assert model.posterior_mean(empty)["a"] > 1 - ROOT_SHARE
    assert model.posterior_mean(empty)["b"] > 0.005
    assert model.posterior_mean(model.ss(["b"] * 50))["b"] > 50 / (50 + CLASS_ITEMS)


@every_case
def test_every_built_in_model_is_bayesian_and_scalable(case):
    assert isinstance(case.model, Bayesian)
    assert isinstance(case.model, Scalable)


def test_a_prior_with_units_needs_calibration():
    with pytest.raises(CapabilityError, match=r"calibrated\(xs\).log_evidence"):
        m.Poisson().log_evidence(m.Poisson().ss([1]))
    assert m.Bernoulli().log_evidence(m.Bernoulli().ss([1])) == pytest.approx(math.log(0.5))
