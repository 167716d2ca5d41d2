"""Kinds of real series that ``auto_segment`` must read rightly, each over 20 seeds."""

import numpy as np
import pytest
from scipy.signal import lfilter

from fmodel import run
from fmodel.changepoint import auto_segment, change_intervals

pytestmark = pytest.mark.parametrize("seed", range(20))


def noise(seed, n):
    return np.random.default_rng(seed).normal(size=n)


def sine(n, period):
    return np.sin(2 * np.pi * np.arange(n) / period)


def test_a_yearly_season_is_no_change(seed):
    found = run(auto_segment(10 * sine(1461, 365.25) + 3 * noise(seed, 1461)))
    assert (found.changes, found.wanders) == ((), False)
    assert found.periods == pytest.approx((365.25,), rel=0.01)


def test_a_step_under_a_weekly_pattern(seed):
    day = np.arange(364)
    xs = 100 - 20 * (day % 7 >= 5) + 15 * (day >= 200) + 2 * noise(seed, 364)
    found = run(auto_segment(xs))
    assert (found.changes, found.periods, found.wanders) == ((200,), (7,), False)


def test_a_short_plateau_in_a_sine(seed):
    xs = sine(720, 90) + 0.1 * noise(seed, 720)
    xs[400:412] = 2.2 + seed % 2 * 0.1 * noise(seed, 12)
    assert run(auto_segment(xs)).changes == (400, 412)


def test_a_noisier_segment_has_no_outliers(seed):
    later = np.arange(400) >= 300
    found = run(auto_segment(20 * later + np.where(later, 6, 1) * noise(seed, 400)))
    assert (found.changes, found.outliers) == ((300,), ())


def test_a_short_noisy_segment_is_not_cut_up(seed):
    inside = np.abs(np.arange(240) - 119.5) < 20
    found = run(auto_segment(25 * inside + np.where(inside, 4, 1) * noise(seed, 240)))
    assert (found.changes, found.wanders) == ((100, 140), False)


def test_two_values_between_two_levels_are_a_segment(seed):
    xs = np.repeat([100, 130, 150], [40, 2, 20]) + noise(seed, 62)
    assert run(auto_segment(xs)).changes == (40, 42)


def test_three_values_at_the_end_are_a_segment(seed):
    xs = np.repeat([100, 130], [80, 3]) + noise(seed, 83)
    found = run(auto_segment(xs))
    assert found.changes == (80,)
    assert run(change_intervals(xs, found.model, found)) == ((80, 80),)


def test_a_line_sampled_by_decade_and_then_by_year(seed):
    years = np.r_[1700:1950:10, 1950:2020]
    found = run(auto_segment(0.5 * years + noise(seed, len(years)), index=years))
    assert found.changes == ()
    assert found.to_table()[0]["slope"] == pytest.approx(0.5, abs=0.01)


def test_a_smooth_series_turns_at_its_bends(seed):
    corners = np.interp(np.arange(-2, 62), [0, 15, 35, 60], [0, 0, 100, 60])
    xs = np.convolve(corners, np.ones(5) / 5, "valid") + lfilter([0.7], [1, -0.8], noise(seed, 60))
    assert run(auto_segment(xs)).changes == pytest.approx((15, 35), abs=2)


def test_a_crash_in_a_price_that_wanders(seed):
    crash = np.interp(np.arange(500), [250, 258, 350], [0, np.log(1 / 3), 0])
    found = run(auto_segment(100 * np.exp(0.02 * noise(seed, 500).cumsum() + crash)))
    assert found.wanders
    assert any(248 <= change <= 260 for change in found.changes)
    assert len(found.changes) < 10


def test_a_brief_crash_is_a_turn(seed):
    crash = np.interp(np.arange(600), [349, 353, 380], [1, 1 / 3, 1])
    found = run(auto_segment(100 * np.exp(0.015 * noise(seed, 600).cumsum()) * crash))
    assert any(345 <= change <= 358 for change in found.changes)


def test_a_drop_of_a_fifth_under_a_strong_season(seed):
    month = np.arange(192)
    usual = 100 + 25 * sine(192, 12) + 10 * (month % 12 == 11) + 2 * noise(seed, 192)
    found = run(auto_segment(usual * np.where(month < 168, 1, 0.8)))
    assert (found.changes, found.periods) == ((168,), (12,))


def test_a_tiny_jump_in_a_steep_line(seed):
    t = np.arange(100_000)
    found = run(auto_segment(t + noise(seed, len(t)) / 1000 + 0.01 * (t >= 50_000)))
    assert (found.changes, found.wanders) == ((50_000,), False)


def test_a_launch_after_a_long_run_of_zeros(seed):
    launched = np.r_[np.zeros(300), 100 + 10 * noise(seed, 60)]
    counts = np.random.default_rng(seed).poisson(np.repeat([5, 0], 100))
    found, stopped = run(auto_segment(launched)), run(auto_segment(counts))
    assert (found.changes, found.wanders) == ((300,), False)
    assert (stopped.changes, stopped.wanders) == (pytest.approx((100,), abs=2), False)


def test_the_edges_of_office_hours_are_a_season_and_a_step_is_not(seed):
    t = np.arange(672)
    xs = 30 * ((t % 24 >= 9) & (t % 24 < 17)) + 100 * (t >= 340) + noise(seed, len(t))
    found = run(auto_segment(xs))
    assert (found.changes, found.periods) == ((340,), (24,))
