"""The floating-point searches keep what the exact statistic keeps, on data that strains them."""

from itertools import combinations, pairwise

import numpy as np
import pytest

from fmodel import DataError, Penalty, models as m, run
from fmodel.changepoint import binary_segment, segment
from fmodel.core import present
from tests.changepoint.series import on_every_path, with_changes
from tests.models.registry import CASES
from tests.paths import PATHS

N = 18
STRAINS = {
    "offset": lambda x, t: x + 10**9,
    "tiny noise": lambda x, t: 5 + x * 1e-9,
    "tiny share": lambda x, t: x * 1e-9,
    "huge scale": lambda x, t: x * 10**7,
    "steep trend": lambda x, t: x + 10**6 * t,
    "huge jump": lambda x, t: x + 10**8 * (t >= N // 2),
}


def strained(x, t, strain):
    """Each number of an item. A family that cannot take the result is not tried on it."""
    if isinstance(x, list | tuple):
        return [strained(cell, t, strain) for cell in x]
    return strain(x, t) if isinstance(x, int | float) else x


@pytest.mark.parametrize(
    "case",
    [c for c in CASES if c.name not in ("bernoulli", "categorical")],
    ids=lambda case: case.name,
)
@pytest.mark.filterwarnings("ignore:.*so nearly a linear function")
def test_every_family_reaches_the_optimum_of_brute_force(case):
    plain, tried = with_changes(case, np.random.default_rng(0), N, parts=3), 0
    for name, strain in STRAINS.items():
        xs = [strained(x, t, strain) for t, x in enumerate(plain)]
        try:
            model = case.model.calibrated(xs)
        except DataError:
            continue
        tried, kept = tried + 1, np.flatnonzero(present(model, xs))
        size, ends = 4, [0, *kept[1:], N]
        stats = {
            (a, b): model.ss(xs[ends[a] : ends[b]])
            for a, b in combinations(range(len(ends)), 2)
            if b - a >= size
        }
        costs = {span: -model.ll(s, model.mle(s)) for span, s in stats.items()}
        for search, changes in [(segment, 2), (binary_segment, 1)]:
            ways = (
                pairwise([0, *cuts, len(kept)])
                for cuts in combinations(range(1, len(kept)), changes)
            )
            least = min(sum(costs.get(span, np.inf) for span in way) for way in ways)
            options = {"criterion": Penalty(0), "changes": changes, "min_size": size}
            for found in on_every_path(search, xs, case.model, paths=PATHS[1:], **options):
                assert found.cost == pytest.approx(least, rel=1e-9, abs=1e-3), name
    assert tried >= 3


@pytest.mark.parametrize("n", [2000, 100_000])
def test_small_noise_about_a_steep_line_is_no_exact_fit(n):
    t = np.arange(n)
    y = t + np.random.default_rng(0).normal(size=n) / 1000 + 0.01 * (t >= n // 2)
    for model in (m.LinearRegression(1, sd=1e-3), m.LinearRegression(1)):
        assert run(segment(np.column_stack([t, y]), model)).changes == (n // 2,)


@pytest.mark.parametrize("n", [600, 30_000])
@pytest.mark.parametrize("rate", [1e3, 1e6, 1e8])
def test_large_counts_hide_no_small_change_and_make_none(n, rate):
    rates = rate + 4 * rate**0.5 * (np.arange(n) >= n // 3)
    (change,) = run(segment(np.random.default_rng(0).poisson(rates), m.Poisson())).changes
    assert abs(change - n // 3) <= 1
