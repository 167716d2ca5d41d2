import numpy as np
import pytest

from fmodel.pac._queries import (
    EITHER,
    NEGATIVE,
    POSITIVE,
    MonomialQueries,
    all_monomials,
    and_positive,
    weigh,
    with_label,
)
from tests.pac.worlds import holds, literal_sets


@pytest.mark.parametrize(("n", "k"), [(1, 0), (1, 1), (3, 2), (3, 7), (5, 3)])
def test_k_mon_has_each_monomial_of_at_most_k_literals_once(n, k):
    found = [list(m.literals) for m in all_monomials(n, k)]
    assert sorted(found) == sorted(literal_sets(n, k))
    assert found == sorted(found, key=len)


@pytest.mark.parametrize("size", [0, 1, 9, 60_000])
@pytest.mark.parametrize("k", [1, 2, 3])
def test_the_fast_paths_agree_with_evaluating_every_query(k, size):
    rng = np.random.default_rng(k)
    points, labels = rng.random((size, 5)) < 0.5, rng.random(size) < 0.9
    weights, monomials = rng.random(size), all_monomials(5, k)
    outside = monomials[[-1]] if k > 1 else monomials[:0]
    expected = np.array([holds(m.literals, points) for m in monomials]) & labels
    for m in outside:
        expected &= ~holds(m.literals, points)
    queries = MonomialQueries(monomials, POSITIVE, outside)
    assert np.array_equal(queries(points, labels), expected)
    for batch in queries, lambda x, y: queries(x, y):
        np.testing.assert_allclose(weigh(batch, points, labels, weights), expected @ weights)


@pytest.mark.parametrize("accepts", [EITHER, NEGATIVE, POSITIVE])
@pytest.mark.parametrize(
    "rewrite", [and_positive, lambda q: with_label(q, False), lambda q: with_label(q, True)]
)
def test_rewriting_a_value_means_the_same_as_rewriting_a_function(accepts, rewrite):
    rng = np.random.default_rng(0)
    points, labels = rng.random((50, 3)) < 0.5, rng.random(50) < 0.5
    queries = MonomialQueries(all_monomials(3, 2), accepts)
    assert isinstance(rewrite(queries), MonomialQueries)
    as_function = rewrite(lambda x, y: queries(x, y))
    assert np.array_equal(rewrite(queries)(points, labels), as_function(points, labels))
