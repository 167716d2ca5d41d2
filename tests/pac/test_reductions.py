"""Proposition 2, Corollary 1, and the learners from examples."""

import numpy as np
import pytest
from hypothesis import given
from returns.io import IOSuccess

from fmodel import LimitError, pac, run
from tests.pac.worlds import (
    CLASSES,
    SKEWED,
    TARGETS,
    adversaries,
    asker,
    cube,
    epsilons,
    error,
    failure,
    kearns,
    worlds,
    worst_pair,
    worst_stat,
)

EPSILON = DELTA = 0.1


def meets_epsilon(runs, errors_by_seed):
    return sum(errors_by_seed(seed) > EPSILON for seed in range(runs)) <= DELTA * runs


def world(kind, seed, n=4, k=2):
    target = {"dnf": pac.random_dnf, "list": pac.random_decision_list}[kind]
    return target(n, k, 3, seed=seed), pac.random_distribution(n, 100, skew=1.5, seed=seed)


def posex_oracles(f, mu, seed=0):
    return pac.positive_examples(f, mu, seed=seed), pac.unlabeled_examples(mu, seed=seed)


def from_positives(kind, n=4, k=2):
    learner, weight = CLASSES[kind]
    return pac.sq_to_posq(learner(n, k), weight(n, k))


def best_variable(stat, epsilon):
    """A user's SQ learner of the class {x1, x2}, which needs only a coarse tolerance."""
    errors = stat.ask(lambda points, labels: points.T[:2] != labels, epsilon / 2)
    return errors.map(lambda errors: pac.Monomial([1 + int(errors.argmin())]))


@given(worlds("dnf"), epsilons, adversaries)
def test_posq_in_q(world, epsilon, name):
    n, k, f, mu = world
    h = run(pac.posq_to_sq(from_positives("dnf", n, k))(worst_stat(f, mu, name), epsilon))
    assert error(f, h, mu) <= epsilon


@given(worlds("dnf"), epsilons, adversaries)
def test_posq_in_q_answers_within_the_tolerance_or_says_false(world, epsilon, name):
    _, _, f, mu = world
    answers = []

    def queries(points, labels):
        return np.vstack([labels == points.T, ~labels])

    run(pac.posq_to_sq(asker(queries, 0.05, answers))(worst_stat(f, mu, name), epsilon))
    assert answers or mu.mass(f) <= epsilon * (1 + 1e-9)
    hits = queries(mu.points, np.ones(len(mu.points), dtype=bool))
    for positive, unlabeled in answers:
        assert abs(positive - hits @ (mu.weights * f(mu.points)) / mu.mass(f)).max() <= 0.05
        assert abs(unlabeled - hits @ mu.weights).max() <= 0.05 + 1e-12


@pytest.mark.parametrize(("eta_plus", "eta_minus"), [(0, 0), (0.45, 0.05), (0.11, 0.37)])
def test_q_in_cpcn(eta_plus, eta_minus):
    f, told = TARGETS["list"], []
    noisy = pac.noisy_examples(f, SKEWED, eta_plus=eta_plus, eta_minus=eta_minus)
    noisy, usage = pac.recorded(noisy)
    learner = pac.decision_list_learner(4, 2)
    learn = pac.sq_to_cpcn(learner, draws=50_000, progress=lambda *step: told.append(step))
    assert error(f, run(learn(noisy, EPSILON, DELTA)), SKEWED) <= EPSILON
    assert usage().draws == 100_000
    assert told[-1] == (26**2, 26**2)


def test_q_in_cpcn_proven_has_a_guess_whose_answers_are_within_the_tolerance():
    f, answers = TARGETS["dnf"], []

    def queries(points, labels):
        return np.vstack([labels, points.T & ~labels])

    noisy = pac.noisy_examples(f, SKEWED, eta_plus=0.13, eta_minus=0.22)
    run(pac.sq_to_cpcn(asker(queries, 0.05, answers), max_noise=0.25)(noisy, 0.3, DELTA))
    truth = queries(SKEWED.points, f(SKEWED.points)) @ SKEWED.weights
    misses = abs(np.array(answers)[:, 0] - truth).max(axis=1)
    assert misses.min() <= 0.05 < misses.max()


