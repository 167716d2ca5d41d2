"""Change points: speed beside skchange and ruptures, and answers on real and simulated series."""

import math
import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ruptures
from scipy.signal import lfilter
from skchange.detectors import FPOP, PELT

from benchmarks._report import Table, seconds, verdict
from benchmarks._tcpd import covering, f1, real_series
from fmodel import Floats, Mml, models as m, run
from fmodel.changepoint import auto_segment, change_intervals, segment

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


def _one_parameter() -> Iterator[Table]:
    speed, growth, rng = [], [], np.random.default_rng(0)
    for label, wave in [("every 1,000", _square_wave(N, 1000)), ("none", np.zeros(N))]:
        normal = rng.normal(wave)
        for name, model, xs, most in [
            ("GaussianMean", m.GaussianMean(1), normal, 1.5),
            ("Poisson", m.Poisson(), rng.poisson(3 + 2 * wave), 4),
            ("a user's Rayleigh", RAYLEIGH, rng.rayleigh(1 + wave), 15),
        ]:
            search = partial(_changes, xs, model)
            tenth = partial(_changes, xs[: N // 10], model)
            ours, short, peer = seconds(search, tenth, partial(_fpop, normal))
            same = xs is not normal or search() == _fpop(normal)
            target = f"at most {most}" + (", the same answer" if xs is normal else "")
            met = verdict(target, same and ours <= most * peer)
            speed.append([name, label, ours, peer, ours / peer, met])
            size = _peak_bytes(search) / N
            linear = verdict("at most 13", ours <= 13 * short)
            growth.append(
                [name, label, ours / short, linear, size, verdict("under 100", size < 100)]
            )
    header = ["model", "changes", "fmodel, s", "FPOP on a Gaussian mean, s", "ratio", "target"]
    yield Table("Exact change points in a million points", header, speed)
    header = ["model", "changes", "time for 1e6 over 1e5", "target", "bytes a point", "target"]
    yield Table("How the search grows", header, growth)


def _other_peers() -> Table:
    from skchange.interval_scorers import GaussianCost

    rng = np.random.default_rng(1)
    long, short = rng.normal(_square_wave(10**5, 1000)), rng.normal(_square_wave(5000, 455))
    pelt = PELT(GaussianCost(), penalty=4 * math.log(len(long)), min_segment_length=5)
    kernel = ruptures.KernelCPD("linear", min_size=1)
    races = [
        (
            "Gaussian, n = 1e5, a change every 1,000",
            "skchange PELT",
            10,
            lambda: _changes(long, m.Gaussian(), min_size=5),
            lambda: tuple(pelt.fit_predict(long[:, None]).tolist()),
        ),
        (
            "exactly 10 changes, n = 5,000",
            "ruptures KernelCPD",
            1,
            lambda: _changes(short, m.GaussianMean(1), changes=10),
            lambda: tuple(kernel.fit(short).predict(n_bkps=10)[:-1]),
        ),
    ]
    lines = []
    for work, peer, least, ours, theirs in races:
        same = ours() == theirs()
        a, b = seconds(ours, theirs, repeats=2, warm=False)
        lines.append([work, a, peer, b, same, b / a, verdict(f"over {least}", b > least * a)])
    header = ["work", "fmodel, s", "peer", "peer, s", "same answer", "times faster", "target"]
    return Table("Two parameters, and a fixed number of changes", header, lines)


def _without_peers() -> Table:
    rng = np.random.default_rng(2)
    calm, stepping = rng.normal(size=N), rng.normal(_square_wave(N, 1000))
    searches: dict[str, Callable[[Floats], object]] = {
        "Gaussian": lambda xs: _changes(xs, m.Gaussian()),
        "Gaussian, Mml": lambda xs: _changes(xs, m.Gaussian(), criterion=Mml()),
        "auto_segment": lambda xs: run(auto_segment(xs)),
    }
    lines = []
    for name, search in searches.items():
        search(calm[:5000])
        works = partial(search, stepping), partial(search, calm)
        lines.append([name, *seconds(*works, repeats=1, warm=False)])
    return Table(
        "More searches of a million points", ["search", "every 1,000, s", "none, s"], lines
    )


_FRESH = """
import numpy as np
from fmodel import run
from fmodel.changepoint import segment
from fmodel.models import GaussianMean
xs = np.random.default_rng(0).normal(np.arange(100_000) // 1000 % 2)
assert len(run(segment(xs, GaussianMean(1))).changes) == 99
"""


def _second_process() -> Table:
    def python(code: str) -> Callable[[], object]:
        return partial(subprocess.run, [sys.executable, "-c", code], check=True)

    ours, bare = seconds(python(_FRESH), python("import numba"), repeats=3)
    header = ["a search of 1e5 points, s", "import numba, s", "ratio", "target"]
    line = [ours, bare, ours / bare, verdict("at most 5", ours <= 5 * bare)]
    return Table("A second process, from start to exit", header, [line])


def _annotated(data: Path) -> Table:
    def standard(xs: Floats) -> Floats:
        return (xs - xs.mean()) / xs.std()

    methods: dict[str, Callable[[Floats], Sequence[int]]] = {
        "auto_segment": lambda xs: run(auto_segment(xs)).changes,
        "no change at all": lambda xs: (),
        "skchange FPOP, standardised": lambda xs: _fpop(standard(xs)),
        "segment with Gaussian": lambda xs: _changes(xs, m.Gaussian()),
    }
    every, lines = list(real_series(data / "tcpd")), []
    for name, method in methods.items():
        found = [(series, method(series.values)) for series in every]
        cover, score = np.mean([(covering(*pair), f1(*pair)) for pair in found], axis=0)
        met = verdict("at least .70 and .71", cover >= 0.70 and score >= 0.71)
        lines.append([name, cover, score, met if name == "auto_segment" else ""])
    title = f"The {len(every)} real series of the Turing Change Point Dataset"
    return Table(title, ["method", "covering", "F1", "target"], lines)


def _false_alarms() -> Table:
    def remembering(memory: float) -> Draw:
        return lambda rng, n: lfilter([1], [1, -memory], rng.normal(size=n + 100))[100:]

    noises: dict[str, Draw] = {
        "Gaussian": lambda rng, n: rng.normal(size=n),
        "Student's t, 3 degrees": lambda rng, n: rng.standard_t(3, n),
        "autoregressive, 0.5": remembering(0.5),
        "autoregressive, 0.9": remembering(0.9),
    }
    rng, sizes, lines = np.random.default_rng(3), (15, 50, 200, 1000), []
    for name, draw in noises.items():
        alarms = (
            [run(auto_segment(draw(rng, n))).changes != () for _ in range(200)] for n in sizes
        )
        shares = list(map(np.mean, alarms))
        met = verdict("at most 0.05", max(shares) <= 0.05)
        lines.append([name, *shares, "" if name.startswith("auto") else met])
    header = ["noise", *(f"n = {n:,}" for n in sizes), "target"]
    return Table("auto_segment's false alarms, in 200 series a cell", header, lines)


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

    gbm29 = column("lai2005_fig4_gbm29.csv")
    cases = [
        ("the Nile's flow", column("nile.csv"), m.Gaussian(), (28,)),
        ("coal-mine explosions", column("coal_yearly.csv"), m.Poisson(), (41,)),
        ("GBM29", gbm29, m.GaussianMean(1), (81, 85, 89, 96, 123, 133)),
    ]
    lines = []
    for name, xs, model, known in cases:
        found = _changes(xs, model)
        lines.append([name, type(model).__name__, found, verdict(str(known), found == known)])
    return Table("Known answers", ["series", "model", "changes", "target"], lines)


def tables(data: Path) -> Iterator[Table]:
    yield from _one_parameter()
    yield _other_peers()
    yield _without_peers()
    yield _second_process()
    yield _annotated(data)
    yield _false_alarms()
    yield _coverage()
    yield _known_answers(data)
