"""The path holds every optimum of its range, and nothing else."""

import math
from itertools import combinations, pairwise

import numpy as np
import pytest

from fmodel import DataError, ParameterError, Penalty, models as m, run
from fmodel.changepoint import penalty_path, segment
from fmodel.plot import plot_penalty_path
from tests.changepoint.series import X, failure, on_every_path, with_changes
from tests.models.registry import CASES


def least_costs(xs, model):
    """For each number of changes, by trying every segmentation."""
    n = len(xs)
    stats = {(a, b): model.ss(xs[a:b]) for b in range(n + 1) for a in range(b)}
    costs = {span: -model.ll(s, model.mle(s)) for span, s in stats.items()}
    ways = (combinations(range(1, n), k) for k in range(n))
    return np.array([min(sum(map(costs.get, pairwise([0, *c, n]))) for c in cuts) for cuts in ways])


@pytest.mark.parametrize("seed", range(20))
def test_it_is_the_lower_envelope_of_brute_force_on_every_path(seed):
    xs = np.random.default_rng(seed).integers(0, 4, 10).tolist()  # with many ties
    model, low = [m.GaussianMean(1), m.Poisson()][seed % 2], [0, 0.25][seed % 3 == 0]
    least = least_costs(xs, model)
    path, *others = on_every_path(penalty_path, xs, model, low=low, high=3)
    assert others == [path, path]
    assert (path[0].low, path[-1].high) == (low, 3)
    assert all(a.high == b.low for a, b in pairwise(path))
    for step in path:
        count = len(step.segmentation.changes)
        assert step.high - step.low > 1e-6
        assert step.cost == pytest.approx(least[count])
        for penalty in (step.low, step.high):
            best = (least + penalty * np.arange(len(xs))).min()
            assert step.cost + penalty * count == pytest.approx(best)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_step_is_what_segment_finds_within_it(case):
    xs = with_changes(case, np.random.default_rng(0), 60)
    for step in run(penalty_path(xs, case.model, low=2, high=40, min_size=6)):
        criterion = Penalty((step.low + step.high) / 2)
        found = run(segment(xs, case.model, criterion=criterion, min_size=6))
        assert step.segmentation.segments == found.segments


def test_one_penalty_and_a_vast_range():
    (step,) = run(penalty_path(X, m.GaussianMean(1), low=5, high=5, index=range(100, 140)))
    assert (step.low, step.high, step.segmentation.labels) == (5, 5, (122,))
    *_, last = run(penalty_path(X, m.GaussianMean(1), low=5, high=1e308))
    assert (last.low, last.high) == (pytest.approx(22 * 18 / 40 * 25 / 2), 1e308)
    assert last.segmentation.changes == ()


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [(3, 2, "low is 3"), (-1, 2, "low"), (1, math.nan, "high"), (1, math.inf, "finite")],
)
def test_a_bad_range_is_named(low, high, words):
    found = penalty_path(X, m.Gaussian(), low=low, high=high)
    assert isinstance(found.failure(), ParameterError)
    assert words in failure(found)


def test_progress_rises_to_its_total():
    calls, xs = [], np.random.default_rng(0).normal(size=200)
    run(penalty_path(xs, m.GaussianMean(1), low=1, high=9, progress=lambda *a: calls.append(a)))
    done, totals = zip(*calls, strict=True)
    assert len(set(done)) > 5
    assert list(done) == sorted(done)
    assert set(totals) == {done[-1]}


def test_the_plot_has_a_point_for_each_step():
    found = penalty_path([0, 0, 2, 2, 9, 9], m.GaussianMean(1), low=1, high=50)
    counts, costs = plot_penalty_path(run(found)).lines[0].get_data()
    assert list(counts) == [2, 1, 0]
    assert np.diff(costs) == pytest.approx([2, 128 / 3])
    with pytest.raises(DataError, match="run"):
        plot_penalty_path(found)
