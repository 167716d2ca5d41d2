import math
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import stats

from fmodel import Description, Model, models as m
from fmodel.laws import check_laws
from fmodel.laws._laws import LAWS
from fmodel.mixture import Bell
from tests.user_models import normal_ll, powers
from tests.wrappers import Forwarding

reals, sizes = st.floats(-1e6, 1e6), st.floats(1e-3, 1e3)
counts, chances = st.integers(0, 1000), st.floats(0, 1)
gaussians = st.builds(m.GaussianTheta, reals, sizes)
lines = st.builds(m.RegressionTheta, reals, st.tuples(reals, reals), sizes)
mild = st.floats(0.2, 5)
slopes = st.builds(m.GlmTheta, mild, st.tuples(mild))
labels, shares = st.sampled_from("ab"), chances.map(lambda p: {"a": p, "b": 1 - p})


def planes(correlation):
    def theta(mean, a, b, r):
        return m.MultivariateGaussianTheta(mean, [[a * a, r * a * b], [r * a * b, b * b]])

    return st.builds(theta, st.tuples(reals, reals), sizes, sizes, correlation)


@pytest.mark.parametrize(
    ("model", "xs", "thetas"),
    [
        (m.Gaussian(), reals, gaussians),
        (m.GaussianMean(2), reals, reals),
        (m.Poisson(), counts, st.floats(0, 1e3)),
        (m.PoissonRate(), st.tuples(counts, sizes), sizes),
        (m.Bernoulli(), st.booleans(), chances),
        (m.Geometric(), counts, st.floats(1e-3, 1)),
        (m.Exponential(), st.floats(0, 1e6), sizes),
        (m.Gamma(), sizes, st.builds(m.GammaTheta, sizes, sizes)),
        (m.Categorical("ab"), labels, shares),
        (m.MultivariateGaussian(2), st.tuples(reals, reals), planes(st.floats(-0.9, 0.9))),
        (m.MultivariateGaussian(2, "diagonal"), st.tuples(reals, reals), planes(st.just(0))),
        (
            m.MultivariateGaussian(2, "spherical"),
            st.tuples(reals, reals),
            st.builds(
                lambda mean, sd: m.MultivariateGaussianTheta(mean, sd * sd * np.eye(2)),
                st.tuples(reals, reals),
                sizes,
            ),
        ),
        (m.LinearRegression(2), st.tuples(reals, reals, reals), lines),
        (m.GaussianVariance(1), reals, sizes),
        (m.NegativeBinomial(2.5), counts, sizes),
        (m.Binomial(), st.tuples(counts, counts).map(sorted), chances),
        (m.Multinomial(2), st.tuples(counts, counts), chances.map(lambda p: (p, 1 - p))),
        (m.VonMises(), st.floats(-10, 10), st.builds(m.VonMisesTheta, st.floats(-4, 4), sizes)),
        (m.Weibull(), st.tuples(sizes, st.booleans()), st.builds(m.WeibullTheta, mild, sizes)),
        (m.LogisticRegression(1), st.tuples(mild, st.booleans()), slopes),
        (m.PoissonRegression(1), st.tuples(mild, counts), slopes),
        (
            m.zero_inflated(m.Exponential()),
            st.just(0) | sizes,
            st.builds(m.ZeroInflatedTheta, chances, sizes),
        ),
        (m.on(len, m.Poisson()), st.text(), sizes),
        (
            m.both(m.on(len, m.Poisson()), m.on(str.isupper, m.Bernoulli())),
            st.text(),
            st.tuples(sizes, chances),
        ),
        (
            m.given("ab", m.Gaussian()),
            st.tuples(labels, reals),
            st.fixed_dictionaries({"a": gaussians, "b": gaussians}),
        ),
        (
            m.model_for({"size": [1.5], "kind": ["a"], "new": [True]}),
            st.tuples(st.none() | reals, st.none() | st.just("a"), st.booleans()),
            st.fixed_dictionaries({"size": gaussians, "kind": st.just({"a": 1.0}), "new": chances}),
        ),
        (m.missing(m.Gaussian()), st.none() | reals, gaussians),
        (m.transformed(m.Gaussian(), math.log, lambda x: -math.log(x)), sizes, gaussians),
        (
            m.product(m.missing(m.Gaussian()), m.PoissonRate(), m.Categorical("ab")),
            st.tuples(st.none() | reals, counts, sizes, labels),
            st.tuples(gaussians, sizes, shares),
        ),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "ss") else "",
)
def test_every_built_in_model_is_lawful(model, xs, thetas):
    assert check_laws(model, xs, thetas, max_examples=20) is None


