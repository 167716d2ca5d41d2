"""Each fast search reaches the optimum of a slower and plainer one."""

import math
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, strategies as st

from fmodel import Bic, Mml, Penalty, models as m, run
from fmodel.changepoint import segment
from fmodel.changepoint._kernels import _compiled as _compiled
from fmodel.changepoint._problem import problem_of
from fmodel.changepoint._profile import heads
from fmodel.changepoint._segment import best_cuts
from fmodel.core._outcome import silent
from fmodel.datasets import nile
from tests import user_models as users
from tests.changepoint.series import Uncompiled, cost_of, optimum, with_changes
from tests.models.registry import CASES

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def criteria(model):
    return [Penalty(1.5), *([Mml()] if hasattr(model, "message_length") else [])]


@pytest.fixture
def restless(monkeypatch):
    """Prune every other step, so that short series meet every part of the compiled search."""
    rules_for = _compiled.rules_for
    monkeypatch.setattr(_compiled, "rules_for", lambda *a: rules_for(*a)._replace(period=2))


@every_case
def test_both_searches_equal_optimal_partition(case, restless):
    xs = with_changes(case, np.random.default_rng(0), 18, parts=3)
    for criterion, min_size in zip(criteria(case.model), [2, 3], strict=False):
        least = optimum(xs, case.model, criterion, min_size)
        for model in (case.model, Uncompiled(case.model)):
            found = run(segment(xs, model, criterion=criterion, min_size=min_size))
            assert found.cost == pytest.approx(least, abs=1e-6)


SCALARS = [m.Gaussian(), m.GaussianMean(1), m.Poisson(), m.Exponential(), m.Geometric()]


@given(
    st.lists(st.integers(0, 4), min_size=1, max_size=24),
    st.sampled_from(SCALARS),
    st.sampled_from([Penalty(0), Penalty(0.05), Penalty(1), Mml()]),
    st.data(),
)
def test_ties_and_every_min_size(xs, model, criterion, data):
    min_size = data.draw(st.integers(1, len(xs)))
    least = optimum(xs, model, criterion, min_size)
    for either in (model, Uncompiled(model)):
        found = run(segment(xs, either, criterion=criterion, min_size=min_size))
        assert found.cost == pytest.approx(least, abs=1e-7)
        assert min(s.stop - s.start for s in found.segments) >= min_size


@given(st.lists(st.integers(0, 6), min_size=6, max_size=9), st.sampled_from(SCALARS), st.data())
def test_a_fixed_count_equals_brute_force(xs, model, data):
    n, min_size = len(xs), data.draw(st.integers(1, 3))
    k = data.draw(st.integers(0, n // min_size - 1))
    calibrated = model.calibrated(xs)
    cost = cost_of(calibrated, Bic())
    costs = {
        (a, b): cost(calibrated.ss(xs[a:b])) for b in range(n + 1) for a in range(b - min_size + 1)
    }
    ways = (pairwise([0, *cuts, n]) for cuts in combinations(range(1, n), k))
    least = min(sum(costs.get(span, math.inf) for span in way) for way in ways)
    for either in (model, Uncompiled(model)):
        found = run(segment(xs, either, criterion=Penalty(2), changes=k, min_size=min_size))
        assert (len(found.changes), found.cost) == (k, pytest.approx(least + 2 * k, abs=1e-7))


def assert_unpruned_optimum(xs, model, criterion, min_size):
    """Against the dynamic programme over the compiled cost of every segment."""
    problem = problem_of("segment", xs, model, criterion, None, min_size, None)
    n = problem.series.n
    costs, best = np.full((n + 1, n + 1), np.inf), np.zeros(n + 1)
    for s in range(n):
        costs[s, s:] = heads(problem, s, n)
    for t in range(1, n + 1):
        best[t] = (best[:t] + costs[:t, t]).min() + problem.penalty

    def total(problem, penalty):
        return sum(costs[span] + penalty for span in pairwise([0, *best_cuts(problem, silent), n]))

    assert total(problem, problem.penalty) == pytest.approx(best[n], abs=1e-6)
    best = costs[0]
    for _ in range(3):
        best = (best[:, None] + costs).min(axis=0)
    fixed = problem_of("segment", xs, model, criterion, 3, min_size, None)
    assert total(fixed, 0) == pytest.approx(best[n], abs=1e-6)


@every_case
def test_pruning_and_sleep_lose_nothing_on_longer_series(case):
    rng = np.random.default_rng(1)
    for criterion in [Penalty(4), *criteria(case.model)[1:]]:
        for xs in (case.draw(rng, 300), with_changes(case, rng, 300)):
            assert_unpruned_optimum(xs, case.model, criterion, int(rng.choice([1, 2, 5, 21])))


@pytest.mark.parametrize("seed", range(12))
def test_nor_on_rounded_series_with_slight_changes(seed, restless):
    rng = np.random.default_rng(seed)
    xs = np.abs(np.round(rng.normal(np.repeat(rng.normal(1, 0.6, 6), 30), rng.uniform(0.3, 2))))
    criterion = [Penalty(0.7), Penalty(3), Mml()][seed % 3]
    for model in SCALARS:
        assert_unpruned_optimum(xs, model, criterion, 1 + seed)
    line = np.column_stack([np.arange(len(xs)), xs])
    assert_unpruned_optimum(line, m.LinearRegression(1), criterion, 1 + seed)


def test_users_families():
    rng = np.random.default_rng(2)
    wind = np.r_[users.draw_rayleigh(rng, 150), users.draw_rayleigh(rng, 150, 1.3)]
    chains = users.draw_markov_chain(rng, 100, 0.5, 6) + users.draw_markov_chain(rng, 100, 0.7, 6)
    for xs, model in [(wind, users.rayleigh), (chains, users.markov_chain)]:
        assert_unpruned_optimum(xs, model, Penalty(3), 2)
        found = run(segment(xs[:25], model, criterion=Penalty(0.5), min_size=1))
        assert found.cost == pytest.approx(optimum(xs[:25], model, Penalty(0.5), 1))
    claims = users.draw_negative_binomial(rng, 7) + users.draw_negative_binomial(rng, 7, 30)
    found = run(segment(claims, users.negative_binomial, criterion=Penalty(3)))
    assert found.cost == pytest.approx(optimum(claims, users.negative_binomial, Penalty(3), 2))
    assert 7 in found.changes


@pytest.mark.parametrize("model", [m.GaussianMean(3), m.Poisson(), users.rayleigh], ids=str)
def test_the_dual_test_drops_most_candidates_when_nothing_changes(model, monkeypatch):
    """PELT's test would drop none of them."""
    capacities, enlarged = [], _compiled.enlarged
    monkeypatch.setattr(_compiled, "enlarged", lambda p, c: capacities.append(c) or enlarged(p, c))
    xs = np.random.default_rng(3).poisson(9, 200_000) + 1
    assert run(segment(xs, model)).changes == ()
    assert max(capacities) < len(xs) / 5


def test_a_small_problem_is_solved_plainly_with_the_same_answer(monkeypatch):
    xs, model = nile().flow, m.Gaussian()
    compiled = run(segment(xs, model))
    monkeypatch.setattr("fmodel._engine._path._RENT", 1e6)
    monkeypatch.setattr(_compiled, "advance", None)
    assert run(segment(xs, model)) == compiled
