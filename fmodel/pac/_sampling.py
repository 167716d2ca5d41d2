"""STAT from examples: a frequency in a large enough sample is a probability within τ.

If y is a label flipped at the rates η₊ and η₋, then (y − η₋)/(1 − η₊ − η₋) has the mean f(x), so
noisy examples serve too if the rates are known.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias, overload

import numpy as np

from fmodel.core import Floats, LimitError, ParameterError
from fmodel.core._support import proper_fraction, whole_number
from fmodel.pac._concepts import Bits
from fmodel.pac._oracles import (
    AnyExamples,
    AnyStat,
    Examples,
    NoisyExamples,
    PositiveExamples,
    PositiveStat,
    Stat,
    UnlabeledExamples,
    UnlabeledStat,
    as_tolerance,
    draw_from,
    effectful,
    expect,
)
from fmodel.pac._queries import Queries, apply, size_of, weigh, with_label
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
