"""Alarms on a stream: false alarms, delay, speed, memory and real server metrics."""

import gzip
import json
import math
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import harmonic_mean
from typing import Any, TypeAlias

import changepoint_online as peer
import numpy as np
from river.drift import ADWIN
from scipy.signal import lfilter
from skchange.detectors import FPOP

from benchmarks._report import Table, seconds
from fmodel import Floats, models as m, run
from fmodel.changepoint import Monitor, monitor

Draw: TypeAlias = Callable[[np.random.Generator, int], Any]
Watch: TypeAlias = Monitor[Any, Any, Any]


def _normal(*columns: int) -> Draw:
    return lambda rng, n: rng.normal(size=(n, *columns))


def _counts(rate: float) -> Draw:
    return lambda rng, n: rng.poisson(rate, n)


def _autoregressive(phi: float) -> Draw:
    return lambda rng, n: lfilter([1], [1, -phi], rng.normal(size=n + 200))[200:]


def _mean_run(watch: Watch, xs: Any) -> float:
    """In units of what was asked. With no alarm at all, it is as if there were one."""
    return len(xs) / max(len(watch.step(xs)[1]), 1) / watch.false_alarm_every


def _independent(rng: np.random.Generator) -> Table:
    cases: list[tuple[str, Any, Draw]] = [
        ("GaussianMean", m.GaussianMean(1), _normal()),
        ("Gaussian", m.Gaussian(), _normal()),
        ("GaussianVariance", m.GaussianVariance(), _normal()),
        ("Exponential", m.Exponential(), lambda rng, n: rng.exponential(size=n)),
        *((f"Poisson, rate {rate}", m.Poisson(), _counts(rate)) for rate in (5, 0.1, 0.01)),
        ("Bernoulli, p 0.3", m.Bernoulli(), lambda rng, n: rng.random(n) < 0.3),
        ("Bernoulli, p 0.02", m.Bernoulli(), lambda rng, n: rng.random(n) < 0.02),
        ("Categorical, 6 labels", m.Categorical(range(6)), lambda rng, n: rng.integers(6, size=n)),
        (
            "product(Gaussian, Poisson)",
            m.product(m.Gaussian(), m.Poisson()),
            lambda rng, n: np.column_stack([rng.normal(size=n), rng.poisson(5, n)]),
        ),
        ("MultivariateGaussian(2)", m.MultivariateGaussian(2), _normal(2)),
        ("LinearRegression(2)", m.LinearRegression(2), _normal(3)),
    ]
    rows = []
    for name, model, draw in cases:
        xs = draw(rng, 500_000)
        short, long = (run(monitor(model, false_alarm_every=every)) for every in (1000, 10_000))
        rows.append([name, _mean_run(short, xs[:300_000]), _mean_run(long, xs)])
    title = "Mean run to a false alarm over what was asked: independent items, no quiet data"
    return Table(title, ["model", "asked 1,000", "asked 10,000"], rows)


def _with_quiet(rng: np.random.Generator) -> Table:
    mean = m.GaussianMean(1)
    cases: list[tuple[str, Any, Draw]] = [
        ("independent", mean, _normal()),
        ("autoregressive, 0.5", mean, _autoregressive(0.5)),
        ("autoregressive, 0.9", mean, _autoregressive(0.9)),
        ("autoregressive, 0.99", mean, _autoregressive(0.99)),
        ("autoregressive, 0.8", m.Gaussian(), _autoregressive(0.8)),
        ("Student's t, 3 degrees", mean, lambda rng, n: rng.standard_t(3, n)),
        ("counts at the rate 0.01", m.Poisson(), _counts(0.01)),
    ]
    rows = []
    for name, model, draw in cases:
        start, xs = partial(monitor, model, false_alarm_every=5000), draw(rng, 250_000)
        runs = [_mean_run(run(start(quiet=draw(rng, 3000))), xs) for _ in range(3)]
        without = _mean_run(run(start()), xs)
        rows.append([name, type(model).__name__, without, *np.quantile(runs, [0, 0.5, 1]).tolist()])
    title = "The same, asked 5,000: three separate stretches of 3,000 quiet items"
    return Table(title, ["noise", "model", "no quiet data", "least", "median", "greatest"], rows)


