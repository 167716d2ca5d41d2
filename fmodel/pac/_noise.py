"""Q ⊆ CPCN of Proposition 2, which is Decatur's: statistical queries survive label noise.

Noisy examples answer any query if the rates of noise are known. They are not, so we try a grid of
guesses, and keep the hypothesis that disagrees least with fresh noisy labels.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import product
from typing import TypeAlias

import numpy as np

from fmodel.core import Floats, FmodelError, Progress, reporter
from fmodel.pac._oracles import (
    CpcnLearner,
    Examples,
    H,
    NoisyExamples,
    SqLearner,
    Stat,
    as_tolerance,
    checked,
    effectful,
    perform,
)
from fmodel.pac._queries import MonomialQueries, Queries, disagrees
from fmodel.pac._sampling import Denoised, Sample, Sampler, draw_sample, fixed_size, hoeffding
from fmodel.pac._sources import MAX_DRAWS, noise_rate

COARSE_STEP = 0.02

Measure: TypeAlias = Callable[[Queries, float], Denoised]


def sq_to_cpcn(
    learner: SqLearner[H],
    *,
    draws: int | None = None,
    max_noise: float = 0.49,
    max_draws: int = MAX_DRAWS,
    progress: Progress | None = None,
) -> CpcnLearner[H]:
    """Q ⊆ CPCN: learn from labels that are flipped at unknown rates, of at most ``max_noise``.

    The proven form needs a grid as fine as the learner's tolerances, and refuses at once when
    that takes more than ``max_draws``. With ``draws=`` there is no guarantee: one sample of that
    size serves every guess on a grid of step 0.02, and a second chooses among the hypotheses.
    ``progress`` counts guesses.

    >>> from fmodel import run
    >>> from fmodel.pac import *
    >>> f, mu = Dnf([[1], [-3]]), Distribution.uniform(3)
    >>> noisy = noisy_examples(f, mu, eta_plus=0.3, eta_minus=0.1)
    >>> learn = sq_to_cpcn(dnf_learner(3, 1), draws=20_000, max_noise=0.3)
    >>> mu.error(f, run(learn(noisy, epsilon=0.1, delta=0.05)))
    0.0
    """

    @checked
    @effectful
    def learn(noisy: NoisyExamples | Examples, epsilon: float, delta: float) -> H:
        search = partial(_hypotheses, learner, reporter(progress))
        bound = noise_rate("max_noise", max_noise)
        if draws is None:
            return _proven(search, Sampler(noisy, delta / 2, max_draws), epsilon, bound)
        size = fixed_size(draws, max_draws)
        measure = _from_one_sample(draw_sample(noisy, size))
        found = search(measure, _grid(bound, COARSE_STEP), epsilon)
        return _least_disagreement(found, draw_sample(noisy, size))

    return learn


def _proven(
    search: Callable[[Measure, list[float], float], list[H]],
    sampler: Sampler,
    epsilon: float,
    max_noise: float,
) -> H:
    """Let γ = ½ − max_noise. A guess within γτ of the rates biases an answer by at most τ/2, and
    a sample good to γτ/2 adds at most τ/2. An error e raises the noisy disagreement by between
    2γe and e. So if some hypothesis is within γε, and disagreements are measured to γε/2, the
    winner is within ε. The learner's finest τ is found by trying. The sampler's δ is half of the
    whole, and the choice of the winner has the other half.
    """
    gamma = 0.5 - max_noise
    assumed, finest = math.inf, 1.0

    def measure(queries: Queries, tolerance: float) -> Denoised:
        nonlocal finest
        guesses = (1 + max_noise / (2 * gamma) / tolerance) if tolerance < finest else 1
        finest = min(finest, tolerance)
        sample = sampler.sample_for(queries, gamma * tolerance / 2, repeats=guesses * guesses)
        return sample.denoised(queries)

    while finest < assumed:
        assumed = min(finest, assumed / 2)
        found = search(measure, _grid(max_noise, 2 * gamma * assumed), gamma * epsilon)
    size = hoeffding(gamma * epsilon / 2, sampler.delta, len(found))
    sampler.afford(size, "a proven choice of hypothesis")
    return _least_disagreement(found, draw_sample(sampler.oracle, math.ceil(size)))


def _grid(max_noise: float, step: float) -> list[float]:
    return [i * step for i in range(math.ceil(max_noise / step - 1e-9))] + [max_noise]


def _from_one_sample(sample: Sample) -> Measure:
    """The sample's shares do not depend on the guess, and most guesses ask the same batches."""
    remembered = lru_cache(maxsize=256)(sample.denoised)
    return lambda queries, _: (
        remembered(queries) if isinstance(queries, MonomialQueries) else sample.denoised(queries)
    )


def _hypotheses(
    learner: SqLearner[H], progress: Progress, measure: Measure, rates: list[float], epsilon: float
) -> list[H]:
    """What the learner makes of each guess. It may fail on a wrong one; the oracle may not."""
    found: list[H] = []
    refusals: list[FmodelError] = []
    fatal: list[FmodelError] = []

    def corrected(eta_plus: float, eta_minus: float, queries: Queries, tolerance: float) -> Floats:
        try:
            return measure(queries, as_tolerance(tolerance))(eta_plus, eta_minus)
        except FmodelError as error:
            fatal.append(error)
            raise

    for done, guess in enumerate(product(rates, rates), 1):
        try:
            found.append(perform(learner(Stat(effectful(partial(corrected, *guess))), epsilon)))
        except FmodelError as error:
            refusals = refusals or [error]
        if fatal:
            raise fatal[0]
        progress(done, len(rates) ** 2)
    if not found:
        raise refusals[0]
    return found


def _least_disagreement(found: list[H], fresh: Sample) -> H:
    return found[int(np.argmin([fresh.shares(disagrees(h))[0] for h in found]))]
