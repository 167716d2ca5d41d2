import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter

from fmodel import run
from fmodel.changepoint import auto_segment
from fmodel.changepoint._auto._noise import autoregression
from fmodel.datasets import nile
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


def test_a_long_series_is_thinned_but_its_jump_is_placed_exactly():
    walk = noise(20_000).cumsum() + 5000 * (np.arange(20_000) >= 12_347)
    assert 12_347 in changes(walk)


def test_columns_have_their_own_units_and_gaps():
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


def test_the_noise_model_recovers_an_autoregression():
    fit = autoregression(remembering(2 * noise(20_000), 0.9, -0.3), 0, 0.0)
    assert [fit.autocorrelation, fit.innovation_variance, fit.long_run] == pytest.approx(
        [0.6, 4, 25], rel=0.06
    )


def test_progress_rises_to_its_total():
    told = []
    run(auto_segment(X, progress=lambda done, total: told.append(done / total)))
    assert told == sorted(told)
    assert told[0] < told[-1] == 1


@pytest.mark.parametrize(
    ("xs", "words"),
    [
        ([], "empty"),
        ([None, np.nan], "gaps"),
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
