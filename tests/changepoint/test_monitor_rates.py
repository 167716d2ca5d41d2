"""``false_alarm_every`` against the false alarms of simulated streams."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from fmodel import models as m, run, with_mle
from fmodel.changepoint import monitor
from fmodel.core import present

EVERY = 500


def mean_run(model, draw, quiet=0, every=EVERY, alarms=120):
    """In units of what was asked."""
    rng = np.random.default_rng(0)
    start = run(monitor(model, false_alarm_every=every, quiet=draw(rng, quiet) if quiet else None))
    xs = draw(rng, alarms * every)
    return present(model, xs).sum() / every / len(start.step(xs)[1])


def normal(*columns):
    return lambda rng, n: rng.normal(size=(n, *columns))


def with_missing(*shares):
    def draw(rng, n):
        xs = rng.normal(size=(n, len(shares)))
        return np.where(rng.random(xs.shape) < shares, np.nan, xs)

    return m.product(*[m.missing(m.Gaussian())] * len(shares)), draw


def autoregressive(phi):
    return lambda rng, n: lfilter([1], [1, -phi], rng.normal(size=n + 100))[100:]


INDEPENDENT = {
    "mean": (m.GaussianMean(1), normal()),
    "gaussian": (m.Gaussian(), normal()),
    "poisson": (m.Poisson(), lambda rng, n: rng.poisson(5, n)),
    "rare": (m.Poisson(), lambda rng, n: rng.poisson(0.1, n)),
    "coin": (m.Bernoulli(), lambda rng, n: rng.random(n) < 0.3),
    "waits": (m.Exponential(), lambda rng, n: rng.exponential(size=n)),
    "spread": (m.GaussianVariance(), normal()),
    "labels": (m.Categorical(range(4)), lambda rng, n: rng.integers(4, size=n)),
    "product": (
        m.product(m.Gaussian(), m.Poisson()),
        lambda rng, n: np.column_stack([rng.normal(size=n), rng.poisson(5, n)]),
    ),
    "mostly missing": with_missing(0.8, 0.8),
    "one sparse column": with_missing(0, 0.9),
    "one empty column": with_missing(0, 1),
    "groups": (
        m.given(range(3), m.Gaussian()),
        lambda rng, n: np.column_stack([rng.integers(3, size=n), rng.normal(size=n)]),
    ),
    "plane": (m.MultivariateGaussian(2), normal(2)),
    "regression": (m.LinearRegression(2), normal(3)),
    "known sd": (m.LinearRegression(2, sd=1), normal(3)),
}


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_items_raise_false_alarms_as_often_as_was_asked(name):
    assert 0.5 < mean_run(*INDEPENDENT[name]) < 4


RARE = {
    "counts": (m.Poisson(), lambda rng, n: rng.poisson(0.01, n)),
    "flags": (m.Bernoulli(), lambda rng, n: rng.random(n) < 0.02),
    "labels": (m.Categorical(range(3)), lambda rng, n: rng.choice(3, n, p=[0.98, 0.01, 0.01])),
    "columns": (m.product(*[m.Bernoulli()] * 3), lambda rng, n: rng.random((n, 3)) < 0.01),
    "a dead column": (
        m.product(m.Poisson(), m.Bernoulli()),
        lambda rng, n: np.c_[rng.poisson(5, n), np.zeros(n)],
    ),
}


@pytest.mark.parametrize("name", RARE)
def test_the_rate_holds_for_rare_events(name):
    assert 0.7 < mean_run(*RARE[name], every=1500, alarms=50) < 3


def test_the_threshold_comes_back_when_events_stop_being_rare():
    rng = np.random.default_rng(3)
    xs = rng.poisson(np.repeat([0.01, 5], [5000, 40_000]))
    alarms = run(monitor(m.Poisson(), false_alarm_every=2000)).step(xs)[1]
    assert 8 <= sum(alarm.at > 5010 for alarm in alarms) <= 40


HEAVY = {
    "t": lambda rng, n: rng.standard_t(3, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
}


@pytest.mark.parametrize("name", HEAVY)
@pytest.mark.parametrize("model", [m.GaussianMean(1), m.Gaussian()], ids=repr)
def test_heavy_tails_keep_the_rate_without_quiet_data(model, name):
    """How well one stream shows its tail is a matter of luck, so several are pooled."""
    start = run(monitor(model, false_alarm_every=2000))
    streams = (HEAVY[name](np.random.default_rng(seed), 40_000) for seed in range(3))
    assert 0.5 < 60 / sum(len(start.step(xs)[1]) for xs in streams) < 4


def sparse(share, draw):
    return lambda rng, n: (rng.random(n) < share) * draw(rng, n)


TIED = {
    "90% zeros": sparse(0.1, lambda rng, n: rng.exponential(size=n)),
    "both signs": sparse(0.1, normal()),
    "far from zero": sparse(0.1, lambda rng, n: rng.normal(10, size=n)),
    "99% zeros": sparse(0.01, lambda rng, n: rng.lognormal(size=n)),
    "flags": sparse(0.02, lambda rng, n: 1.0),
    "small counts": lambda rng, n: 1.0 * rng.poisson(0.3, n),
    "spikes": lambda rng, n: rng.normal(sparse(0.1, HEAVY["lognormal"])(rng, n), 0.01),
}


@pytest.mark.parametrize("quiet", [0, 300, 3000])
@pytest.mark.parametrize("name", TIED)
@pytest.mark.parametrize("model", [m.GaussianMean(1), m.Gaussian()], ids=repr)
def test_ties_and_spikes_raise_no_more_false_alarms_than_were_asked(model, name, quiet):
    known, live = np.split(TIED[name](np.random.default_rng(1), quiet + 20_000), [quiet])
    start = run(monitor(model, false_alarm_every=2000, quiet=known if quiet else None))
    assert len(start.step(live)[1]) <= 2 * 10


@pytest.mark.parametrize(
    ("change", "delay"),
    [
        (lambda xs: xs + 1, 15),
        (lambda xs: 10 * xs, 100),
        (lambda xs: xs + xs[::-1] + np.roll(xs, 500), 400),
        (lambda xs: 0 * xs, 1500),
    ],
    ids=["level", "size", "rate", "none left"],
)
def test_a_change_in_a_sparse_column_is_told(change, delay):
    quiet, live = np.split(TIED["90% zeros"](np.random.default_rng(2), 5000), [3000])
    assert run(monitor(m.Gaussian(), quiet=quiet)).step(change(live))[1][0].at < delay


QUIET = {
    "independent": (m.GaussianMean(1), normal()),
    "wrong sd": (m.GaussianMean(100), normal()),
    "autoregressive": (m.GaussianMean(1), autoregressive(0.8)),
    "autoregressive, sd unknown": (m.Gaussian(), autoregressive(0.5)),
    "heavy tails": (m.GaussianMean(1), lambda rng, n: rng.standard_t(3, n)),
    "coarse rounding": (m.Gaussian(), lambda rng, n: rng.normal(0, 0.6, n).round()),
    "very rare": (m.Poisson(), lambda rng, n: rng.poisson(0.01, n)),
    "unknown shape": (m.NegativeBinomial(), lambda rng, n: rng.negative_binomial(2, 0.2, n)),
    "mostly missing": with_missing(0.8, 0.8),
    "one part autoregressive": (
        m.product(m.GaussianMean(1), m.Poisson()),
        lambda rng, n: np.column_stack([autoregressive(0.7)(rng, n), rng.poisson(5, n)]),
    ),
}


@pytest.mark.parametrize("name", QUIET)
def test_quiet_data_keeps_the_rate_for_noise_that_the_model_does_not_describe(name):
    assert 0.5 < mean_run(*QUIET[name], quiet=4000) < 4


@pytest.mark.parametrize("quiet", [0, 1000])
@pytest.mark.parametrize("phi", [0.5, 0.99])
@pytest.mark.parametrize("model", [m.GaussianMean(1), m.Gaussian()], ids=repr)
def test_autocorrelation_is_learnt_with_or_without_quiet_data(model, phi, quiet):
    assert 0.5 < mean_run(model, autoregressive(phi), quiet, alarms=30) < 8


def test_a_tail_is_extrapolated_past_the_quiet_data():
    """Resampling alone gives about one false alarm for each length of the quiet data."""
    alarms = 0
    for seed in range(5):
        quiet, live = np.split(np.random.default_rng(seed).standard_t(3, 20_500), [500])
        start = run(monitor(m.GaussianMean(1), false_alarm_every=20_000, quiet=quiet))
        alarms += len(start.step(live)[1])
    assert alarms <= 10


def test_a_model_with_no_float_form_gets_the_same_threshold():
    quiet = np.random.default_rng(1).poisson(5, 300).repeat(3)
    ours, theirs = (
        run(monitor(model, false_alarm_every=100, quiet=quiet)).threshold
        for model in (m.Poisson(), with_mle(m.Poisson(), m.Poisson().mle, dof=1))
    )
    assert theirs == pytest.approx(ours)
    assert ours > 2 * run(monitor(m.Poisson(), false_alarm_every=100)).threshold


def test_quiet_data_with_no_events_leaves_the_threshold_of_independent_items():
    start = run(monitor(m.Poisson(), false_alarm_every=200, quiet=[0] * 200))
    assert start.threshold == run(monitor(m.Poisson(), false_alarm_every=200)).threshold


def test_quiet_data_that_follows_the_model_seldom_moves_the_threshold():
    def threshold(quiet):
        return run(monitor(m.GaussianMean(1), false_alarm_every=300, quiet=quiet)).threshold

    quiets = np.random.default_rng(4).normal(size=(6, 1000))
    assert sum(threshold(quiet) == threshold(None) for quiet in quiets) >= 5


def test_the_seed_fixes_the_threshold_and_the_model_is_calibrated():
    quiet = np.random.default_rng(2).normal(size=200).round(1).repeat(2)
    a, b, c = (
        run(monitor(m.Gaussian(), false_alarm_every=200, quiet=quiet, seed=s)) for s in (0, 0, 1)
    )
    assert a == b != c
    assert (a.model, a.seen) == (m.Gaussian().calibrated(quiet), 0)


def test_ordinary_use_compiles_nothing():
    code = """
import sys, numpy as np
from fmodel import models as m, run
from fmodel.changepoint import monitor
xs = np.random.default_rng(0).normal(size=20_000)
for model in m.GaussianMean(1), m.Gaussian():
    run(monitor(model, quiet=xs[:1000])).step(xs)[0].step([0.5])
print("numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(("name", "mean"), [("binomial", (1, 0.05)), ("poisson", (0.3,))])
def test_model_for_keeps_the_rate_on_flags_and_counts(name, mean):
    def draw(rng, n):
        return pd.DataFrame({"x": getattr(rng, name)(*mean, size=n)})

    assert 0.5 < mean_run(m.model_for(draw(np.random.default_rng(1), 3000)), draw, alarms=40) < 4
