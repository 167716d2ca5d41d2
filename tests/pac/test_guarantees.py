"""Section 5: against worst-case oracles, no weight and no hypothesis is off by more than ε."""

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings, strategies as st

from fmodel import pac, run
from fmodel.pac._queries import MonomialQueries, all_monomials
from fmodel.pac._weights import heavy_monomials
from tests.pac.worlds import (
    CLASSES,
    SKEWED,
    TARGETS,
    adversaries,
    asker,
    cube,
    epsilons,
    error,
    holds,
    kearns,
    literal_sets,
    worlds,
    worst_pair,
    worst_stat,
)

thorough = settings(max_examples=150)


def weight_is_within_epsilon(weight, world, epsilon, positive, unlabeled):
    n, k, f, mu = world
    estimate = run(weight(n, k)(*worst_pair(f, mu, positive, unlabeled), epsilon=epsilon))
    return 0 <= estimate <= 1 and abs(estimate - mu.weights @ f(mu.points)) <= epsilon


@thorough
@given(worlds("dnf"), epsilons, adversaries, adversaries)
def test_proposition_3_the_weight_of_a_dnf(world, epsilon, positive, unlabeled):
    assert weight_is_within_epsilon(pac.dnf_weight, world, epsilon, positive, unlabeled)


@thorough
@given(worlds("list"), epsilons, adversaries, adversaries)
def test_lemma_2_the_weight_of_a_decision_list(world, epsilon, positive, unlabeled):
    assert weight_is_within_epsilon(pac.decision_list_weight, world, epsilon, positive, unlabeled)


def test_the_same_search_catches_the_dnf_weight_on_decision_lists():
    case = find(
        st.tuples(worlds("list"), epsilons, adversaries, adversaries),
        lambda case: not weight_is_within_epsilon(pac.dnf_weight, *case),
        settings=settings(max_examples=500, phases=[Phase.generate]),
    )
    assert weight_is_within_epsilon(pac.decision_list_weight, *case)


@pytest.mark.parametrize("kind", CLASSES)
@thorough
@given(data=st.data(), epsilon=epsilons, name=adversaries)
def test_the_sq_learners(kind, data, epsilon, name):
    n, k, f, mu = data.draw(worlds(kind))
    h = run(CLASSES[kind][0](n, k)(worst_stat(f, mu, name), epsilon=epsilon))
    assert error(f, h, mu) <= epsilon
    monomials = h.monomials if kind == "dnf" else [m for m, _ in h.rules]
    assert all(len(m.literals) <= k for m in monomials)


@pytest.mark.parametrize("kind", CLASSES)
@thorough
@given(data=st.data(), epsilon=epsilons, names=st.tuples(adversaries, adversaries))
def test_proposition_3_and_theorem_2_learning_from_positive_queries(kind, data, epsilon, names):
    n, k, f, mu = data.draw(worlds(kind))
    learner, weight = CLASSES[kind]
    h = run(pac.sq_to_posq(learner(n, k), weight(n, k))(*worst_pair(f, mu, *names), epsilon))
    assert error(f, h, mu) <= epsilon


@given(worlds("dnf"), epsilons, adversaries, adversaries, st.sampled_from([-1, 1]))
def test_theorem_1_answers_any_query_within_its_tolerance(world, tau, positive, unlabeled, sign):
    n, _, f, mu = world
    tables, answers = np.random.default_rng(n).random((40, 2**n, 2)) < 0.5, []

    def queries(points, labels):
        return tables[:, points @ 2 ** np.arange(n), labels.astype(int)]

    def weight(positive, unlabeled, epsilon):
        return positive.ask(queries, 1).map(lambda _: mu.mass(f) + sign * epsilon)

    learn = pac.sq_to_posq(asker(queries, tau, answers), weight)
    run(learn(*worst_pair(f, mu, positive, unlabeled), 0.5))
    truth = queries(mu.points, f(mu.points)) @ mu.weights
    assert abs(answers[0][0] - truth).max() <= tau * (1 + 1e-9)


@given(worlds("dnf"), epsilons)
def test_theorem_1_with_a_users_learner_and_our_oracles(world, epsilon):
    n, k, f, mu = world
    oracles = pac.exact_positive_stat(f, mu), pac.exact_unlabeled_stat(mu)
    learn = pac.sq_to_posq(kearns(n, k), pac.dnf_weight(n, k))
    assert error(f, run(learn(*map(pac.worst_case, oracles), epsilon)), mu) <= epsilon