def _heavy(rng: np.random.Generator) -> Table:
    cases: dict[str, Draw] = {
        "Student's t, 5 degrees": lambda rng, n: rng.standard_t(5, n),
        "Student's t, 3 degrees": lambda rng, n: rng.standard_t(3, n),
        "Cauchy": lambda rng, n: rng.standard_cauchy(n),
        "exponential": lambda rng, n: rng.exponential(size=n),
        "lognormal": lambda rng, n: rng.lognormal(size=n),
        "90% zeros": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.1),
    }
    models: list[Any] = [m.GaussianMean(1), m.Gaussian()]
    watches: list[Watch] = [run(monitor(model, false_alarm_every=5000)) for model in models]

    def pooled(watch: Watch, draw: Draw) -> float:
        return harmonic_mean(_mean_run(watch, draw(rng, 200_000)) for _ in range(5))

    rows = [[name, *(pooled(watch, draw) for watch in watches)] for name, draw in cases.items()]
    title = "The same, asked 5,000: heavy tails, no quiet data, five streams together"
    return Table(title, ["noise", "GaussianMean", "Gaussian"], rows)


def _focus(family: Callable[[], Any], threshold: float, xs: Sequence[float]) -> Iterator[int]:
    """The peer's alarms. It starts afresh after each, as ours does."""
    detector = peer.Focus(family())
    for at, x in enumerate(xs):
        detector.update(x)
        if detector.statistic() > threshold:
            yield at
            detector = peer.Focus(family())


def _delays(rng: np.random.Generator) -> Table:
    rows, lead = [], 300
    cases: list[tuple[Any, Any, Any, float, tuple[float, ...]]] = [
        (m.GaussianMean(1), peer.Gaussian, rng.normal, 0, (0.5, 1, 3)),
        (m.Poisson(), peer.Poisson, rng.poisson, 5, (6, 8, 2)),
    ]
    for model, family, draw, before, afters in cases:
        watch = run(monitor(model))
        for after in afters:
            ours, theirs = [], []
            for _ in range(30):
                xs = draw(np.where(np.arange(lead + 2000) < lead, before, after))
                ours.append(next(watch.alarms(np.split(xs, 10))).at - lead)
                theirs.append(next(_focus(family, watch.threshold, xs.tolist())) - lead)
            delays = (float(np.mean([d for d in own if d >= 0])) for own in (ours, theirs))
            rows.append([type(model).__name__, f"{before} to {after}", *delays])
    title = "Mean delay in items, after 300 normal ones, at the threshold for 10,000"
    return Table(title, ["model", "change", "fmodel", "changepoint-online"], rows)


def _one_by_one(watch: Watch, xs: Sequence[float]) -> None:
    for x in xs:
        watch, _ = watch.step([x])


def _single_items(rng: np.random.Generator) -> Table:
    rows = []
    cases: list[tuple[Any, Any, Any]] = [
        (m.GaussianMean(1), peer.Gaussian, rng.normal(size=20_000)),
        (m.Poisson(), peer.Poisson, rng.poisson(5, 20_000)),
        (m.Bernoulli(), peer.Bernoulli, rng.binomial(1, 0.3, 20_000)),
        (m.Gaussian(), peer.Gaussian, rng.normal(size=1000)),
    ]
    for model, family, values in cases:
        watch: Watch = run(monitor(model))
        xs = values.tolist()
        ours, theirs = seconds(
            partial(_one_by_one, watch, xs),
            partial(lambda *given: list(_focus(*given)), family, watch.threshold, xs),
            repeats=3,
        )
        each = 1e6 / len(xs)
        rows.append([type(model).__name__, ours * each, theirs * each, ours / theirs])
    return Table("One item a step", ["model", "fmodel, µs", "Focus, µs", "ratio"], rows)


