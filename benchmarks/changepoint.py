"""Change points: speed beside skchange and ruptures, and answers on real and simulated series."""

import gzip
import json
import math
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ruptures
from skchange.detectors import CROPS, FPOP, PELT

from benchmarks._report import Table, seconds
from benchmarks._tcpd import Marked, covering
from fmodel import Evidence, Floats, Mml, Penalty, lagged, models as m, run
from fmodel.changepoint import binary_segment, change_intervals, penalty_path, segment

N = 10**6
RAYLEIGH = m.exponential_family(
    features=lambda x: (x * x,),
    ll=lambda n, t, variance: -n * math.log(variance) - t[0] / (2 * variance),
    mle=lambda n, t: t[0] / (2 * n),
    dof=1,
)
Draw = Callable[[np.random.Generator, Any], Any]


def _square_wave(n: int, every: int) -> Floats:
    return np.arange(n) // every % 2 * 1.0


def _changes(xs: Any, model: Any, **options: Any) -> tuple[int, ...]:
    return run(segment(xs, model, **options)).changes


def _fpop(xs: Floats) -> tuple[int, ...]:
    """At ``Bic``'s penalty. A peer's penalty is twice ours."""
    return tuple(FPOP(penalty=3 * math.log(len(xs))).fit_predict(xs[:, None]).tolist())