def test_q_in_cpcn_proven_learns_when_it_is_affordable():
    f = pac.Monomial([2])
    noisy = pac.noisy_examples(f, SKEWED, eta_plus=0.1, eta_minus=0.02)
    assert run(pac.sq_to_cpcn(best_variable, max_noise=0.1)(noisy, 0.3, DELTA)) == f


def test_cpcn_in_posex_simulates_the_papers_noisy_oracle():
    f, seen = TARGETS["dnf"], []

    def learner(noisy, epsilon, delta):
        seen.extend([epsilon, delta, *run(noisy.draw(100_000))])
        assert [run(noisy.draw(m))[0].shape for m in (0, 1, 1, 1)] == [(0, 4)] + [(1, 4)] * 3
        return IOSuccess(f)

    run(pac.cpcn_to_posex(learner)(*posex_oracles(f, SKEWED), 0.3, 0.2))
    (epsilon, delta, points, labels), weight = seen, SKEWED.mass(f)
    assert (epsilon, delta) == pytest.approx((0.1, 0.2))
    assert not labels[~f(points)].any()
    assert (~labels[f(points)]).mean() == pytest.approx(weight / (2 + weight), abs=0.005)
    nu = SKEWED.weights * (1 + 2 * f(SKEWED.points) / weight) / 3
    assert np.bincount(points @ [8, 4, 2, 1]) / 100_000 == pytest.approx(nu, abs=0.005)


def test_posex_in_pac_simulates_both_oracles():
    f, seen = TARGETS["dnf"], []

    def learner(positive, unlabeled, epsilon, delta):
        seen.extend(run(oracle.draw(50_000)) for oracle in (positive, unlabeled))
        assert run(positive.draw(0)).shape == run(unlabeled.draw(0)).shape == (0, 4)
        return IOSuccess(f)

    run(pac.posex_to_pac(learner)(pac.examples(f, SKEWED), EPSILON, DELTA))
    for points, mu in zip(seen, [SKEWED.given(f), SKEWED], strict=True):
        assert points.mean(axis=0) == pytest.approx(mu.weights @ mu.points, abs=0.01)
    assert f(seen[0]).all()


@pytest.mark.parametrize("weight", [0, 1e-12, 0.01, 0.03, 0.05, 0.11])
def test_posex_in_pac_with_rare_positives(weight):
    f, mu = pac.Monomial([1]), pac.Distribution(cube(1), [1 - weight, weight])
    learn = pac.posex_to_pac(pac.positive_to_posex(pac.cnf_learner(1, 1)))
    assert meets_epsilon(
        20, lambda seed: error(f, run(learn(pac.examples(f, mu, seed=seed), EPSILON, DELTA)), mu)
    )


@pytest.mark.parametrize("kind", CLASSES)
def test_the_chain_from_q_to_pac_meets_epsilon(kind):
    def error_of(seed):
        f, mu = world(kind, seed)
        cpcn = pac.sq_to_cpcn(CLASSES[kind][0](4, 2), draws=20_000, max_noise=1 / 3)
        learn = pac.posex_to_pac(pac.cpcn_to_posex(cpcn, seed=seed))
        return error(f, run(learn(pac.examples(f, mu, seed=seed), EPSILON, DELTA)), mu)

    assert meets_epsilon(10, error_of)


def test_all_four_inclusions_compose_around_a_users_learner():
    f, mu = pac.Dnf([[1], [-3]]), SKEWED
    sq = pac.posq_to_sq(pac.sq_to_posq(kearns(4, 1), pac.dnf_weight(4, 1)))
    learn = pac.posex_to_pac(pac.cpcn_to_posex(pac.sq_to_cpcn(sq, draws=200_000, max_noise=1 / 3)))
    assert error(f, run(learn(pac.examples(f, mu), EPSILON, DELTA)), mu) <= EPSILON


@pytest.mark.parametrize("kind", CLASSES)
def test_posq_to_posex_meets_epsilon(kind):
    learn = pac.posq_to_posex(from_positives(kind), draws=20_000)

    def error_of(seed):
        f, mu = world(kind, seed)
        return error(f, run(learn(*posex_oracles(f, mu, seed), EPSILON, DELTA)), mu)

    assert meets_epsilon(30, error_of)