def _one_batch(rng: np.random.Generator) -> Table:
    n, rows = 10**6, []
    noise, search = rng.normal(size=n), FPOP(penalty=3 * math.log(n))
    for model, segments in (
        (m.GaussianMean(1), 1),
        (m.GaussianMean(1), 100),
        (m.GaussianMean(1), 1000),
        (m.Gaussian(), 1),
    ):
        xs = noise + 3 * (np.arange(n) * segments // n % 2)
        watch: Watch = run(monitor(model))
        ours, theirs = seconds(
            partial(watch.step, xs), partial(search.fit_predict, xs[:, None]), repeats=3
        )
        rows.append([type(model).__name__, segments - 1, ours, theirs, ours / theirs])
    header = ["model", "changes", "fmodel, s", "FPOP on a Gaussian mean, s", "ratio"]
    return Table("A million items in one batch", header, rows)


def _memory(rng: np.random.Generator) -> Table:
    watch, rows = run(monitor(m.GaussianMean(1), false_alarm_every=1e12)), []
    tracemalloc.start()
    for _ in range(40):
        watch, _ = watch.step(rng.normal(size=250_000))
        if watch.seen in (250_000, 10**6, 10**7):
            held, peak = tracemalloc.get_traced_memory()
            rows.append([f"{watch.seen:,}", held / 1e3, peak / 1e6])
    tracemalloc.stop()
    title = "Memory in one regime, fed 250,000 items at a time"
    return Table(title, ["items", "held, kB", "peak, MB"], rows)


def _adwin(values: Floats, quiet: int) -> Iterator[int]:
    """The peer reads the quiet data too, and its alarms there are not counted."""
    detector = ADWIN()
    for at, x in enumerate(values.tolist()):
        detector.update(x)
        if detector.drift_detected and at >= quiet:
            yield at


def _servers(data: Path) -> Table:
    def standard(xs: Floats, k: int) -> Floats:
        scores: Floats = (xs - xs[:k].mean()) / (xs[:k].std() or 1)
        return scores

    def ours(model: Any, xs: Floats, k: int, quiet: bool = True, every: int = 10_000) -> list[int]:
        watch: Watch = run(monitor(model, false_alarm_every=every, quiet=xs[:k] if quiet else None))
        return [k + alarm.at for alarm in watch.step(xs[k:])[1]]

    methods: dict[str, Callable[[Floats, int], Any]] = {
        "GaussianMean, quiet data": lambda xs, k: ours(m.GaussianMean(1), standard(xs, k), k),
        "the same, asked 1,000": lambda xs, k: ours(
            m.GaussianMean(1), standard(xs, k), k, every=1000
        ),
        "Gaussian, quiet data": partial(ours, m.Gaussian()),
        "GaussianMean, no quiet data": lambda xs, k: ours(
            m.GaussianMean(1), standard(xs, k), k, False
        ),
        "ADWIN, standardised": lambda xs, k: _adwin(standard(xs, k), k),
        "ADWIN": _adwin,
    }
    every = json.loads(gzip.decompress((data / "nab" / "aws.json.gz").read_bytes()))
    rows = []
    for name, method in methods.items():
        counts = np.zeros((2, 3), np.int64)
        for i, series in enumerate(every):
            xs, windows = (
                np.array(series["values"], np.float64),
                np.reshape(series["windows"], (-1, 2)),
            )
            alarms = np.array(list(method(xs, len(xs) * 15 // 100)))[:, None]
            inside = (windows[:, 0] <= alarms) & (alarms <= windows[:, 1])
            counts[i % 2] += inside.any(axis=0).sum(), len(windows), (~inside.any(axis=1)).sum()
        cells = ((f"{hit} of {of}", outside) for hit, of, outside in counts.tolist())
        rows.append([name, *(cell for pair in cells for cell in pair)])
    header = [
        "method",
        "odd series: hit",
        "alarms outside",
        "even series: hit",
        "alarms outside",
    ]
    return Table("Labelled windows in 17 server metrics", header, rows)


def tables(data: Path) -> Iterator[Table]:
    for table in _independent, _with_quiet, _heavy, _delays, _single_items, _one_batch, _memory:
        yield table(np.random.default_rng(0))
    yield _servers(data)
