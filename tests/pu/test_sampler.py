"""The compiled chain against the plain model, by enumerating every list of a tiny problem."""

import itertools
from collections import Counter

import numpy as np
import pytest

from fmodel.pu._model import CodedList, Settings, State, log_likelihoods, log_prior
from fmodel.pu._rules import deciders, meets
from fmodel.pu._sampler import advance
from fmodel.pu._samples import read_samples
from fmodel.pu._space import catalogue


def space_of(positives, unlabeled):
    samples, _ = read_samples(positives, unlabeled)
    marked = samples.is_marked
    literals = catalogue(samples.table, marked, ~marked)
    return samples, literals, literals.space(np.arange(len(marked)), marked, ~marked)


def test_every_literal_is_the_condition_that_it_prints_as():
    rng = np.random.default_rng(0)
    pools = {
        "real": [*rng.normal(size=90), np.inf, -np.inf, None],
        "whole": [2**60, 2**60 + 1, 5],
        "text": [*"abcdef" * 20, *"uvwxyz", *[None] * 9],
        "flag": [True, False, None],
        "alone": ["x", None],
    }
    tables = [
        {name: [pool[i] for i in rng.integers(len(pool), size=n)] for name, pool in pools.items()}
        for n in (70, 130)
    ]
    samples, literals, space = space_of(*tables)
    truth = np.unpackbits(space.truth.view(np.uint8), axis=1, count=200, bitorder="little")
    for i, row in enumerate(truth):
        assert (meets([literals.condition(i)], samples.table) == row).all()
    chances = space.balls[space.literals["form"]] / space.literals["alike"]
    assert (np.bincount(space.literals["column"], chances) <= 1 + 1e-12).all()


def test_the_chain_samples_the_posterior():
    samples, literals, space = space_of(
        [(1, 1), (1, 1), (1, 0), (0, 1)], [(1, 1), (0, 0), (0, 0), (1, 0), (0, 1), (0, 0)]
    )
    rates, settings = np.array([0.1, 1.0]), Settings(2, 2, None, np.random.default_rng(1), None)
    density = settings.density._replace(max_rules=2, grade_weights=np.array([0.7, 0.5]))
    priors = (np.arange(200) + 0.5) / 200
    table = np.array([log_likelihoods(rates, samples.ratio, prior) for prior in priors])
    bodies = [body for m in (1, 2) for body in itertools.product(range(4), repeat=m)]
    conditions = list(map(literals.condition, range(4)))

    def aspects(coded):
        return (
            ("shape", tuple((len(body), grade) for body, grade in coded.rules), coded.otherwise),
            ("first", tuple(sorted(coded.rules[0][0])) if coded.rules else ()),
        )

    exact, total, mean_prior = Counter(), 0.0, 0.0
    for rules in (r for size in range(3) for r in itertools.product(bodies, repeat=size)):
        owners = deciders([[conditions[i] for i in body] for body in rules], samples.table)
        for grades in itertools.product((0, 1), repeat=len(rules) + 1):
            coded = CodedList(tuple(zip(rules, grades, strict=False)), grades[-1])
            fit = table[:, np.array(grades)[owners], (~samples.is_marked) * 1].sum(axis=1)
            mass = np.exp(fit + log_prior(coded, space, density)) * priors**-0.5
            exact.update(dict.fromkeys(aspects(coded), mass.sum()))
            total, mean_prior = total + mass.sum(), mean_prior + mass @ priors

    state = State(CodedList((((0, 3), 1),), 0), log_likelihoods(rates, samples.ratio, 1.0))
    seen, shares, draws = Counter(), [], 30_000
    for _ in range(draws):
        state = advance(state, space, density, 1.0, 60, settings.rng)
        seen.update(aspects(state.coded))
        shares.append(state.prior)
    for aspect, mass in exact.items():
        assert seen[aspect] / draws == pytest.approx(mass / total, rel=0.08, abs=0.003), aspect
    assert np.mean(shares) == pytest.approx(mean_prior / total, abs=0.01)
