import math
from itertools import combinations, pairwise

import pytest
from hypothesis import given, strategies as st

from fmodel import Model, run
from fmodel.changepoint import optimal_partition
from fmodel.models import Poisson, missing
from tests.changepoint.series import failure

TUPLES = Model(
    lpr=None, ss=tuple, ll=None, add_ss=lambda s, xs: s + tuple(xs), remove_ss=lambda s, xs: s
)


def erratic(s):
    """A cost with no structure that a search could lean on."""
    return sum((i + 2) * x for i, x in enumerate(s)) * 37 % 11 - 4


@given(st.lists(st.integers(0, 9), min_size=1, max_size=9), st.data())
def test_it_equals_brute_force(xs, data):
    n, min_size = len(xs), data.draw(st.integers(1, len(xs)))
    ways = (
        list(pairwise([0, *cuts, n])) for k in range(n) for cuts in combinations(range(1, n), k)
    )
    allowed = (way for way in ways if all(b - a >= min_size for a, b in way))
    least = min(sum(erratic(xs[a:b]) for a, b in way) for way in allowed)
    found = run(optimal_partition(xs, TUPLES, erratic, min_size=min_size))
    assert found.cost == least == sum(erratic(s.ss) for s in found.segments)
    assert [x for s in found.segments for x in s.ss] == xs
    assert all(s.stop - s.start >= min_size and s.theta is None for s in found.segments)


def test_an_infinite_cost_forbids_a_segment():
    def pairs(s):
        return 1 if len(s) == 2 else math.inf

    assert run(optimal_partition(range(6), TUPLES, pairs)).changes == (2, 4)
    assert "every partition" in failure(optimal_partition(range(5), TUPLES, pairs))


@pytest.mark.parametrize("cost", [math.nan, -math.inf])
def test_a_cost_that_is_no_number_is_placed(cost):
    found = optimal_partition([1, 2, 3], TUPLES, lambda s: cost if s == (2, 3) else 0)
    assert f"from index 1 to 2 has the cost {cost}" in failure(found)


def test_gaps_count_as_positions_but_not_toward_min_size():
    found = optimal_partition(
        [None, 1, None, 2, None, 3, 4], missing(Poisson()), lambda s: -1, min_size=2
    )
    assert [(s.start, s.stop) for s in run(found).segments] == [(0, 5), (5, 7)]


def test_bad_input_is_a_failure_and_a_bug_propagates():
    assert "empty" in failure(optimal_partition([], TUPLES, len))
    assert "index 2" in failure(optimal_partition([1, 2, -3], Poisson(), lambda s: 0))
    assert "min_size is 3" in failure(optimal_partition([1, 2], TUPLES, len, min_size=3))
    with pytest.raises(ZeroDivisionError):
        optimal_partition([1], TUPLES, lambda s: 1 / 0)
