import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter

from fmodel import Penalty, run
from fmodel.changepoint import auto_segment, change_intervals, segment
from fmodel.datasets import nile
from fmodel.models import LinearRegression
from tests.changepoint.series import X, failure

T = np.arange(300)


def changes(xs):
    return run(auto_segment(xs)).changes


def noise(shape=300, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def remembering(white, *coefficients):
    return lfilter([1], [1, *-np.array(coefficients)], white)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1, 0), (0.01, 0), (100, 0), (1, 1e9), (-3, 7), (1e-300, 0), (1e300, 0)]
)
def test_the_answer_is_the_same_in_any_units(scale, shift):
    assert changes(X * scale + shift) == (22,)
    assert changes(nile().flow * scale + shift) == (28,)
    walk = noise().cumsum()
    assert changes(walk * scale + shift) == changes(walk)


@pytest.mark.parametrize("size", [12, 1e6, 1e300])
def test_spikes_are_set_aside(size):
    xs, spikes = noise() + 4 * (T >= 150), np.arange(13, 300, 30)
    xs[spikes] += size * (-1) ** np.arange(10)
    found = run(auto_segment(xs))
    assert found.changes == (150,)
    assert set(spikes) <= set(found.outliers)
    assert [s.theta for s in found.segments] == pytest.approx([0, 4], abs=0.2)


@pytest.mark.parametrize(
    ("xs", "expected", "trend"),
    [
        (noise(15) + 8 * (T[:15] >= 8), [8], False),
        (np.r_[X, X + 1e9], [22, 40, 62], False),
        (noise() + 4 * (T // 15 % 2), range(15, 300, 15), False),
        (remembering(noise(), 0.7) + 7 * (T >= 100), [100], False),
        (noise() + 0.3 * T, [], True),
        (noise() + 0.3 * T + 6 * (T >= 200), [200], True),
        (noise() + 1.5 * np.abs(T - 120), [120], True),
        (np.where(T % 7 < 2, np.nan, noise() + 0.3 * T + 6 * (T >= 200)), [200], True),
        (np.repeat([0, 9, 0], 5), [5, 10], False),
        (np.where(T == 40, 50, 5 * (T >= 100)), [100], False),
        (0.1 * T + 1e9, [], True),
        (np.abs(T - 120), [120], True),
    ],
)
def test_levels_and_trends(xs, expected, trend):
    found = run(auto_segment(xs))
    assert found.changes == pytest.approx(tuple(expected), abs=2)
    assert (found.trend, found.wanders) == (trend, False)


@pytest.mark.parametrize("seed", range(5))
def test_the_peak_after_a_jump_is_no_outlier(seed):
    found = run(auto_segment(np.where(T < 150, 2 * T, 900 - 3 * T) + noise(seed=seed)))
    assert found.changes == (150,)
    assert not {150, 151, 152} & set(found.outliers)


def test_a_line_is_reported_in_the_units_of_the_data():
    found = run(auto_segment(1000 + 20 * T + 50 * noise()))
    (line,) = (segment.theta for segment in found.segments)
    assert [line.intercept, *line.coefficients, line.sd] == pytest.approx([1000, 20, 50], rel=0.05)
    assert "straight lines" in str(found)


def test_a_random_walk_gets_a_few_turns_and_is_said_to_wander():
    found = run(auto_segment(noise(3000).cumsum()))
    assert found.wanders
    assert len(found.changes) <= 3
    assert "wandering" in str(found)


def test_a_walk_of_jumps_is_not_read_as_dozens_of_levels():
    rng = np.random.default_rng(0)
    assert max(len(changes(rng.standard_t(2, 400).cumsum())) for _ in range(15)) < 10


def test_a_long_series_that_wanders_has_its_jump_placed_exactly():
    walk = noise(20_000).cumsum() + 5000 * (np.arange(20_000) >= 12_347)
    assert 12_347 in changes(walk)


def test_columns_have_their_own_units_and_missing_values():
    a, b, c = noise((3, 300))
    a, b = a + 5 * (T >= 100), 1e8 * (b + 5 * (T >= 200))
    a[150:250] = np.nan
    table = {"a": a, "b": b, "c": c, "same": np.ones(300)}
    matrix = np.column_stack(list(table.values()))
    for data in (matrix, matrix.tolist(), pd.DataFrame(table), pl.DataFrame(table)):
        assert changes(data) == (100, 200)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=15),
        lambda rng: rng.normal(size=200),
        lambda rng: rng.standard_t(3, 200),
        lambda rng: rng.poisson(0.3, 200),
        lambda rng: remembering(rng.normal(size=300), 0.6),
        lambda rng: rng.normal(size=(100, 1)) + 0.1 * rng.normal(size=(100, 4)),
    ],
    ids=["short", "white", "heavy", "counts", "autocorrelated", "near copies"],
)
def test_false_alarms_are_rare(draw):
    rng = np.random.default_rng(0)
    assert sum(bool(changes(draw(rng))) for _ in range(40)) <= 2


