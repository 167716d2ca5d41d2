"""Statistics are exact for all finite doubles. The reference is the standard library."""

import statistics
import subprocess
import sys
from fractions import Fraction
from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given, strategies as st

from fmodel import models as m
from fmodel.models.statistics._exact import plain_product_sums, product_sums

doubles = st.floats(allow_nan=False, allow_infinity=False)
batches = st.lists(doubles, max_size=8)
EXTREMES = [5e-324, -1.7976931348623157e308, 1e308, 0.1, -0.0]


@pytest.mark.parametrize("model", [m.Gaussian(), m.GaussianMean(1)], ids=repr)
@given(batches, batches, batches)
@example(EXTREMES, EXTREMES[::-1], [1.0])
def test_the_group_laws_hold_under_equality(model, xs, ys, zs):
    a, b, c = map(model.ss, (xs, ys, zs))
    merge = model.merge_ss
    assert model.add_ss(a, ys) == model.ss(ys + xs) == merge(a, b) == merge(b, a)
    assert merge(merge(a, b), c) == merge(a, merge(b, c))
    one_by_one = reduce(lambda s, y: model.add_ss(s, [y]), ys, a)
    assert one_by_one == merge(a, b)
    assert reduce(lambda s, x: model.remove_ss(s, [x]), xs, one_by_one) == b


@given(st.lists(doubles, min_size=1, max_size=8))
@example(EXTREMES)
def test_the_mle_is_rounded_once(xs):
    theta = m.Gaussian().mle(m.Gaussian().ss(xs))
    assert (theta.mean, theta.sd) == (statistics.mean(xs), statistics.pstdev(xs))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "exponents", [(0, 1), (-150, 1), (-1080, -1060), (1000, 1020), (-1080, 1020)]
)
def test_the_sums_of_rows_are_exact(exponents, weighted):
    rng = np.random.default_rng(0)
    values = np.ldexp(rng.normal(size=(600, 3)), rng.integers(*exponents, (600, 3)))
    values[::7] = 0
    weights = np.abs(values[:, 2]) if weighted else np.ones(600)
    pairs = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))
    numerators, scale = product_sums(values[:, :2], pairs, weights if weighted else None)
    z = [
        [Fraction(w), 1, Fraction(x), Fraction(y)]
        for w, (x, y, _) in zip(weights, values, strict=True)
    ]
    expected = [sum(row[0] * row[1 + i] * row[1 + j] for row in z) for i, j in pairs]
    assert [Fraction(top, 2**scale) for top in numerators] == expected


@pytest.mark.parametrize(
    "exponents", [(0, 1), (-60, 1), (-1080, -1060), (990, 1020), (-1080, 1020)]
)
def test_a_long_column_is_summed_exactly(exponents):
    rng = np.random.default_rng(1)
    xs = np.ldexp(rng.normal(size=2500), rng.integers(*exponents, 2500))
    s = m.Gaussian().ss(xs)
    exact = list(map(Fraction, xs))
    assert [Fraction(top, 2**s.scale) for top in s.numerators] == [
        2500,
        sum(exact),
        sum(x * x for x in exact),
    ]


@pytest.mark.parametrize("x", [np.nextafter(512, 0), 2**21 - 0.5 - 2**-23, 5e-324, 1.7e308])
def test_the_largest_mantissas_overflow_nothing(x):
    model, xs = m.Gaussian(), np.full(500_000, -x)
    assert model.ss(xs) == model.weighted_ss(xs, np.ones(len(xs))) == model.weighted_ss([-x], [5e5])
    assert model.ss(xs[:10_000]) == model.weighted_ss([-x], [1e4])


@pytest.mark.parametrize("model", [m.MultivariateGaussian(2, c) for c in ("full", "diagonal")])
def test_weights_of_any_size_are_summed_exactly(model):
    rng = np.random.default_rng(3)
    rows = rng.normal(size=(9000, 2)) * [1e-30, 1e40]
    for weights in rng.random(9000), np.exp(-745 * rng.random(9000)), np.zeros(9000):
        s = model.weighted_ss(rows, weights)
        assert (s.numerators, s.scale) == plain_product_sums(rows, s._pairs(), weights)


@pytest.mark.parametrize("n", [20_000, 600_000])
@pytest.mark.parametrize("columns", [1, 2])
def test_consecutive_runs_are_summed_in_one_pass(n, columns):
    rows = np.random.default_rng(4).normal(size=(n, columns)) * 1e30
    rows[9000], rows[-1] = 1e-300, 1e3  # these need more digits than most
    model, ends = m.MultivariateGaussian(columns), [0, 5, 5, 8192, 8200, n // 2, n - 3, n]
    expected = [model.ss(rows[a:b]) for a, b in pairwise([0, *ends])]
    assert model.ss([])._of_runs(rows, ends) == expected
    assert reduce(model.merge_ss, expected) == model.ss(rows)


def test_ordinary_sizes_do_not_load_numba():
    code = """
import sys, numpy as np
from fmodel.models import Gaussian
xs = np.random.default_rng(0).random(100_000)
Gaussian().ss(xs), Gaussian().weighted_ss(xs, xs)
print("numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_value_too_small_to_scale_is_not_lost():
    model = m.Gaussian()
    assert model.remove_ss(model.ss([1e300] * 500 + [1e-300]), [1e300] * 500) == model.ss([1e-300])


def test_a_statistic_does_not_grow_with_its_items():
    rng = np.random.default_rng(2)
    s = m.Gaussian().ss(rng.normal(size=100_000))
    assert max(top.bit_length() for top in s.numerators) < 200