@given(worlds("list"))
def test_lemma_1_the_weight_is_the_least_ratio_within_m(world):
    n, k, f, mu = world
    table = np.array([holds(m, mu.points) for m in literal_sets(n, k)])
    mu_f = mu.weights * f(mu.points) / mu.mass(f)
    seen = table @ mu_f > 0
    in_m = ~table[~seen].any(axis=0)
    assert mu_f[~in_m].sum() == 0
    assert (mu_f <= mu.weights * in_m / mu.mass(f) * (1 + 1e-9)).all()
    ratios = (table[seen] & in_m) @ mu.weights / (table[seen] @ mu_f)
    assert ratios.min() == pytest.approx(mu.mass(f))


@given(worlds("list"), epsilons, adversaries)
def test_lemmas_3_and_4_wdl_removes_little_and_leaves_only_heavy_monomials(world, epsilon, name):
    n, k, f, mu = world
    monomials, labels = all_monomials(n, k), f(mu.points)
    alpha = epsilon / (25 * (len(monomials) - 1))
    within_m = heavy_monomials(worst_pair(f, mu, name)[0], monomials, alpha)
    in_m = within_m.admits(mu.points, labels)
    bound = (len(monomials) - 1) * 1.25 * alpha * mu.mass(f)
    assert mu.weights @ (labels & ~in_m) <= bound
    nu = pac.Distribution(mu.points, mu.weights * (in_m | ~labels))
    assert np.maximum(nu.weights - mu.weights, 0).sum() <= 2 * bound + 1e-15
    assert abs(nu.mass(f) - mu.mass(f)) <= 2 * bound + 1e-15
    table = monomials.holds(mu.points)
    assert np.array_equal(in_m, ~table[table @ (nu.weights * labels) == 0].any(axis=0))


@given(worlds("dnf"))
def test_a_learned_dnf_has_no_monomial_to_spare(world):
    n, k, f, mu = world
    monomials = run(pac.dnf_learner(n, k)(pac.exact_stat(f, mu), 0.01)).monomials
    for m in monomials:
        others = pac.Dnf(set(monomials) - {m})
        assert mu.weights @ (m(mu.points) & f(mu.points) & ~others(mu.points)) > 0


def test_a_monomial_that_later_ones_cover_is_dropped():
    f, points = pac.Dnf([[1, 2], [-1, 3]]), cube(3)
    mu = pac.Distribution(points, 1 + 9 * pac.Monomial([2, 3])(points))
    h = run(pac.dnf_learner(3, 2)(pac.exact_stat(f, mu), 0.01))
    assert set(h.monomials) == set(f.monomials)


@given(worlds("dnf"), epsilons, adversaries)
def test_without_the_cover_it_asks_only_for_counts_of_monomials(world, epsilon, name):
    n, k, f, mu = world

    def counts_only(oracle):
        def ask(queries, tolerance):
            assert isinstance(queries, MonomialQueries)
            assert queries.outside is None
            return oracle.ask(queries, tolerance)

        return type(oracle)(ask)

    learn = pac.sq_to_posq(pac.dnf_learner(n, k, cover=False), pac.dnf_weight(n, k))
    assert error(f, run(learn(*map(counts_only, worst_pair(f, mu, name)), epsilon)), mu) <= epsilon


@pytest.mark.parametrize("kind", CLASSES)
def test_queries_come_in_few_batches_and_no_finer_than_the_papers(kind):
    (learner, weight), f, size = CLASSES[kind], TARGETS[kind], (2 * 4) ** 2
    stat, usage = pac.recorded(pac.exact_stat(f, SKEWED))
    run(learner(4, 2)(stat, 0.1))
    assert usage().calls <= 20
    assert usage().tolerance == pytest.approx(0.1 / (8 * 33))
    positive, usage = pac.recorded(pac.exact_positive_stat(f, SKEWED))
    run(weight(4, 2)(positive, pac.exact_unlabeled_stat(SKEWED), 0.1))
    papers = {"dnf": 0.1 / (8 * size**2), "list": 0.1 * (0.1 / (25 * size)) ** 2 / 64}
    assert usage().calls <= 6
    assert usage().tolerance >= papers[kind]


@pytest.mark.parametrize("kind", CLASSES)
def test_progress_rises_to_its_total(kind):
    told = []
    learn = CLASSES[kind][0](4, 2, progress=lambda done, total: told.append(done / total))
    run(learn(pac.exact_stat(TARGETS[kind], SKEWED), 0.1))
    assert told == sorted(told)
    assert told[-1] == 1
