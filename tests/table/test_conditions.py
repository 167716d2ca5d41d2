import datetime as dt

import pytest
from hypothesis import assume, example, given, settings, strategies as st

from fmodel._table._conditions import IsMissing, OneOf, Threshold, threshold_between
from fmodel._table._reader import read_table
from fmodel.core import DataError

NUMBERS = st.floats(allow_nan=False) | st.integers(-(2**70), 2**70)


def column(cells):
    return read_table({"a": cells})["a"]


def parting(low, high):
    cells = column([low, high, None])
    return threshold_between(cells, *cells.values[:2]), cells


@settings(max_examples=300)
@given(
    st.tuples(NUMBERS, NUMBERS)
    | st.tuples(st.datetimes(), st.datetimes())
    | st.tuples(st.times(), st.times())
)
@example((1.0, 1.0000000000000002))
@example((0.0, 5e-324))
@example((2**53, 2**53 + 1))
@example((2.0**53, 2.0**53 + 2))
def test_a_short_threshold_parts_its_neighbours(pair):
    assume(pair[0] != pair[1])
    threshold, cells = parting(*sorted(pair))
    assert threshold.holds(cells).tolist() == [False, True, False]
    assert (~threshold).holds(cells).tolist() == [True, False, True]


@given(NUMBERS, NUMBERS)
@example(2**53 + 3, 2.0**53 + 4)
@example(2.0**53, 2**53 + 1)
@example(1.0, 10**400)
def test_comparison_is_as_exact_as_pythons(x, bound):
    assert Threshold("a", bound).holds(column([x])).tolist() == [x >= bound]


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (49.0, 50.0, "50"),
        (5.1, 5.2, "5.15"),
        (-0.37, 0.41, "0"),
        (1.234e-9, 1.871e-9, "1.6e-09"),
        (dt.date(2023, 12, 20), dt.date(2024, 2, 3), "2024-01-01"),
        (dt.date(2024, 3, 4), dt.date(2024, 3, 5), "2024-03-05"),
        ("2024-03-04T09:41+01:00", "2024-03-04T10:20+01:00", "2024-03-04 09:00:00 UTC"),
        (dt.timedelta(hours=40), dt.timedelta(hours=50), "2 days"),
        (dt.time(8, 50), dt.time(9, 20), "09:00:00"),
    ],
)
def test_thresholds_are_short(low, high, text):
    assert str(parting(low, high)[0]) == f"a >= {text}"


def test_sets_and_missing_values():
    cells = column(["x", "y", None])
    assert OneOf("a", ("x", "z")).holds(cells).tolist() == [True, False, False]
    assert (~OneOf("a", ("x",))).holds(cells).tolist() == [False, True, True]
    assert IsMissing("a").holds(cells).tolist() == [False, False, True]
    assert str(~IsMissing("a")) == "a is not missing"
    assert str(OneOf("a", ("missing", "", 1))) == "a in {'missing', '', 1}"


@pytest.mark.parametrize(
    "build",
    [
        lambda: Threshold("a", float("nan")),
        lambda: Threshold("a", "1"),
        lambda: Threshold("a", 0.5, scale="date"),
        lambda: Threshold("a", 1, above="yes"),
        lambda: OneOf("a", ()),
        lambda: OneOf("a", ["x"]),
        lambda: IsMissing(None),
    ],
)
def test_constructors_check_their_fields(build):
    with pytest.raises(DataError):
        build()


def test_a_long_set_prints_short_but_keeps_its_values():
    condition = OneOf("n", tuple(range(500)))
    assert str(~condition) == "n not in {0, 1, 2, 3, 4, 5, ... 494 more} or missing"
    assert len(condition.values) == 500
    assert str(OneOf("n", tuple(range(12)))).endswith("10, 11}")