@dataclass(frozen=True)
class Broken:
    """A Poisson with one member replaced."""

    member: str
    replacement: object

    def __getattr__(self, name):
        return self.replacement if name == self.member else getattr(POISSON, name)


POISSON = m.Poisson().calibrated([1, 2])
BREAKAGES = {
    "ll is the sum of lpr": ("ll", lambda s, rate: POISSON.ll(s, rate) + s.total(1)),
    "add agrees with ss": ("add_ss", lambda s, xs: POISSON.add_ss(s, xs[:2])),
    "remove undoes add": ("remove_ss", lambda s, xs: s),
    "merge is associative": ("merge_ss", lambda a, b: POISSON.merge_ss(POISSON.merge_ss(a, a), b)),
    "merge agrees with add": ("merge_ss", lambda a, b: a),
    "no theta beats the mle": ("mle", lambda s: POISSON.mle(s) * 1.01),
    "whole-number weights equal repeats": ("weighted_ss", lambda xs, weights: POISSON.ss(xs)),
    "lprs agrees with lpr": ("lprs", lambda rate, xs: np.exp(POISSON.lprs(rate, xs))),
    "samples are possible and reproducible": ("sample", lambda rate, size, rng: [-1] * size),
    "samples follow lpr": ("sample", lambda rate, size, rng: rng.poisson(1.3 * rate, size)),
    "the probabilities sum to 1": ("lprs", lambda rate, xs: POISSON.lprs(rate, xs) + 0.01),
    "dof counts the free parameters": ("dof", 7),
    "a message is no shorter than its data": ("message_length", lambda s: 0.0),
    "calibration leaves ll unchanged": ("calibrated", lambda xs: m.Geometric()),
    "a skipped item changes nothing": ("present", lambda xs: np.equal(xs, 0)),
    "scaling by a whole number repeats the items": ("scale_ss", lambda s, factor: s),
    "scaling multiplies ll": ("scale_ss", lambda s, factor: POISSON.scale_ss(s, round(factor))),
    "no data has an evidence of 1": ("log_evidence", lambda s: -1.0),
    "no item is likelier than at its own mle": ("log_evidence", lambda s: 0.0),
    "the posterior mean rules nothing out": ("posterior_mean", lambda s: 0.0),
    "centring changes the prior alone": ("centred_on", lambda s: m.Geometric()),
}


class Scaled(Forwarding):
    """Its stack is of other items."""

    def calibrated(self, xs):
        return self

    def stack(self, xs):
        return self.inner.stack([2 * x for x in xs])


class Unweighed(Forwarding):
    def calibrated_on(self, xs, weights):
        return self.inner.calibrated(xs)


class Forgetful(Forwarding):
    def prepared(self, xs):
        return list(xs)[::-1]

    def ss(self, xs):
        return self.inner.ss(xs)


class Misdescribed(Forwarding):
    description = Description("labels", labels=(0, 1))


class Halved(Forwarding):
    def shares(self, xs):
        return self.inner.shares(xs[::2])


class Misdistributed(Forwarding):
    description = Description("counts", distribution=lambda rates: stats.poisson(np.add(rates, 1)))


class Belled(Forwarding):
    def bell(self, rate):
        return Bell(0.0, np.array([rate]), np.eye(1))


BROKEN_WRAPPERS = {
    "the described distribution is that of lpr": Misdistributed(POISSON),
    "the bell is lpr": Belled(POISSON),
    "a stack agrees with the statistic": Scaled(POISSON),
    "a description fits the model": Misdescribed(POISSON),
    "the parts add up to the whole": Halved(m.missing(POISSON)),
    "calibration heeds weights": Unweighed(m.Poisson()),
    "preparing a batch changes no item": Forgetful(POISSON),
}


