"""Targets, distributions, oracles and learners that use nothing of ours but the public types."""

from itertools import combinations, product

import numpy as np
from hypothesis import strategies as st
from returns.io import IOSuccess
from returns.pipeline import is_successful
from returns.unsafe import unsafe_perform_io

from fmodel import pac, run


def cube(n):
    return np.array(list(product([False, True], repeat=n)))


def literal_sets(n, k):
    return [
        [v * sign for v, sign in zip(variables, signs, strict=True)]
        for size in range(k + 1)
        for variables in combinations(range(1, n + 1), size)
        for signs in product([1, -1], repeat=size)
    ]


def holds(literals, points):
    literals = np.array(literals, dtype=int)
    return (points[:, abs(literals) - 1] == (literals > 0)).all(axis=1)


def failure(effect):
    assert not is_successful(effect)
    return unsafe_perform_io(effect.failure())


def error(f, h, mu):
    return mu.weights @ (f(mu.points) != h(mu.points))


# Which way an adversary moves each answer, given the truth.
ADVERSARIES = {
    "up": lambda truth, rng: 1,
    "down": lambda truth, rng: -1,
    "random": lambda truth, rng: rng.choice([-1, 1], len(truth)),
    "flatten": lambda truth, rng: np.where(truth <= np.median(truth), 1, -1),
    "sharpen": lambda truth, rng: np.where(truth <= np.median(truth), -1, 1),
}


def adversary(points, labels, weights, name):
    rng = np.random.default_rng(0)

    def ask(queries, tolerance):
        assert 0 < tolerance <= 1
        truth = queries(points, labels) @ weights / weights.sum()
        return IOSuccess(truth + tolerance * ADVERSARIES[name](truth, rng))

    return ask


def worst_stat(f, mu, name):
    return pac.Stat(adversary(mu.points, f(mu.points), mu.weights, name))


def worst_pair(f, mu, positive="random", unlabeled="random"):
    ones = np.ones(len(mu.points), dtype=bool)
    return (
        pac.PositiveStat(adversary(mu.points, ones, mu.weights * f(mu.points), positive)),
        pac.UnlabeledStat(adversary(mu.points, ones, mu.weights, unlabeled)),
    )


def kearns(n, k):
    """A user's learner of k-DNF, whose queries and hypothesis are plain functions."""
    monomials = literal_sets(n, k)

    def table(points):
        return np.array([holds(m, points) for m in monomials])

    def learn(stat, epsilon):
        tau = epsilon / (2 * len(monomials))
        answers = stat.ask(lambda points, labels: table(points) & ~labels, tau)
        return answers.map(lambda mass: lambda x: table(x)[mass <= tau * (1 + 1e-9)].any(axis=0))

    return learn


def asker(queries, tolerance, answers):
    """A learner that only reports what its last oracle, or each of its oracles, answers."""

    def learn(*oracles_and_epsilon):
        answers.append([run(o.ask(queries, tolerance)) for o in oracles_and_epsilon[:-1]])
        return IOSuccess(pac.Dnf())

    return learn


adversaries = st.sampled_from(sorted(ADVERSARIES))
epsilons = st.sampled_from([0.9, 0.5, 0.2, 0.05, 0.01, 0.001])


@st.composite
def worlds(draw, kind):
    """(n, k, f, μ) with μ(f) > 0, and weights spread over many orders of magnitude, or zero."""
    n = draw(st.integers(1, 6))
    k = draw(st.integers(1, min(n, 3 if n < 6 else 2)))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    sets = literal_sets(n, k)[1:]
    terms = [sets[i] for i in rng.integers(len(sets), size=draw(st.integers(1, 8)))]
    f = pac.Dnf(terms)
    if kind == "list":
        labels = [True, *(rng.random(len(terms)) < 0.5)]
        f = pac.DecisionList(zip(terms, labels[:-1], strict=True), labels[-1])
        if draw(st.booleans()):
            f = pac.DecisionList([(m, not b) for m, b in f.rules], not f.default)
    points = cube(n)
    if not f(points).any():
        f = pac.Dnf(terms[:1])
    weights = 10 ** -(rng.random(2**n) * draw(st.sampled_from([0, 1, 3, 6, 12])))
    weights *= rng.random(2**n) < draw(st.sampled_from([1, 0.7, 0.3]))
    weights[rng.choice(np.flatnonzero(f(points)))] += draw(st.sampled_from([1, 1e-2, 1e-6]))
    return n, k, f, pac.Distribution(points, weights)


CLASSES = {
    "dnf": (pac.dnf_learner, pac.dnf_weight),
    "list": (pac.decision_list_learner, pac.decision_list_weight),
}
TARGETS = {
    "dnf": pac.Dnf([[1, -2], [3, 4]]),
    "list": pac.DecisionList([([1, 2], False), ([3], True), ([-2, 4], True)], default=False),
}
SKEWED = pac.Distribution(cube(4), np.random.default_rng(1).dirichlet(np.ones(16)))
