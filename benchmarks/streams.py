"""Exact statistics and scans, beside NumPy's and river's floating point."""

import tracemalloc
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from river import stats, utils

from benchmarks._report import Table, seconds
from fmodel import fading, inc_learn, rolling
from fmodel.models import Gaussian

MODEL = Gaussian()


def tables(data: Path) -> Iterator[Table]:
    xs = np.random.default_rng(0).normal(size=10**6)
    yield _speed(xs)
    yield _fading(xs[:100_000].tolist())
    yield _growth()


def _speed(xs: np.ndarray) -> Table:
    stream = xs[:200_000].tolist()

    def rivers() -> None:
        window = utils.Rolling(stats.Var, window_size=100)
        for x in stream:
            window.update(x)
            window.get()

    ss, numpy = seconds(lambda: MODEL.ss(xs), lambda: (xs.mean(), xs.var()), repeats=30)
    ours, river = seconds(lambda: deque(rolling(stream, MODEL, MODEL.mle, window=100), 0), rivers)
    step = 1e6 / len(stream)
    return Table(
        "Streams",
        ["work", "fmodel", "peer", "ratio"],
        [
            [
                "`Gaussian().ss` of 1e6 values (ms), against NumPy's mean and variance",
                *(1e3 * ss, 1e3 * numpy, ss / numpy),
            ],
            [
                "a `rolling` step with its mle (µs), against river's variance",
                *(step * ours, step * river, ours / river),
            ],
        ],
    )


def _fading(stream: list[float]) -> Table:
    def rivers() -> None:
        variance = stats.EWVar(1 - 0.5 ** (1 / 100))
        for x in stream:
            variance.update(x)
            variance.get()

    series = pd.Series(stream)
    works = {
        "`fading`": lambda: deque(fading(stream, MODEL, MODEL.mle, half_life=100), 0),
        "`rolling`": lambda: deque(rolling(stream, MODEL, MODEL.mle, window=100), 0),
        "river's `EWVar`": rivers,
        "pandas' `ewm`, on the whole array at once": lambda: series.ewm(halflife=100).var(),
    }
    times = seconds(*works.values(), repeats=3)
    ours = [theta.sd**2 for theta in fading(stream, MODEL, MODEL.mle, half_life=100)]
    difference = np.abs(ours - series.ewm(halflife=100).var(bias=True)).max()
    return Table(
        f"A fading variance, which differs from pandas' by at most {difference:.0e}",
        ["work", "µs per item", "`fading` over it"],
        [
            [name, 1e6 * own / len(stream), times[0] / own]
            for name, own in zip(works, times, strict=True)
        ],
    )


def _learn(count: int) -> None:
    batches = ([i % 97 * 0.1] for i in range(count))
    deque(inc_learn(batches, MODEL, MODEL.mle), 0)


def _peak_kilobytes(count: int) -> float:
    tracemalloc.start()
    _learn(count)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1000


def _growth() -> Table:
    short, long = seconds(partial(_learn, 10**5), partial(_learn, 10**6), repeats=2, warm=False)
    small, large = _peak_kilobytes(10**5), _peak_kilobytes(10**6)
    return Table(
        "`inc_learn` as the stream grows",
        ["measure", "1e5 batches", "1e6 batches", "ratio"],
        [
            ["seconds", short, long, long / short],
            ["peak kB", small, large, large / small],
        ],
    )