@pytest.mark.parametrize("law", LAWS, ids=lambda law: law.name)
def test_each_law_catches_a_model_that_breaks_it(law, monkeypatch):
    monkeypatch.setattr("fmodel.laws._check.LAWS", [law])
    model = BROKEN_WRAPPERS.get(law.name) or Broken(*BREAKAGES[law.name])
    if law.needs in ("message_length", "log_evidence", "posterior_mean", "centred_on"):
        model = type("Uncalibrated", (Broken,), {"calibrated": lambda self, xs: self})(
            *BREAKAGES[law.name]
        )
    with pytest.raises(AssertionError, match=f'"{law.name}" fails'):
        check_laws(model, st.integers(0, 9), st.floats(0.1, 1))


def test_a_model_may_refuse_a_posterior_mean_that_doubles_cannot_hold(monkeypatch):
    laws = [law for law in LAWS if law.needs == "posterior_mean"]
    monkeypatch.setattr("fmodel.laws._check.LAWS", laws)
    rows = st.sampled_from([(0.0, 0.0), (0.0, 1e-283)])
    assert check_laws(m.MultivariateGaussian(2), rows, planes(st.just(0))) is None


def test_a_failure_shows_the_smallest_example():
    with pytest.raises(AssertionError, match=r"xs = \[\]\s+ys = \[0\]\n"):
        check_laws(Broken(*BREAKAGES["remove undoes add"]), counts, sizes, max_examples=10)


def test_sums_of_floats_need_a_tolerance_and_still_fail_on_hostile_values():
    def ss(xs):
        return np.array([len(xs), sum(xs)])

    model = Model(
        lpr=lambda rate, x: math.log(rate) - rate * x,
        ss=ss,
        ll=lambda s, rate: s[0] * math.log(rate) - rate * s[1],
        add_ss=lambda s, xs: s + ss(xs),
        remove_ss=lambda s, xs: s - ss(xs),
    )
    friendly, hostile = st.sampled_from([0.1, 0.2, 0.7]), st.sampled_from([1.0, 1e20])
    check_laws(model, friendly, sizes, tolerance=1e-9)
    for xs, tolerance in [(friendly, 0), (hostile, 1e-9)]:
        with pytest.raises(AssertionError, match="remove undoes add"):
            check_laws(model, xs, sizes, tolerance=tolerance)


def test_a_textbook_spread_need_not_have_an_mle_for_one_value():
    def mle(n, t):
        return t[0] / n, t[1] / n - (t[0] / n) ** 2

    model = m.exponential_family(features=powers, ll=normal_ll, mle=mle, dof=2)
    assert check_laws(model, counts, st.tuples(reals, sizes), max_examples=20) is None


def normal(divisor=math.tau**0.5, **options):
    def lpr(theta, x):
        return -np.log(divisor * theta[1]) - ((x - theta[0]) / theta[1]) ** 2 / 2

    def fit(xs, weights):
        mean = np.average(xs, weights=weights)
        return mean, np.average((xs - mean) ** 2, weights=weights) ** 0.5

    return m.from_lpr(lpr, fit=fit, vectorised=True, **{"dof": 2, "support": "reals", **options})


def flat_draws(theta, size, rng):
    """They have the right mean and sd."""
    return theta[0] + theta[1] * 3**0.5 * rng.uniform(-1, 1, size)


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (normal(dof=1), "moves in 2 independent ways"),
        (normal(dof=3), "only 2 numbers"),
        (normal(divisor=1), "adds up to 2.507 over the reals"),
        (normal(sample=flat_draws), "of the draws are"),
        (normal(sample=lambda t, size, rng: rng.normal(t[0], t[1] ** 2, size)), "far likelier"),
        (normal(sample=lambda t, size, rng: rng.normal(*t, size)), None),
    ],
)
def test_the_laws_of_a_distribution_of_reals(model, complaint, monkeypatch):
    names = ("samples follow lpr", "the probabilities sum to 1", "dof counts the free parameters")
    monkeypatch.setattr("fmodel.laws._check.LAWS", [law for law in LAWS if law.name in names])
    with pytest.raises(AssertionError, match=complaint) if complaint else nullcontext():
        assert check_laws(model, st.integers(0, 9), st.tuples(reals, mild), max_examples=20) is None
