"""Stacks beside pandas, and a user's wrapper and learner beside the built-in ones."""

import datetime as dt
import re
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks._report import Table, seconds
from fmodel import Stack, models as m, run, stack, with_merge
from fmodel.changepoint import binary_segment, change_posterior, monitor, segment
from fmodel.hmm import fit_hmm
from fmodel.mixture import fit_mixture
from fmodel.tree import grow_tree
from tests.wrappers import wrapped

G = m.Gaussian()
GUIDE = Path(__file__).parents[1] / "docs" / "extending.md"


def tables(data: Path) -> Iterator[Table]:
    rng = np.random.default_rng(0)
    yield _arrays(rng)
    yield _wrappers(rng)
    yield _learner(rng)
    yield _given(rng)
    yield _posterior(rng)


def _arrays(rng: np.random.Generator) -> Table:
    xs, keys = rng.normal(size=10**6), rng.integers(0, 10_000, 10**6)
    times = pd.Timestamp("2024") + pd.to_timedelta(rng.exponential(1, len(xs)).cumsum(), unit="s")
    series, span = pd.Series(xs, times), dt.timedelta(seconds=100)
    works: dict[str, tuple[Callable[[Any], Any], Callable[[], Any]]] = {
        "windows of 10": (lambda a: a.windows(10), partial(series.rolling, 10)),
        "windows of 1,000": (lambda a: a.windows(1000), partial(series.rolling, 1000)),
        "windows of time": (lambda a: a.windows(span, times=times), partial(series.rolling, span)),
        "fading": (lambda a: a.faded(100), partial(series.ewm, halflife=100)),
        "10,000 groups": (lambda a: a.grouped(keys), partial(series.groupby, keys)),
    }

    def row(name: str) -> list[object]:
        operation, view = works[name]
        ours, theirs = seconds(
            lambda: operation(stack(xs, G)).to_columns(), lambda: ((v := view()).mean(), v.std())
        )
        return [name, 1e3 * ours, 1e3 * theirs, ours / theirs]

    header = ["work", "fmodel (ms)", "pandas (ms)", "ratio"]
    return Table("Means and sds of a million values", header, list(map(row, works)))


def _wrappers(rng: np.random.Generator) -> Table:
    features = rng.normal(size=(20_000, 5))
    steps = rng.normal(4 * (np.arange(100_000) // 1000 % 2))
    targets = np.sin(2 * features[:, 0]) + features[:, 1] + rng.normal(0, 0.3, len(features))
    learners: dict[str, Callable[[Any], object]] = {
        "`segment`": lambda model: run(segment(steps, model)),
        "`binary_segment`": lambda model: run(binary_segment(steps[:20_000], model)),
        "`monitor`": lambda model: run(monitor(model)).step(steps),
        "`grow_tree`": lambda model: run(grow_tree(features, targets, model)),
        "`fit_mixture`": lambda model: run(fit_mixture(steps, model, n_components=2)),
        "`fit_hmm`": lambda model: run(fit_hmm(steps[:20_000], model, n_states=2)),
    }

    def row(name: str) -> list[object]:
        models = G, wrapped(G), with_merge(G, G.merge_ss)
        own, *others = seconds(*(partial(learners[name], model) for model in models), repeats=3)
        return [name, 1e3 * own, *(other / own for other in others)]

    header = ["learner", "`Gaussian()` (ms)", "a class of its public members", "`with_merge`"]
    return Table("A wrapper's time, over the model's own", header, list(map(row, learners)))


def _learner(rng: np.random.Generator) -> Table:
    blocks = re.findall(r"```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.S)
    guide: dict[str, Any] = {"__name__": __name__}
    exec(blocks[0] + blocks[-1].partition("\nseries =")[0], guide)
    best_cut, costed = guide["best_cut"], []

    def counted(items: Stack[Any, Any], start: int, stop: int, least: int) -> object:
        costed.append(stop - start)
        return best_cut(items, start, stop, least)

    def row(n: int) -> list[object]:
        xs = rng.normal(3 * (np.arange(n) * 10 // n % 2))
        model, guide["best_cut"] = G.calibrated(xs), counted
        costed.clear()
        guide["wild_segment"](xs, model)
        cuts, guide["best_cut"] = (sum(costed), _greedy_cuts(xs, model)), best_cut
        works = partial(guide["wild_segment"], xs, model), partial(binary_segment, xs, model)
        wild, binary = 1e9 * np.divide(seconds(*works, repeats=3), cuts)
        return [f"{n:,}", wild, binary, wild / binary]

    header = ["items", "the guide's learner (ns a cut)", "`binary_segment` (ns a cut)", "ratio"]
    return Table("A user's learner", header, list(map(row, (10**4, 10**5, 10**6))))


def _greedy_cuts(xs: np.ndarray, model: m.Gaussian) -> int:
    """How many cuts binary segmentation costs: every one of each stretch that it looks at."""
    if not run(binary_segment(xs, model)).changes:
        return len(xs)
    (cut,) = run(binary_segment(xs, model, changes=1)).changes
    return len(xs) + _greedy_cuts(xs[:cut], model) + _greedy_cuts(xs[cut:], model)


def _given(rng: np.random.Generator) -> Table:
    def row(rows: int, labels: int) -> list[object]:
        table = pd.DataFrame({"key": rng.integers(0, labels, rows), "x": rng.normal(size=rows)})
        model, groups = m.given(range(labels), G), partial(table.groupby, "key")
        ours, theirs = seconds(
            lambda: model.mle(model.ss(table)), lambda: ((v := groups()).mean(), v.std()), repeats=3
        )
        tracemalloc.start()
        model.lprs(model.mle(model.ss(table)), table)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return [f"{rows:,}", f"{labels:,}", 1e3 * ours, ours / theirs, peak / 1e6]

    header = ["rows", "labels", "fmodel (ms)", "over pandas", "peak MB, with `lprs`"]
    sizes = (10**5, 400), (10**5, 4000), (10**6, 1000), (10**6, 40_000)
    return Table("The exact statistic and the mle of `given`", header, [row(*own) for own in sizes])


def _posterior(rng: np.random.Generator) -> Table:
    levels = 1 + 2 * (np.arange(10**5) // 1000 % 2)

    def row(model: Any, xs: np.ndarray) -> list[object]:
        works = partial(change_posterior, xs, model), partial(segment, xs, model)
        ours, best = seconds(*works, repeats=2)
        return [f"`{type(model).__name__}`", ours, best, ours / best]

    cases = (G, rng.normal(levels)), (m.GaussianMean(1), rng.normal(levels))
    rows = [row(*case) for case in (*cases, (m.Poisson(), rng.poisson(2 * levels)))]
    header = ["model", "`change_posterior` (s)", "`segment` (s)", "ratio"]
    return Table("The posterior of 100,000 items, with a change every 1,000", header, rows)
