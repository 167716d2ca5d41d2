"""Seasons: found, given, refused, and shown in the result."""

import numpy as np
import pandas as pd
import pytest

from fmodel import ParameterError, run
from fmodel.changepoint import auto_segment, change_intervals

T = np.arange(1008)
NOISE = np.random.default_rng(0).normal(size=len(T))
STEP = 6 * (T >= 600)


def sine(period):
    return np.sin(2 * np.pi * T / period)


@pytest.mark.parametrize(
    ("season", "periods"),
    [
        (3 * sine(24) + 2 * sine(168), (24, 168)),
        (3 * sine(24) - 3 * (T % 168 >= 120), (24, 168)),
        (3 * sine(29.53) + sine(29.53 / 2), (29.53,)),
        (sine(12) + 4 * sine(6), (12,)),
        (9 * sine(7) + 7 * sine(11.3), (7, 11.3)),
        (30 * (T % 12 == 11), (12,)),
        (2 * (T % 2), (2,)),
        (1000 * sine(50.5), (50.5,)),
    ],
)
def test_seasons_are_found_and_hide_no_step(season, periods):
    xs = season + STEP + NOISE
    found = run(auto_segment(xs))
    assert found.periods == pytest.approx(periods, rel=0.002)
    assert (found.changes, found.outliers, found.wanders) == ((600,), (), False)
    assert np.std(found.fitted - season - STEP) < 0.4
    assert run(change_intervals(xs, found.model, found)) == ((600, 600),)


def test_the_segments_describe_the_data_less_its_season():
    found = run(auto_segment(50 + 3 * sine(12) + STEP + NOISE))
    assert [segment.theta for segment in found.segments] == pytest.approx([50, 56], abs=0.15)
    assert found.season == pytest.approx(3 * sine(12), abs=0.2)
    assert "levels with a season of 12" in str(found)


def test_a_season_may_grow_with_the_level():
    found = run(auto_segment(((100 + T) * (1 + 0.2 * sine(12)) + NOISE)[:200]))
    assert (found.changes, found.periods) == ((), (12,))


def test_levels_that_take_turns_are_changes_even_beside_a_season():
    found = run(auto_segment(3 * sine(7) + 5 * (T // 126 % 2) + NOISE))
    assert found.periods == (7,)
    assert found.changes == pytest.approx(tuple(range(126, 1008, 126)), abs=1)


def test_a_season_needs_no_noise():
    found = run(auto_segment(sine(12)[:240]))
    assert (found.changes, found.periods, found.wanders) == ((), (12,), False)


def test_missing_values_and_spikes_hide_no_season():
    xs = 2 * sine(12) + NOISE
    xs[np.random.default_rng(1).random(len(T)) < 0.3] = np.nan
    xs[[100, 333, 700]] = 1e12
    found = run(auto_segment(xs))
    assert (found.changes, found.periods, found.outliers) == ((), (12,), (100, 333, 700))


def test_each_column_has_its_own_season():
    table = pd.DataFrame({"a": 3 * sine(12) + NOISE, "b": STEP + NOISE[::-1], "c": 1.0})
    found = run(auto_segment(table))
    assert (found.changes, found.periods, found.fitted.shape) == ((600,), (12,), table.shape)
    assert found.season.std(axis=0) == pytest.approx([3 / 2**0.5, 0, 0], abs=0.1)


@pytest.mark.parametrize(
    "draw",
    [lambda xs: xs, np.cumsum, lambda xs: xs.cumsum().cumsum()],
    ids=["white", "walk", "smooth"],
)
def test_noise_seldom_has_a_season(draw):
    series = np.random.default_rng(0).normal(size=(20, 100))
    assert sum(bool(run(auto_segment(draw(xs))).periods) for xs in series) <= 1


@pytest.mark.parametrize(
    ("period", "periods"),
    [(12, (12,)), (np.array(12), (12,)), ([30.5, 12], (12, 30.5)), ((), ())],
)
def test_given_periods_are_used_as_they_are(period, periods):
    found = run(auto_segment(3 * sine(12) + NOISE, period=period))
    assert found.periods == periods
    assert (found.season is None) == (not periods)


def test_a_given_period_turns_levels_that_recur_into_a_season():
    xs = 5 * (T // 24 % 2) + NOISE
    assert len(run(auto_segment(xs)).changes) == 41
    assert run(auto_segment(xs, period=48)).changes == ()


@pytest.mark.parametrize("period", [1, 0, -7, np.nan, np.inf, 1009, "weekly", [7, None]])
def test_a_period_that_cannot_be_is_refused(period):
    with pytest.raises(ParameterError, match="period"):
        run(auto_segment(NOISE, period=period))


def test_a_given_period_takes_in_the_drops_of_a_sawtooth():
    found = run(auto_segment(T % 30 + NOISE, period=30))
    assert found.changes == ()
    assert np.std(found.fitted - T % 30) < 0.3


def test_a_few_turns_of_two_levels_are_changes_unless_their_period_is_given():
    xs = (20 * (T // 10 % 2) + NOISE)[:60]
    assert run(auto_segment(xs)).changes == (10, 20, 30, 40, 50)
    assert run(auto_segment(xs, period=20)).changes == ()


def test_levels_that_take_turns_stay_changes_in_a_long_series():
    xs = np.random.default_rng(2).normal(np.arange(300_000) // 1000 % 2)
    found = run(auto_segment(xs))
    assert (len(found.changes), found.periods) == (299, ())


def test_a_faint_season_is_found_in_a_long_series():
    season = 0.3 * (np.arange(60_000) % 7 >= 5)
    found = run(auto_segment(np.random.default_rng(0).normal(season)))
    assert (found.changes, found.periods) == ((), (7,))
    assert np.std(found.fitted - season) < 0.03


def test_two_faint_years_of_days_need_no_dates():
    days = np.arange(800)
    found = run(auto_segment(np.sin(2 * np.pi * days / 365.25) + NOISE[:800]))
    assert found.periods == (365.25,)
