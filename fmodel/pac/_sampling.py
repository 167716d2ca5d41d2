"""Statistical queries from examples, and with them Q ⊆ CPCN of Proposition 2, which is Decatur's.

A frequency in a large enough sample is a probability within τ. If y is a label flipped at the rates
η₊ and η₋, then (y − η₋)/(1 − η₊ − η₋) has the mean f(x), so noisy examples serve too if the rates
are known. If they are not, we try a grid of guesses, and keep the hypothesis that disagrees least
with fresh noisy labels.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import product
from typing import NamedTuple, TypeAlias, overload

import numpy as np

from fmodel.core import Floats, FmodelError, LimitError, ParameterError, Progress, reporter
from fmodel.core._support import proper_fraction, whole_number
from fmodel.pac._concepts import Bits
from fmodel.pac._oracles import (
    AnyExamples,
    AnyStat,
    CpcnLearner,
    Examples,
    H,
    NoisyExamples,
    PositiveExamples,
    PositiveStat,
    SqLearner,
    Stat,
    UnlabeledExamples,
    UnlabeledStat,
    as_tolerance,
    checked,
    draw_from,
    effectful,
    expect,
    perform,
)
from fmodel.pac._queries import (
    MonomialQueries,
    Queries,
    apply,
    disagrees,
    size_of,
    weigh,
    with_label,
)
from fmodel.pac._sources import MAX_DRAWS, noise_rate

CHUNK = 2**17
"""The most examples that are drawn at a time."""

_RAISE_THE_LIMIT = "raise epsilon or max_draws"
_FIX_THE_SAMPLE = "pass draws= to trade the guarantee for a sample of that size, or raise max_draws"


def within_limit(needed: float, max_draws: int, purpose: str, cure: str = _RAISE_THE_LIMIT) -> int:
    """The number of draws, rounded up, unless it is too many."""
    if needed > whole_number("max_draws", max_draws):
        many = f"{math.ceil(needed):,}" if needed < 1e15 else f"{needed:.3g}"
        raise LimitError(f"{purpose} needs {many} draws, and the limit is {max_draws:,}; {cure}")
    return math.ceil(needed)


def chunks(oracle: AnyExamples, m: int, n: int | None = None) -> Iterator[tuple[Bits, Bits]]:
    """m examples, a chunk at a time."""
    for start in range(0, m, CHUNK):
        points, labels = draw_from(oracle, min(CHUNK, m - start), n)
        n = points.shape[1]
        yield points, labels


Denoised: TypeAlias = Callable[[float, float], Floats]
"""The answers to a batch of queries, as a function of the noise rates η₊ and η₋."""


class Sample(NamedTuple):
    """Examples, and how often each was drawn."""

    points: Bits
    labels: Bits
    counts: Floats

    def shares(self, queries: Queries, among: Bits | bool = True) -> Floats:
        """The share of the sample that passes each query, and is ``among`` these examples."""
        passed = weigh(queries, self.points, self.labels, self.counts * among)
        return passed / float(self.counts.sum())

    def denoised(self, queries: Queries) -> Denoised:
        """χ(x, f(x)) = χ⁰ + (χ¹ − χ⁰)·f(x), and (y − η₋)/(1 − η₊ − η₋) has the mean f(x)."""
        chi_0, chi_1 = with_label(queries, False), with_label(queries, True)
        base = self.shares(chi_0)
        change = self.shares(chi_1) - base
        times_y = self.shares(chi_1, self.labels) - self.shares(chi_0, self.labels)
        return lambda plus, minus: (base + (times_y - minus * change) / (1 - plus - minus)).clip(
            0, 1
        )


def draw_sample(oracle: AnyExamples, m: int) -> Sample:
    """m examples, held as the distinct ones."""
    parts: list[Sample] = []
    for points, labels in chunks(oracle, m):
        parts.append(Sample(points, labels, np.ones(len(points))))
        if sum(len(part.counts) for part in parts[1:]) >= len(parts[0].counts):
            parts = [_distinct(parts)]  # only as the size doubles, which keeps the cost linear
    return _distinct(parts)


def _distinct(parts: list[Sample]) -> Sample:
    points, labels, counts = map(np.concatenate, zip(*parts, strict=True))
    n = points.shape[1]
    if n < 64:  # an example fits in one word, and small words sort fastest
        keys = labels.astype(np.min_scalar_type(2 ** (n + 1) - 1))
        for column in points.T:
            keys = keys << 1 | column
    else:
        packed = np.packbits(np.column_stack([points, labels]), axis=1)
        keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return Sample(points[first], labels[first], np.bincount(which, counts).astype(np.float64))


def sample_size(tolerance: float, delta: float, *, queries: int = 1) -> int:
    """Hoeffding's bound: the draws that put all of so many frequencies within τ, but for δ.

    >>> sample_size(0.01, 0.05), sample_size(0.01, 0.05, queries=1000)
    (18445, 52984)
    """
    size = hoeffding(
        as_tolerance(tolerance), proper_fraction("delta", delta), whole_number("queries", queries)
    )
    if math.isinf(size):
        raise LimitError(f"a tolerance of {tolerance:.3g} needs more than 1e308 draws; raise it")
    return math.ceil(size)


def hoeffding(tolerance: float, delta: float, queries: float) -> float:
    """ln(2q/δ) / (2τ²); infinite where a double cannot hold it."""
    if tolerance == 0 or delta == 0:
        return math.inf
    return (math.log(2 * queries) - math.log(delta)) / 2 / tolerance / tolerance


@dataclass
class Sampler:
    """Fresh samples, each large enough for a batch of queries, and the account of δ and draws.

    A learner may choose its queries by earlier answers, and may ask any number. So the i-th batch
    has a sample of its own, and may fail with probability δ/(i(i + 1)). These sum to δ.
    """

    oracle: AnyExamples
    delta: float
    max_draws: int
    batches: int = 0
    drawn: int = 0

    def sample_for(self, queries: Queries, tolerance: float, *, repeats: float = 1) -> Sample:
        """``repeats`` is how many such samples are known to be coming, to refuse them at once."""
        risk = self.delta / ((self.batches + 1) * (self.batches + 2))
        purpose = f"a proven answer within the tolerance {tolerance:.3g}"
        if (q := size_of(queries)) is None:
            self.afford(repeats * hoeffding(tolerance, risk, 1), purpose)
            q = len(apply(queries, *draw_from(self.oracle, 1)))
            self.drawn += 1
        size = hoeffding(tolerance, risk, max(q, 1))
        self.afford(repeats * size, purpose)
        self.batches, self.drawn = self.batches + 1, self.drawn + math.ceil(size)
        return draw_sample(self.oracle, math.ceil(size))

    def afford(self, draws: float, purpose: str) -> None:
        """Refuse so many more draws, if they would pass the limit."""
        within_limit(self.drawn + draws, self.max_draws, purpose, _FIX_THE_SAMPLE)


@overload
def sampled(
    oracle: Examples, *, delta: float, draws: int | None = None, max_draws: int = MAX_DRAWS
) -> Stat: ...
@overload
def sampled(
    oracle: PositiveExamples, *, delta: float, draws: int | None = None, max_draws: int = MAX_DRAWS
) -> PositiveStat: ...
@overload
def sampled(
    oracle: UnlabeledExamples, *, delta: float, draws: int | None = None, max_draws: int = MAX_DRAWS
) -> UnlabeledStat: ...
@overload
def sampled(
    oracle: NoisyExamples,
    *,
    delta: float,
    noise: tuple[float, float],
    draws: int | None = None,
    max_draws: int = MAX_DRAWS,
) -> Stat: ...
def sampled(
    oracle: AnyExamples,
    *,
    delta: float,
    noise: tuple[float, float] | None = None,
    draws: int | None = None,
    max_draws: int = MAX_DRAWS,
) -> AnyStat:
    """The statistical oracle of the same kind, which answers from this one's examples.

    With probability 1 − δ, every answer that it ever gives is within its tolerance. A batch that
    would take its draws past ``max_draws`` is refused at once, with the number needed. With
    ``draws=``, one sample of that size answers everything, and there is no guarantee. Noisy
    examples give STAT(f, μ) if their rates are known, as ``noise=(eta_plus, eta_minus)``.

    >>> from fmodel import run
    >>> from fmodel.pac import fair_coins
    >>> oracle = sampled(fair_coins(2), delta=0.05)
    >>> run(oracle.ask(lambda points, labels: points.T, 0.01)).round(1)
    array([0.5, 0.5])
    >>> run(oracle.ask(lambda points, labels: points.T, 1e-6))
    Traceback (most recent call last):
    fmodel.core._errors.LimitError: a proven answer within the tolerance 1e-06 needs 2,740,...
    """
    expect(oracle, AnyExamples)
    if isinstance(oracle, NoisyExamples) == (noise is None):
        raise ParameterError(
            "NoisyExamples, and no other oracle, needs noise=(eta_plus, eta_minus); "
            "for unknown rates, use sq_to_cpcn"
        )
    sampler = Sampler(oracle, delta, max_draws)
    one_sample = cache(lambda size: draw_sample(oracle, size))

    def sample(queries: Queries, tolerance: float) -> Sample:
        proper_fraction("delta", delta)
        if draws is None:
            return sampler.sample_for(queries, tolerance)
        return one_sample(fixed_size(draws, max_draws))

    @effectful
    def answer(queries: Queries, tolerance: float) -> Floats:
        tolerance = as_tolerance(tolerance)
        if noise is None:
            return sample(queries, tolerance).shares(queries)
        plus, minus = noise_rate("eta_plus", noise[0]), noise_rate("eta_minus", noise[1])
        spread = (1 + abs(plus - minus)) / (1 - plus - minus)  # of one corrected example
        return sample(queries, tolerance / spread).denoised(queries)(plus, minus)

    if isinstance(oracle, PositiveExamples):
        return PositiveStat(answer)
    return UnlabeledStat(answer) if isinstance(oracle, UnlabeledExamples) else Stat(answer)


def fixed_size(draws: int, max_draws: int) -> int:
    """A user's ``draws=``."""
    cure = "lower draws, or raise max_draws"
    return within_limit(whole_number("draws", draws), max_draws, "the sample", cure)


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
