import numpy as np
import pytest

from fmodel import models as m, run
from fmodel.changepoint import auto_segment, change_intervals, segment
from tests.changepoint.series import Uncompiled, X, failure

SECOND = np.arange(300) >= 120


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (m.GaussianMean(1), lambda rng: rng.normal(0.8 * SECOND)),
        (m.Gaussian(), lambda rng: rng.normal(0, 1 + SECOND)),
        (m.Poisson(), lambda rng: rng.poisson(2 + 1.5 * SECOND)),
    ],
)
def test_coverage_by_simulation(model, draw):
    rng, ends = np.random.default_rng(0), {0.7: [], 0.95: []}
    for _ in range(300):
        xs = draw(rng)
        found = run(segment(xs, model, changes=1))
        for level, intervals in ends.items():
            intervals += run(change_intervals(xs, model, found, level=level))
    for level, intervals in ends.items():
        low, high = np.transpose(intervals)
        assert (
            level - 0.02 < np.mean((low <= 120) & (high >= 120)) < level + 0.6 * (1 - level) + 0.02
        )
        assert np.median(high - low) < 30


def test_it_is_the_likelihood_ratio_set_between_the_neighbours():
    xs = np.random.default_rng(1).normal(np.repeat([0, 1.2, 0], 30))
    model = m.GaussianMean(1)
    found = run(segment(xs, model, changes=2))
    ends, expected = [0, *found.changes, 90], []
    for a, b in zip(ends, ends[2:], strict=False):
        costs = np.array(
            [(xs[a:c].var() * (c - a) + xs[c:b].var() * (b - c)) / 2 for c in range(a + 1, b)]
        )
        likely = a + 1 + np.flatnonzero(costs <= costs.min() + 7.3523 / 2)
        expected.append((likely[0], likely[-1]))
    for either in (model, Uncompiled(model)):
        assert list(run(change_intervals(xs, either, found))) == expected


def test_a_change_may_lie_anywhere_in_a_gap():
    xs, model = [*X[:22], None, None, None, *X[22:]], m.missing(m.GaussianMean(0.5))
    assert run(change_intervals(xs, model, run(segment(xs, model)))) == ((22, 25),)


@pytest.mark.parametrize("xs", [X, X + np.arange(40), np.column_stack([X, X[::-1] * 0])])
def test_an_automatic_result_carries_what_it_needs(xs):
    found = run(auto_segment(xs))
    assert run(change_intervals(xs, found.model, found)) == ((22, 22),)


def test_bad_input():
    model = m.missing(m.Gaussian())
    found = segment(X, model)
    assert "with run" in failure(change_intervals(X, model, found))
    assert "level" in failure(change_intervals(X, model, run(found), level=95))
    assert "it has 40 items" in failure(change_intervals(X[1:], model, run(found)))
    assert "not missing" in failure(change_intervals([*X[:22], *[None] * 18], model, run(found)))
    assert run(change_intervals(X[:22], model, run(segment(X[:22], model)))) == ()


def test_a_change_that_was_barely_found_is_still_covered():
    rng, covered = np.random.default_rng(0), []
    for _ in range(900):
        xs, model = rng.normal(np.repeat([0, 0.5], 50)), m.GaussianMean(1)
        if len((found := run(segment(xs, model))).changes) == 1:
            ((low, high),) = run(change_intervals(xs, model, found))
            covered.append(low <= 50 <= high)
    assert len(covered) > 100
    assert np.mean(covered) >= 0.9
