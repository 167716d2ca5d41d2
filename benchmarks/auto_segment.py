"""``auto_segment``: annotated series, seasons, forecasts, false alarms, power and speed."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from skchange.detectors import FPOP, PELT
from statsmodels.tsa.seasonal import MSTL

from benchmarks._report import Table, seconds
from benchmarks._tcpd import covering, f1, real_series
from fmodel import Floats, run
from fmodel.changepoint import auto_segment

Draw = Callable[[np.random.Generator, int], Floats]


def _changes(xs: Floats) -> tuple[int, ...]:
    return run(auto_segment(xs)).changes


def _pelt(table: Floats) -> Sequence[int]:
    """skchange's default on standardised columns, with missing values filled in."""
    filled = pd.DataFrame(table).interpolate(limit_direction="both").to_numpy()
    return list(PELT().fit_predict((filled - filled.mean(axis=0)) / filled.std(axis=0)).tolist())


def _annotated(data: Path) -> Iterator[Table]:
    methods: dict[str, Callable[[Floats], Sequence[int]]] = {
        "auto_segment": _changes,
        "skchange PELT, standardised": _pelt,
        "no change at all": lambda _: (),
    }
    every = list(real_series(data / "tcpd"))
    whole = [one for one in every if one.values.shape[1] == 1 and np.isfinite(one.values).all()]
    found = {name: {s.name: method(s.values) for s in every} for name, method in methods.items()}
    for some, role in [(every, ""), (whole, " that have one column and no missing value")]:
        lines = [
            [name, *np.mean([(covering(s, own[s.name]), f1(s, own[s.name])) for s in some], axis=0)]
            for name, own in found.items()
        ]
        yield Table(f"{len(some)} annotated series{role}", ["method", "covering", "F1"], lines)


def _dated(data: Path, file: str) -> pd.DataFrame:
    return pd.read_csv(data / f"{file}.csv", index_col=0, parse_dates=True).astype(float)


def _seasonal(data: Path) -> Table:
    lines = []
    for name, file, place in [
        ("Seattle's temperature", "series/seattle_temperature", "%m"),
        ("US births", "series/us_births", "%a"),
        ("a bank's calls", "calendar/bank_calls", "%H:%M"),
        ("New York's taxis", "calendar/nyc_taxi", "%a %H:%M"),
    ]:
        series = _dated(data, file).iloc[:, 0]
        found = run(auto_segment(series))
        means = series.groupby(pd.DatetimeIndex(series.index).strftime(place)).transform("mean")
        scores = [
            1 - np.mean((series - fit) ** 2) / np.var(series) for fit in (found.fitted, means)
        ]
        periods = ", ".join(f"{period:g}" for period in found.periods)
        lines.append([name, len(series), periods, len(found.changes), len(found.tested), *scores])
    header = ["series", "items", "periods", "changes", "tested", "R²", "R² of plain means"]
    return Table("Real seasonal series", header, lines)


def _forecast_scores(series: "pd.Series[float]", n: int, steps: int, cycle: int) -> list[float]:
    """The errors of the forecast and of the last cycle again, and the coverage."""
    ahead = run(auto_segment(series[:n])).forecast(series.index[n : n + steps])
    past, future = series.to_numpy()[:n], series.to_numpy()[n : n + steps]
    low, high = ahead.interval(0.9)
    errors = np.abs(future - [ahead.mean, np.resize(past[-cycle:], steps)]).mean(axis=1)
    scale = np.abs(past[cycle:] - past[:-cycle]).mean()
    return [*(errors / scale), np.mean((low <= future) & (future <= high))]


def _forecasts(data: Path) -> Table:
    taxis, calls = (_dated(data, f"calendar/{f}").iloc[:, 0] for f in ("nyc_taxi", "bank_calls"))
    regions = _dated(data, "calendar/tourism")
    tasks = {
        "taxis, 2 weeks ahead": [(taxis, week * 336, 672, 336) for week in range(15, 29, 3)],
        "calls, a week ahead": [(calls, day * 169, 845, 845) for day in (30, 40, 50)],
        "tourism, 8 quarters ahead": [(regions[name], 72, 8, 4) for name in regions.columns[1::2]],
    }
    lines = [
        [name, len(cases), *np.mean([_forecast_scores(*case) for case in cases], axis=0)]
        for name, cases in tasks.items()
    ]
    header = ["series", "forecasts", "MASE", "MASE of the last cycle again", "90% intervals cover"]
    return Table("Forecasts", header, lines)


