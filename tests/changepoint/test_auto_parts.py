"""The parts of ``auto_segment``, each against an independent answer."""

import numpy as np
import pytest
from scipy.signal import lfilter

from fmodel import Penalty, run
from fmodel.changepoint import segment
from fmodel.changepoint._auto._lines import Signal, lines_of, residuals
from fmodel.changepoint._auto._noise import autoregression
from fmodel.changepoint._auto._search import optima, refined
from fmodel.models import GaussianMean, LinearRegression

SEEDS = pytest.mark.parametrize("seed", range(5))


def signal_of(seed, n=60):
    rng = np.random.default_rng(seed)
    times = rng.uniform(0.5, 2, n).cumsum()
    return Signal(times, 3 * rng.normal(size=(1, n)).cumsum(axis=1), rng.uniform(0.2, 3, (1, n)))


def left_by_least_squares(signal, cuts, bends):
    t, y, roots = signal.times, signal.values[0], np.sqrt(signal.weights[0])
    hinges = [np.maximum(t - t[cut], 0) for cut in cuts]
    steps = [t >= t[cut] for cut, bend in zip(cuts, bends, strict=True) if not bend]
    design = np.column_stack([np.ones(len(t)), t, *hinges, *steps])
    return y - design @ np.linalg.lstsq(design * roots[:, None], y * roots)[0]


@SEEDS
@pytest.mark.parametrize("trend", [False, True])
def test_the_search_finds_what_segment_does(seed, trend):
    times, values = (signal := signal_of(seed)).times, signal.values
    signal = Signal(times, values, np.ones_like(values)).with_trend(trend)
    data = np.column_stack([times, values[0]]) if trend else values[0]
    model = LinearRegression(1, sd=1) if trend else GaussianMean(1)
    penalties = np.array([15.0, 60, 300])
    expected = [run(segment(data, model, criterion=Penalty(p))).changes for p in penalties]
    assert optima(lines_of(signal, np.arange(1, 60)), penalties) == expected


@SEEDS
def test_lines_that_bend_and_jump_are_least_squares(seed):
    signal, cuts = signal_of(seed), np.array([10, 14, 30, 45])
    bends = np.array([True, True, False, True])
    expected = left_by_least_squares(signal, cuts, bends)
    assert residuals(signal, cuts, bends)[0] == pytest.approx(expected)


@SEEDS
def test_a_bend_moves_to_the_best_of_all_places(seed):
    signal = signal_of(seed)
    left = {cut: left_by_least_squares(signal, [cut], [True]) for cut in range(2, 59)}
    best = min(left, key=lambda cut: signal.weights[0] @ left[cut] ** 2)
    cuts, bends = refined(signal, np.array([30]), 0.0, np.inf)
    assert (cuts.tolist(), bends.tolist()) == ([best], [True])


def test_an_autoregression_is_recovered():
    xs = lfilter([2], [1, -0.9, 0.3], np.random.default_rng(0).normal(size=20_000))
    noise = autoregression(xs, 0, 0.0)
    assert noise.coefficients == pytest.approx([0.9, -0.3], abs=0.02)
    assert [noise.innovation_variance, noise.long_run] == pytest.approx([4, 25], rel=0.06)
