"""Each form of the recursions, against an enumeration of all paths."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from fmodel.hmm._kernels import compiled_forward, compiled_forward_backward, compiled_viterbi
from fmodel.hmm._recursions import (
    LEAST_CHANCE,
    chain_of,
    forward,
    forward_backward,
    scanned,
    smoothed,
    viterbi,
)


def problem(seed, n, spread, least=0.0):
    """Odd seeds have transitions of the least probability, and a large spread makes underflow."""
    rng = np.random.default_rng(seed)
    k = int(rng.integers(1, 4))
    transitions = rng.dirichlet(np.ones(k), k)
    if seed % 2:
        transitions = np.triu(transitions) / np.triu(transitions).sum(axis=1, keepdims=True) + least
    densities = rng.normal(0, spread, (k, n))
    starts = np.append(True, rng.random(n - 1) < 0.2)
    return chain_of(rng.dirichlet(np.ones(k)), transitions), densities - densities.max(0), starts


def every_path(chain, densities, starts):
    k, n = densities.shape
    paths = np.array(list(itertools.product(range(k), repeat=n)))
    steps = np.where(starts, chain.initial[paths], chain.transitions[np.roll(paths, 1, 1), paths])
    return paths, (steps + densities[paths, np.arange(n)]).sum(axis=1)


cases = pytest.mark.parametrize(
    ("seed", "n", "spread"), list(itertools.product(range(8), [1, 2, 7], [1, 900]))
)


@cases
@pytest.mark.parametrize(
    ("recursion", "least"),
    [
        *itertools.product(
            [forward_backward, compiled_forward_backward, smoothed], [0, LEAST_CHANCE]
        ),
        (scanned, LEAST_CHANCE),
    ],
)
def test_smoothing_sums_over_all_paths(recursion, least, seed, n, spread):
    chain, densities, starts = problem(seed, n, spread, least)
    paths, logs = every_path(chain, densities, starts)
    visits = np.eye(len(densities))[paths]
    with np.errstate(all="ignore"):
        (shares, counts), terms = recursion(chain, densities.copy(), starts)
    moves = np.einsum("p,pti,ptj,t->ij", softmax(logs), visits[:, :-1], visits[:, 1:], ~starts[1:])
    assert terms.sum() == pytest.approx(logsumexp(logs), abs=1e-9)
    assert shares == pytest.approx(np.einsum("p,ptj->jt", softmax(logs), visits), abs=1e-9)
    assert counts == pytest.approx(moves, abs=1e-9)


@cases
@pytest.mark.parametrize("recursion", [viterbi, compiled_viterbi])
def test_viterbi_finds_the_best_of_all_paths(recursion, seed, n, spread):
    chain, densities, starts = problem(seed, n, spread)
    paths, logs = every_path(chain, densities, starts)
    path, terms = recursion(chain, densities.copy(), starts)
    assert path.tolist() == paths[logs.argmax()].tolist()
    assert terms.sum() == pytest.approx(logs.max())


@cases
@pytest.mark.parametrize("recursion", [forward, compiled_forward])
def test_the_last_belief_sums_over_all_paths(recursion, seed, n, spread):
    chain, densities, starts = problem(seed, n, spread)
    paths, logs = every_path(chain, densities, starts)
    beliefs, _ = recursion(chain, densities.copy(), starts)
    expected = np.bincount(paths[:, -1], softmax(logs), len(densities))
    assert np.exp(beliefs[:, -1]) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("spread", [2, 150, 900])
@pytest.mark.parametrize("seed", range(6))
def test_the_forms_agree_on_long_sequences_and_across_slices(seed, spread, monkeypatch):
    monkeypatch.setattr("fmodel.hmm._kernels._MOVES", 200)
    chain, densities, starts = problem(seed, 333, spread, LEAST_CHANCE)
    with np.errstate(all="ignore"):
        plain, *others = (
            recursion(chain, densities.copy(), starts)
            for recursion in (forward_backward, scanned, compiled_forward_backward)
        )
    for found, terms in others:
        for ours, expected in zip((*found, terms), (*plain[0], plain[1]), strict=True):
            assert ours == pytest.approx(expected, abs=1e-9)
    tied = np.round(densities)
    assert (
        compiled_viterbi(chain, tied.copy(), starts)[0] == viterbi(chain, tied, starts)[0]
    ).all()