@pytest.mark.parametrize("xs", [[3], [1, 9], [None, 2, None], [0] * 50, [0.1 + 0.2, 0.3] * 30])
def test_too_little_to_tell_is_no_change(xs):
    assert changes(xs) == ()


@pytest.mark.parametrize("autocorrelation", [0, 0.5, 0.9])
@pytest.mark.parametrize("n", [50, 150])
def test_few_claims_are_false(autocorrelation, n):
    series = remembering(noise((40, n + 100)), autocorrelation)[:, 100:]
    found = [run(auto_segment(xs)) for xs in series]
    assert sum(bool(one.changes) and not one.wanders for one in found) <= 2


def test_a_walk_under_noise_is_not_claimed_to_have_steps():
    series = 0.3 * noise((6, 1000)).cumsum(axis=1) + noise((6, 1000), seed=1)
    assert all(run(auto_segment(xs)).wanders for xs in series)


def test_an_outlier_is_not_counted_as_missing():
    found = run(auto_segment([3, 4, 3, 90, 4, 3, None, 4, 11, 12, 11, 11, 12, 11, 12]))
    assert (found.skipped, found.outliers) == (1, (3,))


def test_a_slow_walk_under_noise_is_seldom_claimed_to_change():
    """It is taken for a step in about one series in six, since a faint step looks the same."""
    steps, noise = np.random.default_rng(0).normal(size=(2, 30, 200))
    found = [run(auto_segment(xs)) for xs in 0.2 * steps.cumsum(axis=1) + noise]
    assert sum(bool(one.changes) and not one.wanders for one in found) <= 8


