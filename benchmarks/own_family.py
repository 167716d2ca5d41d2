"""A family written with ``exponential_family``, beside the built-in one that it copies."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import i0e, i1e

from benchmarks._report import Table, seconds
from fmodel import Floats, models as m, run
from fmodel.changepoint import segment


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


def tables(data: Path) -> Iterator[Table]:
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
    yield Table("`segment`, with a change every 1,000 points", header, rows)
