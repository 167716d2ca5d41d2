"""Exact statistics and scans, beside NumPy's and river's floating point."""

import tracemalloc
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from river import stats, utils

from benchmarks._report import Table, seconds, verdict
from fmodel import inc_learn, rolling
from fmodel.models import Gaussian

MODEL = Gaussian()


def tables(data: Path) -> Iterator[Table]:
    xs = np.random.default_rng(0).normal(size=10**6)
    yield _speed(xs)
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
        ["work", "fmodel", "peer", "ratio", "target"],
        [
            [
                "`Gaussian().ss` of 1e6 values (ms), against NumPy's mean and variance",
                *(1e3 * ss, 1e3 * numpy, ss / numpy, verdict("≤ 4", ss <= 4 * numpy)),
            ],
            [
                "a `rolling` step with its mle (µs), against river's variance",
                *(step * ours, step * river, ours / river, verdict("≤ 8", ours <= 8 * river)),
            ],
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
        ["measure", "1e5 batches", "1e6 batches", "ratio", "target"],
        [
            ["seconds", short, long, long / short, verdict("≤ 12", long <= 12 * short)],
            ["peak kB", small, large, large / small, verdict("≤ 1.5", large <= 1.5 * small)],
        ],
    )