def _peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _one_parameter() -> Table:
    lines, rng = [], np.random.default_rng(0)
    for label, wave in [("every 1,000", _square_wave(N, 1000)), ("none", np.zeros(N))]:
        normal = rng.normal(wave)
        assert _changes(normal, m.GaussianMean(1)) == _fpop(normal)
        for name, model, xs in [
            ("GaussianMean", m.GaussianMean(1), normal),
            ("Poisson", m.Poisson(), rng.poisson(3 + 2 * wave)),
            ("a user's Rayleigh", RAYLEIGH, rng.rayleigh(1 + wave)),
        ]:
            search, tenth = partial(_changes, xs, model), partial(_changes, xs[: N // 10], model)
            ours, short, peer = seconds(search, tenth, partial(_fpop, normal), repeats=3)
            size = "" if model is RAYLEIGH else _peak_bytes(search) / N  # tracing slows Python
            lines.append([name, label, ours, peer, ours / peer, ours / short, size])
    header = ["model", "changes", "fmodel, s", "FPOP on a Gaussian mean, s", "ratio"]
    header += ["time for 1e6 over 1e5", "bytes per point"]
    return Table("Exact change points in a million points", header, lines)


def _other_peers() -> Table:
    from skchange.interval_scorers import GaussianCost

    rng = np.random.default_rng(1)
    long, short = rng.normal(_square_wave(10**5, 1000)), rng.normal(_square_wave(5000, 455))
    pelt = PELT(GaussianCost(), penalty=4 * math.log(len(long)), min_segment_length=5)
    kernel = ruptures.KernelCPD("linear", min_size=1)
    crops = CROPS(min_penalty=8, max_penalty=200, min_segment_length=1)

    def our_path(xs: Floats) -> list[int]:
        path = run(penalty_path(xs, m.GaussianMean(1), low=4, high=100))
        return sorted(len(step.segmentation.changes) for step in path)

    def their_path(xs: Floats) -> list[int]:
        return sorted(crops.fit(xs[:, None]).predict_all(xs[:, None])["changepoints_lookup"])

    races: list[tuple[str, str, Floats, Callable[[Floats], object], Callable[[Floats], object]]] = [
        (
            "Gaussian, n = 1e5, a change every 1,000",
            "skchange PELT",
            long,
            lambda xs: _changes(xs, m.Gaussian(), min_size=5),
            lambda xs: tuple(pelt.fit_predict(xs[:, None]).tolist()),
        ),
        (
            "exactly 10 changes, n = 5,000",
            "ruptures KernelCPD",
            short,
            lambda xs: _changes(xs, m.GaussianMean(1), changes=10),
            lambda xs: tuple(kernel.fit(xs).predict(n_bkps=10)[:-1]),
        ),
        ("penalties 4 to 100, n = 1e4", "skchange CROPS", long[:10_000], our_path, their_path),
    ]
    lines = []
    for work, peer, xs, ours, theirs in races:
        theirs(xs[:200])  # so that it has compiled
        answers: list[object] = []
        (a,) = seconds(partial(ours, xs), repeats=3)
        (b,) = seconds(partial(_kept, answers, theirs, xs), repeats=1, warm=False)
        lines.append([work, a, peer, b, answers == [ours(xs)], b / a])
    header = ["work", "fmodel, s", "peer", "peer, s", "same answer", "times faster"]
    return Table(
        "Two parameters, a fixed number of changes, and a range of penalties", header, lines
    )


def _kept(answers: list[object], work: Callable[[Floats], object], xs: Floats) -> None:
    answers.append(work(xs))


def _without_peers() -> Table:
    rng = np.random.default_rng(2)
    calm, stepping = rng.normal(size=N), rng.normal(_square_wave(N, 1000))
    searches: dict[str, Callable[[Floats], object]] = {
        "Gaussian": lambda xs: _changes(xs, m.Gaussian()),
        "Gaussian, Mml": lambda xs: _changes(xs, m.Gaussian(), criterion=Mml()),
        "Gaussian, Evidence": lambda xs: _changes(xs, m.Gaussian(), criterion=Evidence()),
    }
    lines = []
    for name, search in searches.items():
        search(calm[:100_000])
        works = partial(search, stepping), partial(search, calm)
        lines.append([name, *seconds(*works, repeats=1, warm=False)])
    header = ["search", "every 1,000, s", "none, s"]
    return Table("More searches of a million points", header, lines)


def _short_series() -> Table:
    many = np.random.default_rng(3).normal(2 * _square_wave(100, 50), size=(1000, 100))
    lines = []
    for model in (m.GaussianMean(1), m.Gaussian()):
        loops = (partial(_each, search, many, model) for search in (segment, binary_segment))
        lines.append([type(model).__name__, *seconds(*loops, repeats=1, warm=False)])
    header = ["model", "`segment`, s", "`binary_segment`, s"]
    return Table("A loop of 1,000 searches of 100 points", header, lines)


def _each(search: Any, many: Floats, model: Any) -> None:
    for xs in many:
        run(search(xs, model))


def _recipe(xs: Floats) -> tuple[int, ...]:
    """The one in the guide."""
    model = m.missing(m.LinearRegression(8))
    search = partial(binary_segment, lagged(xs, 8), model, min_size=len(xs) // 30)
    fewer, more = (run(search(changes=k, criterion=Penalty(0))).cost for k in (9, 14))
    by_chance = (fewer - more) / 5
    return run(search(criterion=Penalty(3 * by_chance))).changes


def _shapes(data: Path) -> Table:
    records = json.loads(gzip.decompress((data / "tssb" / "series.json.gz").read_bytes()))
    every = [
        Marked(r["name"], np.array(r["values"])[:, None], list(r["marks"].values()))
        for r in records
    ]
    eighth_order = m.missing(m.LinearRegression(8))
    methods: dict[str, Callable[[Floats], Sequence[int]]] = {
        "the recipe": _recipe,
        "lags 1 to 8, under BIC": lambda xs: (
            run(binary_segment(lagged(xs, 8), eighth_order)).changes
        ),
        "no change at all": lambda xs: (),
    }
    lines: list[list[object]] = []
    for name, method in methods.items():
        scores = [covering(series, method(series.values[:, 0])) for series in every]
        lines.append([name, np.mean(scores[::2]), np.mean(scores[1::2]), np.mean(scores)])
    lines.append(["ClaSP, as published", "", "", 0.848])
    header = ["method", "the half that shaped the recipe", "the other half", "all"]
    return Table(f"Changes of shape: mean covering on {len(every)} real series", header, lines)


def _coverage() -> Table:
    changes: dict[str, tuple[Any, Draw]] = {
        "mean by 0.5 sd": (m.GaussianMean(1), lambda rng, late: rng.normal(0.5 * late)),
        "mean by 1 sd": (m.GaussianMean(1), lambda rng, late: rng.normal(1.0 * late)),
        "mean by 2 sd": (m.GaussianMean(1), lambda rng, late: rng.normal(2.0 * late)),
        "sd doubles": (m.Gaussian(), lambda rng, late: rng.normal(0, 1 + late)),
        "rate from 2 to 3": (m.Poisson(), lambda rng, late: rng.poisson(2 + late)),
    }
    rng, late, lines = np.random.default_rng(4), np.arange(500) >= 200, []
    for name, (model, draw) in changes.items():
        series = [draw(rng, late) for _ in range(1000)]
        found = [(xs, model, run(segment(xs, model, changes=1))) for xs in series]
        line: list[object] = [name]
        for level in (0.8, 0.95):
            low, high = np.transpose([run(change_intervals(*f, level=level))[0] for f in found])
            line += [np.mean((low <= 200) & (high >= 200)), np.median(high - low + 1)]
        lines.append(line)
    header = ["change", "covered at 0.8", "median width", "covered at 0.95", "median width"]
    return Table("change_intervals, in 1,000 series of 500 points", header, lines)


def _known_answers(data: Path) -> Table:
    def column(name: str) -> Floats:
        return np.loadtxt(data / "series" / name, delimiter=",", skiprows=1, usecols=-1)

    gbm29, dax = column("lai2005_fig4_gbm29.csv"), np.diff(np.log(column("dax.csv")))
    holidays = "the days without trade at 125, 1430 and 1691 are no segments"
    cases = [
        ("the Nile's flow", column("nile.csv"), m.Gaussian(), "28"),
        ("coal-mine explosions", column("coal_yearly.csv"), m.Poisson(), "41"),
        ("GBM29", gbm29, m.GaussianMean(1), "81, 85, 89, 96, 123, 133"),
        ("DAX returns", dax, m.GaussianVariance(), holidays),
        ("E. coli cases", column("ecoli_weekly.csv"), m.NegativeBinomial(), "an outbreak from 542"),
    ]
    lines = [
        [name, type(model).__name__, ", ".join(map(str, _changes(xs, model))), known]
        for name, xs, model, known in cases
    ]
    return Table("Known answers", ["series", "model", "changes", "what is known"], lines)


def tables(data: Path) -> Iterator[Table]:
    yield _one_parameter()
    yield _other_peers()
    yield _without_peers()
    yield _short_series()
    yield _shapes(data)
    yield _coverage()
    yield _known_answers(data)
