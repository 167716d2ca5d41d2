"""The floating-point search against brute force, on numbers that lose digits."""

from numbers import Real

import numpy as np
import pytest

from fmodel import DataError, Penalty, models as m
from tests.models.registry import CASES
from tests.paths import forced
from tests.tree.helpers import cost_of, grown

N, LEAST = 40, 8
CHANGES = {
    "large offset": lambda y, t: y + 10**9,
    "tiny noise": lambda y, t: 1 + y * 1e-7,
    "tiny units": lambda y, t: y * 1e-100,
    "steep trend": lambda y, t: y + 10**6 * t,
    "huge step": lambda y, t: y + 10**8 * (t >= 17),
    "many scales": lambda y, t: y * 10 ** (t // 8 * 3),
}


def changed(item, change, t):
    """The item with its number changed; in a row, the last number."""
    if isinstance(item, list | tuple):
        return [*item[:-1], changed(item[-1], change, t)]
    return change(item, t) if isinstance(item, Real) else item


def assert_best_stump(table, ys, model):
    tree = grown(table, ys, model, criterion=Penalty(0), max_depth=1, min_size=LEAST)
    orders = [np.argsort(cells).tolist() for cells in table.values()]
    sides = [(order[:k], order[k:]) for order in orders for k in range(LEAST, N - LEAST + 1)]
    costs = [sum(cost_of(tree.model, [ys[i] for i in side]) for side in pair) for pair in sides]
    found = sum(-tree.model.ll(leaf.ss, leaf.theta) for leaf in tree.leaves)
    assert found <= min(costs) + 0.01 + 1e-12 * abs(min(costs))
    assert tree.cost == pytest.approx(found, abs=0.01, rel=1e-9)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_stump_is_the_best_on_every_awkward_scale_that_the_family_takes(case):
    rng = np.random.default_rng(0)
    table, plain = {"t": np.arange(N), "noise": rng.random(N)}, case.draw(rng, N)
    plain = [1.0 if y is None else y for y in plain]
    assert_best_stump(table, plain, case.model)
    for change in CHANGES.values():
        ys = [changed(y, change, t) for t, y in enumerate(plain)]
        try:
            case.model.calibrated(ys).ss(ys)
        except DataError:  # such as a count that is no longer whole
            continue
        assert_best_stump(table, ys, case.model)


@pytest.mark.parametrize("path", ["numpy", "compiled"])
@pytest.mark.parametrize("sd", [None, 1e-3])
def test_a_small_jump_on_a_steep_line_is_found(sd, path):
    t = np.arange(20_000.0)
    y = t + np.random.default_rng(0).normal(size=len(t)) / 1000 + 0.01 * (t >= 12_000)
    with forced(path):
        tree = grown(t, np.column_stack([t, y]), m.LinearRegression(1, sd=sd), max_depth=2)
    assert [leaf.n for leaf in tree.leaves] == [12_000, 8000]
