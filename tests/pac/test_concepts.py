import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy.stats import chisquare

from fmodel import DataError, LimitError, pac
from tests.pac.worlds import cube

POINTS = cube(4)
terms = st.lists(st.lists(st.sampled_from([1, 2, 3, 4, -1, -2, -3, -4]), max_size=3), max_size=4)


def true(literal, x):
    return x[abs(literal) - 1] == (literal > 0)


@given(terms, st.lists(st.booleans(), min_size=5, max_size=5))
def test_concepts_agree_with_their_definitions_point_by_point(parts, labels):
    rules = list(zip(parts, labels, strict=False))
    variables = [{abs(v) for v in part} for part in parts]
    parities = [pac.Parity(v, odd) for v, odd in zip(variables, labels, strict=False)]
    definitions = {
        pac.Dnf(parts): lambda x: any(all(true(v, x) for v in m) for m in parts),
        pac.Cnf(parts): lambda x: all(any(true(v, x) for v in c) for c in parts),
        pac.DecisionList(rules, labels[-1]): lambda x: next(
            (b for m, b in rules if all(true(v, x) for v in m)), labels[-1]
        ),
        pac.Affine(parities): lambda x: all(
            sum(x[v - 1] for v in p.variables) % 2 == p.odd for p in parities
        ),
    }
    for concept, definition in definitions.items():
        assert concept(POINTS).tolist() == [definition(x) for x in POINTS.tolist()]
        assert concept(POINTS[:0]).shape == (0,)
        assert pickle.loads(pickle.dumps(concept)) == concept


@pytest.mark.parametrize(
    ("concept", "text"),
    [
        (pac.Monomial(), "true"),
        (pac.Dnf(), "false"),
        (pac.Dnf([[2, 1]]), "a ∧ b"),
        (pac.Cnf([[1, -2], []]), "(a ∨ ¬b) ∧ false"),
        (pac.DecisionList([], True), "true"),
        (pac.DecisionList([([-1], 1)], 0), "if ¬a then 1, else 0"),
        (pac.Parity([], odd=False), "true"),
        (pac.Affine([pac.Parity([1, 2], odd=False), pac.Parity([1])]), "(¬a ⊕ b) ∧ a"),
    ],
)
def test_concepts_print_with_names(concept, text):
    assert concept.formula(["a", "b"]) == text


def test_points_may_be_a_frame_of_zeros_and_ones():
    frame = pd.DataFrame({"a": [1, 0], "b": [True, True]})
    assert pac.Monomial([1, 2])(frame).tolist() == [True, False]
    assert pac.Distribution(frame) == pac.Distribution([[1, 1], [0, 1]], [3, 3])


def test_a_distribution_agrees_with_exact_arithmetic():
    f, h = pac.Dnf([[1, 2], [-4]]), pac.Parity([1, 3])
    mu = pac.Distribution(POINTS, range(16))

    def mass(inside):
        return Fraction(int(np.flatnonzero(inside).sum()), 120)

    assert mu.mass(f) == pytest.approx(mass(f(POINTS)))
    assert mu.error(f, h) == pytest.approx(mass(f(POINTS) != h(POINTS)))
    assert mu.given(f).mass(h) == pytest.approx(mass(f(POINTS) & h(POINTS)) / mass(f(POINTS)))
    assert pac.Distribution(POINTS, [1e308] * 16) == pac.Distribution.uniform(4)
    assert not pickle.loads(pickle.dumps(mu)).weights.flags.writeable


def test_samples_follow_the_weights_and_miss_points_without_any():
    mu = pac.Distribution(cube(2), [0, 1, 3, 0])
    counts = np.bincount(mu.sample(8000, np.random.default_rng(0)) @ [2, 1], minlength=4)
    assert counts[0] == counts[3] == 0
    assert chisquare(counts[1:3], [2000, 6000]).pvalue > 0.01


@pytest.mark.parametrize("make", [pac.random_dnf, pac.random_cnf, pac.random_decision_list])
def test_random_targets_depend_on_the_seed_alone(make):
    assert make(8, 3, 5, seed=1) == make(8, 3, 5, seed=1) != make(8, 3, 5, seed=2)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: pac.Monomial([0, 1]), "0 is not a literal; variables count from 1"),
        (lambda: pac.Dnf([1, 2]), "expected a list, not 1"),
        (lambda: pac.Parity([1, 1]), "distinct variables"),
        (lambda: pac.DecisionList([([1], 2)], False), "label must be True or False, not 2"),
        (lambda: pac.Monomial([5])(POINTS), "reads x5, but the points have 4 columns"),
        (lambda: pac.Monomial([1])(POINTS[0]), r"shape \(m, n\), not \(4,\)"),
        (lambda: pac.Monomial([3]).formula(["a"]), "x3 has no name"),
        (lambda: pac.Distribution([[0, 2]]), r"value at \[0, 1\] is 2"),
        (lambda: pac.Distribution([[0, np.nan]]), "is nan"),
        (lambda: pac.Distribution([["0"]]), "is '0'"),
        (lambda: pac.Distribution([[0], [0, 1]]), "rows of one length"),
        (lambda: pac.Distribution(np.ma.array([[True]], mask=True)), "is None"),
        (lambda: pac.Distribution([[0], [1]], [1, -1]), "weight at index 1 is -1"),
        (lambda: pac.Distribution([[0], [1]], [0, 0]), "none of the 2 points"),
        (lambda: pac.Distribution([[0]]).given(pac.Monomial([1])), r"μ\(f\) = 0"),
        (lambda: pac.Distribution([[0]]).mass(lambda x: x), r"shape \(1,\), not \(1, 1\)"),
        (lambda: pac.random_dnf(2, 3, 1), "k must be a whole number from 1 to 2"),
    ],
)
def test_bad_input_is_named(misuse, message):
    with pytest.raises(DataError, match=message):
        misuse()


def test_a_huge_uniform_distribution_is_refused():
    with pytest.raises(LimitError, match="fair_coins"):
        pac.Distribution.uniform(40)
