"""Hidden Markov models: textbook fits, and a million items beside hmmlearn."""

import logging
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM, PoissonHMM

from benchmarks._report import Table, seconds
from fmodel import run
from fmodel.hmm import Hmm, fit_hmm
from fmodel.models import Gaussian, GaussianTheta, Poisson

SEEDS = range(10)
ITERATIONS = 5


def tables(data: Path) -> Iterator[Table]:
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    quakes = pd.read_csv(data / "series" / "earthquakes.csv")["count"].to_numpy()
    growth = pd.read_csv(data / "series" / "us_gnp.csv")["growth"].to_numpy()
    yield Table(
        "The best fit at default settings, over 10 seeds",
        [
            "data",
            "best known log-likelihood",
            "fmodel's worst",
            "fmodel reaches it",
            "hmmlearn reaches it",
            "seconds",
        ],
        [
            _textbook("earthquakes, 2 Poisson states", quakes, 2, -341.87870),
            _textbook("earthquakes, 3 Poisson states", quakes, 3, -328.52748),
            _textbook("US GNP, 2 Gaussian states", growth, 2, -190.31160),
        ],
    )
    yield _trace(quakes)
    yield _speed()
    yield _searches()


def _textbook(name: str, xs: np.ndarray, k: int, best: float) -> list[object]:
    counts = xs.dtype.kind == "i"
    family, peer = (Poisson(), PoissonHMM) if counts else (Gaussian(), GaussianHMM)
    ours: list[float] = []
    (elapsed,) = seconds(
        lambda: ours.extend(
            run(fit_hmm(xs, family, n_states=k, seed=s)).log_likelihood for s in SEEDS
        ),
        repeats=1,
        warm=False,
    )
    theirs = [peer(k, random_state=seed).fit(xs[:, None]).score(xs[:, None]) for seed in SEEDS]
    reached = [
        sum(found > best - slack for found in own) for own, slack in ((ours, 1e-4), (theirs, 0.05))
    ]
    return [name, f"{best:.5f}", f"{min(ours):.5f}", *reached, elapsed / len(SEEDS)]


def _trace(quakes: np.ndarray) -> Table:
    start = Hmm.of(Poisson(), [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [10.0, 30.0])
    history = run(fit_hmm(quakes, Poisson(), start=start, max_iter=2)).history
    published = -413.27542, -343.76023, -343.13618
    return Table(
        "EM on the earthquakes, from rates of 10 and 30",
        ["iteration", "fmodel", "published"],
        [
            [i, f"{a:.5f}", f"{b:.5f}"]
            for i, (a, b) in enumerate(zip(history, published, strict=True))
        ],
    )


def _searches() -> Table:
    rng = np.random.default_rng(0)
    levels, rare = rng.normal(np.repeat(3 * rng.integers(8, size=41), 25)), rng.normal(size=20_000)
    rare[7310:7370] += 3
    cases = [
        ("8 states, 1,000 items", levels[:1000], 8),
        ("8 states, 1,001 items", levels[:1001], 8),
        ("20,000 items of noise, with 3 added to 60 in a row", rare, None),
    ]
    lines: list[list[object]] = []
    for name, xs, k in cases:
        fits: list[Hmm[Any, Any, Any]] = []
        (elapsed,) = seconds(partial(_keep, fits, xs, k), repeats=1, warm=False)
        lines.append([name, len(fits[0].states), elapsed])
    return Table("Whole searches, with Gaussian states", ["data", "states", "seconds"], lines)


def _keep(fits: list[Hmm[Any, Any, Any]], xs: np.ndarray, k: int | None) -> None:
    fits.append(run(fit_hmm(xs, Gaussian(), n_states=k)))


def _speed() -> Table:
    k, n = 4, 10**6
    transitions = 0.96 * np.eye(k) + 0.01
    hmm = Hmm.of(Gaussian(), [1 / k] * k, transitions, [GaussianTheta(2 * j, 1) for j in range(k)])
    xs = np.asarray(hmm.sample(n))

    def peer() -> GaussianHMM:
        model = GaussianHMM(k, n_iter=ITERATIONS, tol=0, init_params="", implementation="scaling")
        model.startprob_, model.transmat_ = hmm.initial.copy(), transitions.copy()
        model.means_, model.covars_ = 2.0 * np.arange(k)[:, None], np.ones((k, 1))
        return model

    def fit() -> object:
        return run(fit_hmm(xs, Gaussian(), start=hmm, max_iter=ITERATIONS, tol=0))

    ours, theirs = seconds(fit, lambda: peer().fit(xs[:, None]), repeats=2)
    decode, their_decode = seconds(
        lambda: hmm.predict(xs), lambda: peer().decode(xs[:, None]), repeats=3
    )
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Table(
        f"A million items in 4 Gaussian states, in {peak / (n * k):.0f} bytes per item and state",
        ["work", "fmodel, s", "hmmlearn, s", "ratio"],
        [
            [
                f"an iteration, in a whole call of {ITERATIONS}",
                ours / ITERATIONS,
                theirs / ITERATIONS,
                ours / theirs,
            ],
            ["the likeliest path", decode, their_decode, decode / their_decode],
        ],
    )
