"""Estimators, users' criteria, an ``mle`` that does not maximise, and skipped rows."""

import math
import re
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from fmodel import Bic, DataWarning, Evidence, Penalty, models as m, run, with_mle
from fmodel.changepoint import _pruning, binary_segment, segment
from tests.changepoint.series import Uncompiled, X, failure, on_every_path, optimum

both = pytest.mark.parametrize("search", [segment, binary_segment])


@dataclass(frozen=True)
class PerParameter:
    nats: float

    def penalty(self, *, dof, n, cut):
        return self.nats * (dof + 1)


@both
def test_an_estimator_gives_the_thetas_and_moves_nothing(search):
    plain = run(search(X, m.Gaussian()))
    found = run(
        search(X, m.Gaussian(), estimator=lambda s: m.GaussianTheta(s.mean(), s.sd(ddof=1)))
    )
    assert (found.changes, found.cost) == (plain.changes, plain.cost)
    assert found.segments[0].theta.sd == pytest.approx(X[:22].std(ddof=1))
    assert "estimator must be a function" in failure(search(X, m.Gaussian(), estimator=3))


@both
def test_a_users_criterion_prices_a_change(search):
    xs = np.random.default_rng(0).normal(size=80)
    found = run(search(xs, m.GaussianMean(1), criterion=PerParameter(0.5)))
    assert len(found.changes) > 2
    fixed = run(search(xs, m.GaussianMean(1), criterion=Penalty(1)))
    assert (found.segments, found.cost) == (fixed.segments, pytest.approx(fixed.cost + 1))
    assert "PerParameter" in failure(search(xs, m.Gaussian(), criterion=PerParameter(math.nan)))


def _bernoulli_ll(n, t, p):
    return m.xlogy(t[0], p) + m.xlogy(n - t[0], 1 - p)


NO_MAXIMISERS = {
    "smoothed": with_mle(m.Bernoulli(), lambda s: (s.total() + 1) / (s.n + 2), dof=1),
    "shrunk": with_mle(m.Bernoulli(), lambda s: (s.mean() + 0.5) / 2, dof=1),
    "a family": m.exponential_family(
        features=lambda x: (x,), ll=_bernoulli_ll, mle=lambda n, t: (t[0] + 4) / (n + 8), dof=1
    ),
}


@pytest.mark.parametrize("name", NO_MAXIMISERS)
@pytest.mark.parametrize("seed", range(6))
def test_an_mle_that_does_not_maximise_still_gets_the_optimum(name, seed):
    rng, model = np.random.default_rng(seed), NO_MAXIMISERS[name]
    xs = rng.binomial(1, np.repeat(rng.random(6), [5, 10][seed % 2]))
    least = optimum(xs, model, Penalty(0.3), 1)
    for found in on_every_path(segment, xs, model, criterion=Penalty(0.3)):
        assert found.cost == pytest.approx(least)


def test_a_long_search_that_cannot_prune_says_why(monkeypatch):
    monkeypatch.setattr(_pruning, "_LONG", 50)
    with pytest.warns(DataWarning, match="does not maximise.*estimator="):
        run(segment([0, 0, 1] * 20, NO_MAXIMISERS["smoothed"]))


def test_an_mle_may_give_a_default_on_too_few_items():
    def mle(n, t):
        return (t[0] / n, t[1] / n - (t[0] / n) ** 2) if n > 2 else (0.0, 1.0)

    def ll(n, t, theta):
        mean, variance = theta
        return -(n * math.log(variance) + (t[1] - 2 * mean * t[0] + n * mean**2) / variance) / 2

    model = m.exponential_family(features=lambda x: (x, x * x), ll=ll, mle=mle, dof=2)
    xs = np.random.default_rng(0).normal(np.repeat(np.arange(40) % 2 * 9 + 9, 7))
    least = run(segment(xs, m.Gaussian())).changes
    assert [s.changes for s in on_every_path(segment, xs, model)] == [least] * 3


@pytest.mark.parametrize("criterion", [Bic(), Evidence()], ids=str)
def test_a_lawful_model_of_ones_own_is_pruned(criterion):
    calls = []

    class Counted(Uncompiled):
        def __post_init__(self):
            super().__post_init__()
            add = self.add_ss
            object.__setattr__(self, "add_ss", lambda s, xs: calls.append(1) or add(s, xs))

        def calibrated(self, xs):
            return replace(self, model=self.model.calibrated(xs))

    xs = np.random.default_rng(0).poisson(np.arange(300) // 10 % 2 * 30 + 2)
    assert len(run(segment(xs, Counted(m.Poisson()), criterion=criterion)).changes) == 29
    assert len(calls) < 15 * len(xs)


@both
def test_skipped_rows_are_counted_and_many_lost_cells_warn(search):
    rows = np.column_stack([X, -X[::-1]]) + np.random.default_rng(0).normal(size=(40, 2))
    model = m.missing(m.MultivariateGaussian(2))
    rows[1::4, 0] = np.nan
    with pytest.warns(DataWarning, match=r"10 of 40 rows \(25%\)"):
        found = run(search(rows, model))
    assert found.skipped == 10
    assert "40 items (10 skipped as missing)" in str(found)
    rows[1::4, 1] = np.nan
    with warnings.catch_warnings(action="error"):  # nothing is lost with an empty row
        assert run(search(rows, model)).skipped == 10


def test_results_keep_the_names_of_columns():
    frame = pd.DataFrame({"dose": np.arange(40) % 7, "response": X})
    found = run(segment(frame, m.LinearRegression(1)))
    assert "dose" in str(found)
    record = found.to_table()[0]
    assert list(record)[2:] == ["intercept", "dose", "sd"]
    assert record["dose"] == found.segments[0].theta.coefficients[0]


@pytest.mark.parametrize("seed", range(8))
def test_days_without_trade_are_no_segments(seed):
    rng = np.random.default_rng(seed)
    returns = rng.normal(0, np.where(np.arange(1800) < 900, 0.008, 0.014))
    returns[rng.choice(1800, 55, replace=False)] = 0
    for start in (125, 1430, 1690):
        returns[start : start + 3] = 0
    found = run(segment(returns, m.GaussianVariance()))
    assert min(s.theta for s in found.segments) > 0.002
    dead = np.r_[rng.normal(size=100), np.zeros(20), rng.normal(size=100)]
    assert run(segment(dead, m.GaussianVariance())).changes == (100, 120)


def test_a_nested_model_is_named_whole_in_the_title():
    rows = [("ab"[i % 2], i // 20) for i in range(40)]
    found = run(segment(rows, m.given(["a", "b"], NO_MAXIMISERS["a family"])))
    assert re.search(r"under given\(.'a', 'b'., exponential_family\);", str(found))


@pytest.mark.parametrize("changes", [None, 0, 1])
def test_costs_can_be_compared_between_models(changes):
    wins = 0
    for table in np.random.default_rng(0).normal(size=(20, 100, 6)):
        small = run(segment(table[:, -1], m.Gaussian(), changes=changes))
        wins += small.cost < run(segment(table, m.LinearRegression(5), changes=changes)).cost
    assert wins >= 18