def test_posq_to_posex_proven_learns_when_it_is_affordable():
    def learner(positive, unlabeled, epsilon):
        shares = positive.ask(lambda points, labels: points.T, epsilon / 4)
        return shares.map(lambda shares: pac.Monomial([1 + int(shares.argmax())]))

    f = pac.Monomial([3])
    assert run(pac.posq_to_posex(learner)(*posex_oracles(f, SKEWED), EPSILON, DELTA)) == f


@pytest.mark.parametrize("kind", CLASSES)
def test_an_sq_learner_on_a_proven_sampled_oracle_meets_epsilon(kind):
    f, mu = pac.Dnf([[-1]]), pac.Distribution(cube(1), [2, 3])
    stat = pac.sampled(pac.examples(f, mu), delta=DELTA)
    assert error(f, run(CLASSES[kind][0](1, 1)(stat, 0.3)), mu) == 0


def test_the_papers_sample_sizes_are_refused_before_any_draw():
    f, mu = world("dnf", 0, n=20)
    positive, usage = pac.recorded(pac.positive_examples(f, mu))
    learners = [
        pac.posq_to_posex(from_positives("dnf", 20)),
        pac.posq_to_posex(from_positives("list", 20)),
        pac.posq_to_posex(from_positives("dnf", 20), draws=10**12),
        pac.cpcn_to_posex(pac.sq_to_cpcn(pac.dnf_learner(20, 2))),
        pac.cpcn_to_posex(pac.sq_to_cpcn(best_variable)),
        pac.positive_to_posex(pac.cnf_learner(20, 2, max_draws=1000)),
        pac.positive_to_posex(pac.parity_learner(20, max_draws=100)),
    ]
    for learn in learners:
        refusal = failure(learn(positive, pac.unlabeled_examples(mu), EPSILON, DELTA))
        assert isinstance(refusal, LimitError)
        assert "draws, and the limit is" in str(refusal)
    assert usage().draws == 0


@pytest.mark.parametrize("kind", CLASSES)
def test_corollary_1_positives_suffice_under_the_uniform_distribution(kind):
    f, u = TARGETS[kind], pac.Distribution.uniform(4)
    posex = pac.posq_to_posex(from_positives(kind), draws=20_000)

    def error_of(seed):
        learn = pac.posex_with_known(posex, pac.fair_coins(4, seed=seed))
        return error(f, run(learn(pac.positive_examples(f, u, seed=seed), EPSILON, DELTA)), u)

    assert meets_epsilon(10, error_of)


@given(worlds("list"), epsilons, adversaries)
def test_positive_queries_suffice_under_a_known_distribution(world, epsilon, name):
    n, k, f, mu = world
    learn = pac.posq_with_known(from_positives("list", n, k), mu)
    assert error(f, run(learn(worst_pair(f, mu, name)[0], epsilon)), mu) <= epsilon


@pytest.mark.parametrize("kind", ["cnf", "parity"])
def test_cnf_and_parities_need_positives_only_and_never_overshoot(kind):
    def error_of(seed):
        f, learn = {
            "cnf": (pac.random_cnf(8, 2, 3, seed=seed), pac.cnf_learner(8, 2)),
            "parity": (pac.random_parity(8, seed=seed), pac.parity_learner(8)),
        }[kind]
        mu = pac.random_distribution(8, 300, skew=4, seed=seed)
        h = run(learn(pac.positive_examples(f, mu, seed=seed), EPSILON, DELTA))
        assert not (h(cube(8)) & ~f(cube(8))).any()
        return error(f, h, mu)

    assert meets_epsilon(30, error_of)


@pytest.mark.parametrize("odd", [False, True])
def test_a_wide_parity_is_found_exactly(odd):
    f = pac.Parity(pac.random_parity(100).variables, odd)
    points = run(pac.fair_coins(100).draw(6000))
    positive = pac.PositiveExamples(pac.points_from(points[f(points)]))
    assert run(pac.parity_learner(100)(positive, EPSILON, DELTA)) == pac.Affine([f])
