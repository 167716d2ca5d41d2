"""Families of your own, and those that are fitted from their density alone."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import i0e, i1e

from benchmarks._report import Table, seconds
from fmodel import Floats, Penalty, models as m, run
from fmodel.changepoint import binary_segment, segment
from fmodel.tree import grow_tree


def _von_mises_ll(n: float, t: Floats, theta: tuple[float, float]) -> float:
    mean, k = theta
    along = t[0] * math.cos(mean) + t[1] * math.sin(mean)
    return float(k * along - n * (k + math.log(math.tau * i0e(k))))


def _von_mises_mle(n: float, t: Floats) -> tuple[float, float]:
    """A closed approximation to the concentration, and one step of Newton's method."""
    r = min(max(math.hypot(t[0], t[1]) / n, 1e-9), 0.9999)
    k = r * (2 - r * r) / (1 - r * r)
    a = i1e(k) / i0e(k)
    return math.atan2(t[1], t[0]), k - (a - r) / (1 - a * a - a / k)


VON_MISES = m.exponential_family(
    features=lambda x: (math.cos(x), math.sin(x)),
    ll=_von_mises_ll,
    mle=_von_mises_mle,
    valid=lambda n, t: math.hypot(t[0], t[1]) < 0.9999 * n,
    dof=2,
)
EXPONENTIAL = m.exponential_family(
    features=lambda x: (x,),
    ll=lambda n, t, rate: n * math.log(rate) - rate * t[0],
    mle=lambda n, t: n / t[0],
    dof=1,
)


def _changes(xs: Floats, family: Any) -> tuple[int, ...]:
    return run(segment(xs, family)).changes


def _copies() -> Table:
    rng, rows = np.random.default_rng(0), []
    high = np.arange(10**6) // 1000 % 2
    for own, builtin, xs in [
        (EXPONENTIAL, m.Exponential(), rng.exponential(1 + high)),
        (VON_MISES, m.VonMises(), rng.vonmises(high[: 10**5], 2)),
    ]:
        searches = [partial(_changes, xs, family) for family in (own, builtin)]
        same = searches[0]() == searches[1]()
        ours, theirs = seconds(*searches, repeats=2, warm=False)
        name = type(builtin).__name__
        rows.append([name, f"{len(xs):,}", ours, theirs, ours / theirs, "yes" if same else "no"])
    header = ["family", "points", "your own, s", "built in, s", "ratio", "same changes"]
    return Table("`segment`, with a change every 1,000 points", header, rows)


def _cauchy_lpr(theta: tuple[float, float], x: Floats) -> Floats:
    return -np.log(math.pi * theta[1] * (1 + ((x - theta[0]) / theta[1]) ** 2))


def _heavy_tails() -> Table:
    bounds, rows = ((-math.inf, 0), (math.inf, math.inf)), []
    cauchy = m.from_lpr(_cauchy_lpr, start=(0.0, 1.0), bounds=bounds, vectorised=True)
    xs = np.random.default_rng(0).standard_cauchy(10**5) + np.repeat([0, 1, 0, 2, 1], 20_000)
    families: dict[str, Any] = {"Cauchy, by `from_lpr`": cauchy, "`StudentT`": m.StudentT()}
    for name, family in families.items():
        search = partial(binary_segment, xs, family)
        changes = ", ".join(map(str, run(search()).changes))
        ours, theirs = seconds(search, partial(stats.cauchy.fit, xs), repeats=2, warm=False)
        rows.append([name, changes, ours, theirs, ours / theirs])
    header = ["model", "changes", "s", "`cauchy.fit`, s", "ratio"]
    return Table("`binary_segment` of 100,000 Cauchy values", header, rows)


def _targets(rng: np.random.Generator, family: Any, effects: Floats) -> Floats:
    """Lifetimes whose log scale is the effect, or classes whose first slope follows it."""
    n = len(effects)
    if isinstance(family, m.Weibull):
        times, ends = np.exp(effects) * rng.weibull(1.5, n), rng.exponential(6, n)
        return np.column_stack([np.minimum(times, ends), times < ends])
    x = rng.normal(size=(n, family.n_features))
    return np.column_stack([x, rng.logistic(size=n) < (3 * effects - 1.5) * x[:, 0]])


def _agrees(family: Any, seed: int) -> bool:
    """Whether the first split of a small table is the best of all, by real fits."""
    rng, n, least = np.random.default_rng(seed), 60, 3
    features = rng.normal(size=(n, 3))
    rows = _targets(rng, family, np.where(features[:, 0] > 0, 1.0, 0.0))
    tree = run(grow_tree(features, rows, family, criterion=Penalty(0), max_depth=1, min_size=least))
    orders = features.argsort(axis=0).T

    def ll(sides: Iterable[Any]) -> float:
        return sum(tree.model.ll(s, tree.model.mle(s)) for s in sides)

    cuts = (np.split(rows[order], [i]) for order in orders for i in range(least, n - least + 1))
    return ll(leaf.ss for leaf in tree.leaves) > max(ll(map(family.ss, cut)) for cut in cuts) - 1e-6


def _trees() -> Table:
    rng, rows = np.random.default_rng(0), []
    features = rng.normal(size=(5000, 10))
    effects = np.where(features[:, 0] > 0, 1.0, 0.0) + np.where(features[:, 1] > 0.5, 0.7, 0.0)
    gaussian = partial(grow_tree, features, effects + rng.normal(size=5000), m.Gaussian())
    families: list[Any] = [m.Weibull(), m.LogisticRegression(1), m.LogisticRegression(10)]
    for family in families:
        grow = partial(grow_tree, features, _targets(rng, family, effects), family)
        ours, theirs = seconds(grow, gaussian, repeats=3)
        same = (
            f"{sum(_agrees(family, seed) for seed in range(100, 130))} of 30"
            if family.dof < 3
            else ""
        )
        rows.append([f"`{family}`", len(run(grow()).leaves), ours, theirs, ours / theirs, same])
    header = ["model", "leaves", "s", "Gaussian, s", "ratio", "best first split"]
    return Table("Trees of 5,000 rows by 10", header, rows)


def _veterans(data: Path) -> Table:
    table = pd.read_csv(data / "skewed" / "veteran.csv")
    features, targets = table.drop(columns=["time", "status"]), table[["time", "status"]].to_numpy()
    nats = np.zeros((10, 2))
    for seed, own in enumerate(nats):
        folds = np.random.default_rng(seed).permutation(len(table)) % 5
        for held in folds == np.arange(5)[:, None]:
            for j, depth in enumerate([None, 0]):
                tree = run(grow_tree(features[~held], targets[~held], m.Weibull(), max_depth=depth))
                own[j] -= tree.log_predictive(features[held], targets[held]).sum() / len(table)
    row = [*(f"{x:.3f}" for x in nats.mean(axis=0)), f"{(nats[:, 0] < nats[:, 1]).sum()} of 10"]
    return Table("Survival of 137 veterans", ["tree", "one leaf", "the tree wins"], [row])


def tables(data: Path) -> Iterator[Table]:
    yield _heavy_tails()
    yield _trees()
    yield _veterans(data)
    yield _copies()
