"""The paper's examples and counterexamples."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from fmodel import pac, run
from tests.pac.worlds import SKEWED, TARGETS, cube, holds, literal_sets, worlds


def test_equation_1_positives_say_nothing_of_the_weight_of_a_negative_point():
    f, mu = TARGETS["dnf"], SKEWED
    weights = 0.1 * mu.weights * f(mu.points) / mu.mass(f)
    weights[np.argmin(f(mu.points))] = 0.9
    other = pac.Distribution(mu.points, weights)
    assert other.given(f).weights == pytest.approx(mu.given(f).weights)
    assert mu.given(f).error(f, pac.Monomial()) == 0
    assert other.error(f, pac.Monomial()) == pytest.approx(0.9)


def test_example_1_only_unlabeled_data_tells_the_two_worlds_apart():
    f, mu = pac.Monomial([1]), pac.Distribution([[1, 1], [0, 1]])
    g, other = pac.Monomial([2]), pac.Distribution([[1, 1], [1, 0]])
    assert mu.given(f) == other.given(g) == pac.Distribution([[1, 1]])
    assert mu.error(f, g) == other.error(f, g) == 0.5
    learn = pac.sq_to_posq(pac.dnf_learner(2, 1), pac.dnf_weight(2, 1))
    positive = pac.exact_positive_stat(f, mu)
    assert run(learn(positive, pac.exact_unlabeled_stat(mu), 0.1)) == pac.Dnf([f])
    assert run(learn(positive, pac.exact_unlabeled_stat(other), 0.1)) == pac.Dnf([g])


@given(worlds("dnf"), st.data(), st.sampled_from([1, 1e-3, 1e-7]))
def test_proposition_1_frequencies_on_positives_bound_the_distance(world, data, closeness):
    n, k, f, mu = world
    extra = data.draw(st.lists(st.sampled_from(literal_sets(n, k)), min_size=1, max_size=3))
    g = pac.Dnf([*f.monomials[1:], *extra])
    differ = f(mu.points) != g(mu.points)
    mu = pac.Distribution(mu.points, (mu.weights + 1e-9) * np.where(differ, closeness, 1))
    table = np.array([holds(m, mu.points) for m in literal_sets(n, k)])
    shares = [table @ (mu.weights * c(mu.points)) / mu.mass(c) for c in (f, g)]
    size = (2 * n) ** k
    assert mu.error(f, g) <= size * (size + 1) * abs(shares[0] - shares[1]).max() + 1e-12


def test_the_two_concept_class_is_learnable_by_its_query_but_not_by_its_positive_form():
    mu = pac.Distribution([[1], [0]], [0.3, 0.7])
    f, g = pac.Monomial(), pac.Monomial([1])

    def answers(oracle):
        return [run(oracle(c, mu).ask(lambda x, y: y[None], 0.01))[0] for c in (f, g)]

    assert answers(pac.exact_stat) == pytest.approx([1, 0.3])
    assert answers(pac.exact_positive_stat) == pytest.approx([1, 1])


def test_a_query_sees_almost_nothing_of_most_parities():
    """Why parities are not in Q: by Parseval, at most 1/(4τ²) of them move an answer by τ."""
    points, mu = cube(8), pac.Distribution.uniform(8)
    table = np.random.default_rng(0).random(256) < 0.5

    def query(x, y):
        return (table[x @ 2 ** np.arange(8)] == y)[None]

    parities = [pac.Parity(1 + np.flatnonzero(row)) for row in points]
    answers = np.array([run(pac.exact_stat(f, mu).ask(query, 0.1))[0] for f in parities])
    assert ((answers - 0.5) ** 2).sum() == pytest.approx(0.25)
