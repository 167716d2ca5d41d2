"""Each fast search reaches the optimum of a slower and plainer one."""

import math
import subprocess
import sys
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, strategies as st

from fmodel import Bic, Evidence, Mml, Penalty, models as m, run
from fmodel.changepoint import binary_segment, segment
from fmodel.changepoint._kernels import _pool
from fmodel.changepoint._problem import problem_of
from fmodel.changepoint._segment import best_cuts
from fmodel.core._errors import silent
from tests import user_models as users
from tests.changepoint.series import cost_of, on_every_path, optimum, with_changes
from tests.models.registry import CASES
from tests.paths import PATHS, forced

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def criteria(model):
    needs = [(Penalty(1.5), "mle"), (Mml(), "message_length"), (Evidence(), "log_evidence")]
    return [criterion for criterion, method in needs if hasattr(model, method)]


@pytest.fixture
def restless(monkeypatch):
    """Take tiny steps, so that short series meet every part of the compiled search."""
    monkeypatch.setattr(_pool, "_SIZE", 2)


@every_case
def test_both_searches_equal_optimal_partition(case, restless):
    xs = with_changes(case, np.random.default_rng(0), 18, parts=3)
    for criterion, min_size in zip(criteria(case.model), [2, 3, 1], strict=False):
        for found in on_every_path(segment, xs, case.model, criterion=criterion, min_size=min_size):
            least = optimum(xs, found.model, criterion, min_size)  # under the prior that it fitted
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
    for found in on_every_path(segment, xs, model, criterion=criterion, min_size=min_size):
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
    options = {"criterion": Penalty(2), "changes": k, "min_size": min_size}
    for found in on_every_path(segment, xs, model, **options):
        assert (len(found.changes), found.cost) == (k, pytest.approx(least + 2 * k, abs=1e-7))


def assert_unpruned_optimum(xs, model, criterion, min_size):
    """Against the dynamic programme over the floating-point cost of every segment."""
    with forced("compiled"):
        problem = problem_of("segment", xs, model, criterion, None, min_size, None)
        n = problem.series.n
        costs, best = np.full((n + 1, n + 1), np.inf), np.zeros(n + 1)
        for s in range(n):
            costs[s, s:] = problem.heads(s, n)
    for t in range(1, n + 1):
        best[t] = (best[:t] + costs[:t, t]).min() + problem.penalty
    three = costs[0]
    for _ in range(3):
        three = (three[:, None] + costs).min(axis=0)
    for path in PATHS[1:]:
        for changes, penalty, least in [(None, problem.penalty, best[n]), (3, 0, three[n])]:
            with forced(path):
                posed = problem_of("segment", xs, model, criterion, changes, min_size, None)
                spans = pairwise([0, *best_cuts(posed, silent), n])
            assert sum(costs[span] + penalty for span in spans) == pytest.approx(least, abs=1e-6)


@every_case
def test_pruning_and_inactive_groups_lose_nothing_on_longer_series(case):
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
    monkeypatch.setattr("fmodel.changepoint._limits.MOST_BYTES", 16_000_000)
    assert run(segment(np.random.default_rng(3).poisson(9, 400_000) + 1, model)).changes == ()


@pytest.mark.parametrize("search", [segment, binary_segment])
@pytest.mark.parametrize("seed", range(25))
def test_ties_fall_the_same_way_on_every_path(search, seed, restless):
    rng = np.random.default_rng(seed)
    xs = np.repeat(rng.integers(0, 3, 40), rng.choice([1, 1, 1, 2, 9], 40))[: rng.integers(16, 50)]
    model = [m.GaussianMean(1), m.Poisson(), m.Gaussian(), m.Categorical(range(3))][seed % 4]
    options = [
        {"changes": int(rng.integers(1, 5))},
        {"criterion": Penalty(0)},
        {"criterion": Penalty(0.25)},
        {"criterion": Mml(), "changes": 2},
        {"criterion": criteria(model)[-1], "changes": 3},
    ][seed % 5]
    first, *others = on_every_path(search, xs, model, min_size=1 + seed % 2, **options)
    assert others == [first, first]


def test_the_earliest_of_equal_changes_wins():
    xs = [1, 1, 0, 0, 2, 0, 2, 1, 1, 2, 0, 1]
    assert {s.changes for s in on_every_path(segment, xs, m.GaussianMean(1), changes=2)} == {
        (4, 10)
    }
    flat = on_every_path(segment, [3] * 50, m.Poisson(), criterion=Penalty(0))
    assert {s.changes for s in flat} == {()}


@pytest.mark.parametrize("seed", range(12))
def test_longer_series_of_ties_have_one_answer(seed):
    rng = np.random.default_rng(seed)
    xs = np.repeat(rng.integers(0, 3, 200), rng.choice([1, 1, 1, 2, 3, 90], 200))[:900]
    model = [m.GaussianMean(1), m.Poisson(), m.Gaussian()][seed % 3]
    options = [{"changes": 6}, {"criterion": Penalty(0)}, {"criterion": Penalty(0.5)}, {}][seed % 4]
    first, second = on_every_path(segment, xs, model, paths=PATHS[1:], **options)
    assert first == second


@pytest.mark.parametrize("options", [{}, {"changes": 2}, {"criterion": Penalty(0)}], ids=str)
def test_a_long_run_of_ties_keeps_few_candidates(options, monkeypatch):
    monkeypatch.setattr("fmodel.changepoint._limits.MOST_BYTES", 16_000_000)
    assert run(segment(np.full(400_000, 3), m.Poisson(), **options)).size == 400_000


def test_ordinary_sizes_do_not_load_numba():
    code = """
import sys, numpy as np
from fmodel import Evidence, Mml, models as m, run
from fmodel.changepoint import binary_segment, change_intervals, segment
xs = np.random.default_rng(0).normal(np.arange(3000) // 1000)
for options in ({}, {"changes": 5}, {"criterion": Mml()}, {"criterion": Evidence()}):
    run(binary_segment(xs, m.Gaussian(), **options))
    run(change_intervals(xs, m.Gaussian(), run(segment(xs, m.Gaussian(), **options))))
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