def _seasonal_speed(data: Path) -> Table:
    taxis = _dated(data, "calendar/nyc_taxi").iloc[:, 0]
    works = partial(auto_segment, taxis), MSTL(taxis, periods=(48, 336)).fit
    ours, peer = seconds(*works, repeats=1, warm=False)
    header = ["auto_segment, s", "statsmodels' MSTL, told the periods, s", "ratio"]
    return Table("The time for New York's taxis", header, [[ours, peer, ours / peer]])


def _autoregressive(coefficient: float) -> Draw:
    return lambda rng, n: np.array(lfilter([1], [1, -coefficient], rng.normal(size=n + 100))[100:])


def _false_alarms() -> Table:
    noises: dict[str, Draw] = {
        "Gaussian": lambda rng, n: rng.normal(size=n),
        "Student's t, 3 degrees": lambda rng, n: rng.standard_t(3, n),
        "autoregressive, 0.5": _autoregressive(0.5),
        "autoregressive, 0.9": _autoregressive(0.9),
        "a random walk": _autoregressive(1.0),
        "a slow walk under noise": lambda rng, n: rng.normal(rng.normal(0, 0.2, n).cumsum()),
    }
    rng, counts, lines = np.random.default_rng(3), {15: 50, 50: 50, 200: 25, 1000: 10}, []
    for name, draw in noises.items():
        line = [name]
        for n, count in counts.items():
            found = [run(auto_segment(draw(rng, n))) for _ in range(count)]
            claims = np.mean([bool(one.tested) for one in found])
            line.append(f"{claims:.0%} ({np.mean([one.wanders for one in found]):.0%})")
        lines.append(line)
    header = ["noise", *(f"{count} series of {n:,}" for n, count in counts.items())]
    return Table("Series with a false claim of a change (and series said to wander)", header, lines)


def _power() -> Table:
    t, rng, lines = np.arange(200), np.random.default_rng(4), []
    backgrounds: dict[str, Draw] = {
        "nothing else": lambda rng, n: rng.normal(size=n),
        "a trend": lambda rng, n: rng.normal(0.2 * t),
        "a season of 12": lambda rng, n: rng.normal(5 * np.sin(2 * np.pi * t / 12)),
        "autocorrelation of 0.5": lambda rng, n: 0.75**0.5 * _autoregressive(0.5)(rng, n),
    }
    for name, draw in backgrounds.items():
        line = [name]
        for step in (1, 2, 4):
            found = [_changes(draw(rng, 200) + step * (t >= 80)) for _ in range(15)]
            line.append(f"{np.mean([len(c) == 1 and abs(c[0] - 80) <= 5 for c in found]):.0%}")
        lines.append(line)
    title = "One step in 200 points, found alone and within 5 positions, in 15 series a cell"
    return Table(title, ["beside", "1 sd", "2 sd", "4 sd"], lines)


def _speed() -> Table:
    rng, n, lines = np.random.default_rng(2), 10**6, []
    for name, means in [("none", np.zeros(n)), ("every 1,000", np.arange(n) // 1000 % 2)]:
        xs = rng.normal(means)
        works = (
            partial(_changes, xs),
            partial(FPOP(penalty=3 * math.log(n)).fit_predict, xs[:, None]),
        )
        ours, peer = seconds(*works, repeats=1, warm=not lines)
        lines.append([name, ours, peer, ours / peer])
    header = ["changes", "auto_segment, s", "FPOP, told the model and its sd, s", "ratio"]
    return Table("A million points", header, lines)


def tables(data: Path) -> Iterator[Table]:
    yield from _annotated(data)
    yield _seasonal(data)
    yield _seasonal_speed(data)
    yield _forecasts(data)
    yield _false_alarms()
    yield _power()
    yield _speed()
