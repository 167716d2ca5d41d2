"""The compiled chain against the plain model, by enumerating every list of a tiny problem."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from fmodel.pu import _space
from fmodel.pu._model import Draft, log_prior, scores, target_for
from fmodel.pu._rules import deciders, meets
from fmodel.pu._sampler import _bits as _bits
from fmodel.pu._sampler._chain import advance
from fmodel.pu._samples import read_samples
from fmodel.pu._space import catalogue, draft_of, new_chain


def space_of(positives, unlabeled):
    samples, _ = read_samples(positives, unlabeled)
    marked = samples.is_marked
    literals = catalogue(samples.table, marked, ~marked)
    return samples, literals, *literals.space(np.flatnonzero(marked), np.flatnonzero(~marked))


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
    samples, literals, space, places = space_of(*tables)
    truth = np.unpackbits(space.truth.view(np.uint8), axis=1, bitorder="little")[:, places]
    for i, row in enumerate(truth):
        assert (meets([literals.condition(i)], samples.table) == row).all()
    assert (np.bincount(space.column, space.weight) <= 1 + 1e-12).all()


def test_the_chain_samples_the_posterior(monkeypatch):
    monkeypatch.setattr(_space, "MOST_RULES", 2)
    samples, literals, space, _ = space_of(
        [(1, 1), (1, 1), (1, 0), (0, 1)], [(1, 1), (0, 0), (0, 0), (1, 0), (0, 1), (0, 0)]
    )
    target = target_for(space, 2, samples.ratio, free_prior=True)._replace(
        rates=np.array([0.1, 1.0]), grade_weights=np.array([0.7, 0.5])
    )
    priors = (np.arange(200) + 0.5) / 200
    table = np.array([scores(target.rates, samples.ratio, prior) for prior in priors])
    bodies = [body for m in (1, 2) for body in itertools.product(range(4), repeat=m)]
    conditions = list(map(literals.condition, range(4)))

    def aspects(draft):
        return (
            ("shape", tuple((len(body), grade) for body, grade in draft.rules), draft.otherwise),
            ("first", tuple(sorted(draft.rules[0][0])) if draft.rules else ()),
        )

    exact, total, mean_prior = Counter(), 0.0, 0.0
    for rules in (r for size in range(3) for r in itertools.product(bodies, repeat=size)):
        owners = deciders([[conditions[i] for i in body] for body in rules], samples.table)
        for grades in itertools.product((0, 1), repeat=len(rules) + 1):
            draft = Draft(tuple(zip(rules, grades, strict=False)), grades[-1])
            fit = table[:, np.array(grades)[owners], (~samples.is_marked) * 1].sum(axis=1)
            mass = np.exp(fit + log_prior(draft, space, target)) * priors**target.prior_power
            exact.update(dict.fromkeys(aspects(draft), mass.sum()))
            total, mean_prior = total + mass.sum(), mean_prior + mass @ priors

    start = scores(target.rates, samples.ratio, 1.0)
    chain = new_chain(space, target, Draft((), 0), start, np.random.default_rng(1))
    seen, shares, draws = Counter(), [], 30_000
    for _ in range(draws):
        advance(space, target, chain, 1.0, 60)
        seen.update(aspects(draft_of(chain)))
        shares.append(chain.prior[0])
    for aspect, mass in exact.items():
        assert seen[aspect] / draws == pytest.approx(mass / total, rel=0.08, abs=0.003), aspect
    assert np.mean(shares) == pytest.approx(mean_prior / total, abs=0.01)


@pytest.mark.parametrize("shape", [0.06, 1.0, 7.5])
def test_gamma_draws(shape):
    state = np.array([3], np.uint64)
    draws = [_bits.gamma(state, shape) for _ in range(3000)]
    assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 0.01