def test_a_column_that_wanders_hides_no_steps_in_another():
    pace = 5 + 4 * (T // 40 % 2) + 0.5 * remembering(noise(), 0.7)
    found = run(auto_segment(np.column_stack([pace, pace.cumsum() + noise(seed=1).cumsum()])))
    assert found.changes == pytest.approx(tuple(range(40, 300, 40)), abs=2)


def test_the_model_has_the_long_run_sd():
    found = run(auto_segment(0.5 * np.arange(5000) + remembering(2 * noise(5000), 0.9, -0.3)))
    assert found.segments[0].theta.sd == pytest.approx(2 / (1 - 0.6), rel=0.1)


def test_a_change_in_spread_alone_is_no_change_and_no_outlier():
    found = run(auto_segment(noise() * np.where(T < 200, 1, 8)))
    assert (found.changes, found.outliers) == ((), ())


def test_a_value_half_way_up_a_step_is_an_outlier():
    found = run(auto_segment(np.repeat([0, 15, 30], [40, 1, 30]) + noise(71)))
    assert (found.changes, found.outliers) == ((41,), (40,))


def test_a_column_may_be_absent_from_a_whole_segment():
    a, b = noise((2, 300))
    b[90:210] = np.nan
    table = np.column_stack([a + T + 9 * (T // 100), b])
    found = run(auto_segment(table))
    assert run(change_intervals(table, found.model, found)) == ((100, 100), (200, 200))


def test_hundreds_of_changes_are_all_found():
    rng = np.random.default_rng(0)
    sizes = rng.integers(40, 160, 300)
    xs = np.repeat(5 * rng.choice([-1, 1], 300).cumsum(), sizes) + noise(sizes.sum())
    assert changes(xs) == pytest.approx(tuple(sizes.cumsum()[:-1]), abs=2)


def test_any_short_series_gets_an_answer_that_can_be_used():
    rng = np.random.default_rng(0)
    for i in range(100):
        shape = (rng.integers(1, 25), 1 + i % 2)
        xs = [rng.standard_cauchy(shape) ** 3, rng.poisson(0.5, shape).cumsum(0) * 1.0][i % 3 % 2]
        xs[1:][rng.random(shape)[1:] < 0.2] = np.nan
        found = run(auto_segment(xs))
        intervals = run(change_intervals(xs, found.model, found))
        assert all(a <= c <= b for (a, b), c in zip(intervals, found.changes, strict=True))
        assert np.isfinite(found.fitted).all()


def test_a_pickled_result_is_equal_and_stays_read_only():
    found = run(auto_segment(noise() + 3 * (T % 7 == 0) + 5 * (T >= 100)))
    back = pickle.loads(pickle.dumps(found))
    assert back == found
    assert back.season.tolist() == found.season.tolist()
    assert not back.season.flags.writeable


def test_a_first_call_does_not_load_numba():
    code = (
        "import sys, numpy as np; from fmodel.changepoint import auto_segment; t = np.arange(500);"
        "xs = np.random.default_rng(0).normal(size=500) + t % 7 + t / 9 + 9 * (t >= 200);"
        "print(auto_segment(xs).unwrap().changes, 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "(200,) False\n"


def test_progress_rises_to_its_total():
    told = []
    run(auto_segment(X, progress=lambda done, total: told.append(done / total)))
    assert told == sorted(told)
    assert told[0] < told[-1] == 1


@pytest.mark.parametrize(
    ("xs", "words"),
    [
        ([], "empty"),
        ([None, np.nan], "missing values"),
        ([None, 1, np.inf], "index 2"),
        ([[1, 2], [3]], "index 1"),
        (np.ones((4, 0)), "no columns"),
        (np.ones((4, 2, 2)), "index 0"),
        (pd.DataFrame({"x": [1, 2], "town": [None, "Lille"]}), "index 1, column town"),
        (pd.DataFrame({"x": [1, 2], "y": [None, None]}), "column 'y'"),
    ],
)
def test_bad_input_is_named(xs, words):
    assert words in failure(auto_segment(xs))


def test_the_turns_of_a_walk_are_the_best_lines_under_the_rule():
    walk = noise(200, seed=3).cumsum()
    one_line = np.sum((walk - np.polyval(np.polyfit(T[:200], walk, 1), T[:200])) ** 2)
    least = max(one_line / 10, np.sum((walk - walk.mean()) ** 2) / 100)
    rows, model = np.column_stack([T[:200], walk]), LinearRegression(1, sd=1)
    best, found = run(segment(rows, model, criterion=Penalty(least / 2))), run(auto_segment(walk))
    assert (found.changes, found.tested) == (best.changes, ())
    assert found.changes


@pytest.mark.parametrize("noisiness", [0, 1])
def test_a_walk_has_only_its_far_larger_step_tested(noisiness):
    walks = noise((6, 300)).cumsum(axis=1) + noisiness * noise((6, 300), seed=1)
    assert [run(auto_segment(xs)).tested for xs in walks] == [()] * 6
    assert [run(auto_segment(xs + 25 * (T >= 99))).tested for xs in walks] == [(99,)] * 6


def test_what_a_walk_does_in_a_gap_is_not_tested():
    walk = noise().cumsum() + 12 * (T >= 150)
    assert run(auto_segment(np.where(np.abs(T - 150) < 50, np.nan, walk))).tested == ()


@pytest.mark.parametrize("seed", range(5))
def test_a_bend_is_placed_as_least_squares_would(seed):
    xs = noise(seed=seed) + 0.2 * np.maximum(T - 120, 0)
    designs = (np.column_stack([T**0, T, np.maximum(T - cut, 0)]) for cut in range(2, 298))
    best = 2 + np.argmin([np.linalg.lstsq(design, xs)[1][0] for design in designs])
    assert changes(xs) == (best,)


def test_a_faint_step_beside_a_trend_is_told_from_a_drifting_walk():
    white, walks = noise((40, 200)), 0.2 * noise((40, 200), seed=1).cumsum(axis=1)
    lines = white + 0.2 * T[:200]
    steps = [run(auto_segment(xs + 2 * (T[:200] >= 80), period=())).tested for xs in lines]
    assert sum(found == pytest.approx((80,), abs=5) for found in steps) >= 35
    assert sum(bool(run(auto_segment(xs, period=())).tested) for xs in lines + walks) <= 3
