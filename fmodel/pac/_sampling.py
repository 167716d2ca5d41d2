"""STAT from examples: a frequency in a large enough sample is a probability within τ."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import overload

import numpy as np

from fmodel.core import Floats, LimitError, ParameterError
from fmodel.core._support import whole_number
from fmodel.pac._concepts import Bits
from fmodel.pac._consult import as_tolerance, draw_examples, draw_points, effectful, expect
from fmodel.pac._oracles import (
    AnyStat,
    Examples,
    LabelledOracle,
    NoisyExamples,
    PointOracle,
    PositiveExamples,
    PositiveStat,
    Stat,
    UnlabeledExamples,
    UnlabeledStat,
    confidence,
)
from fmodel.pac._queries import MonomialQueries, Queries, apply, weigh, with_label
from fmodel.pac._sources import MAX_DRAWS, noise_rate

CHUNK = 2**17
"""The most examples that are drawn at a time."""


def within_limit(needed: float, max_draws: int, purpose: str, cure: str) -> int:
    """The number of draws, rounded up, unless it is too many."""
    if needed > whole_number("max_draws", max_draws):
        many = f"{math.ceil(needed):,}" if needed < 1e15 else f"{needed:.3g}"
        raise LimitError(f"{purpose} needs {many} draws, and the limit is {max_draws:,}; {cure}")
    return math.ceil(needed)


def chunks(
    oracle: LabelledOracle | PointOracle, m: int, n: int | None = None
) -> Iterator[tuple[Bits, Bits]]:
    """m examples, a chunk at a time. Points that come without labels are labelled 1."""
    for start in range(0, m, CHUNK):
        size = min(CHUNK, m - start)
        if isinstance(oracle, PositiveExamples | UnlabeledExamples):
            points, labels = draw_points(oracle, size, n), np.ones(size, dtype=np.bool_)
        else:
            points, labels = draw_examples(oracle, size, n)
        n = points.shape[1]
        yield points, labels


@dataclass(frozen=True, eq=False)
class NoisyMeans:
    """For each query, with d(x) = χ(x, 1) − χ(x, 0): the means of χ(x, 0), of d and of d·y."""

    base: Floats
    difference: Floats
    labelled: Floats

    def corrected(self, eta_plus: float, eta_minus: float) -> Floats:
        """χ(x, f(x)) = χ(x, 0) + d(x)·f(x), and (y − η₋)/(1 − η₊ − η₋) has the mean f(x)."""
        true_difference = (self.labelled - eta_minus * self.difference) / (1 - eta_plus - eta_minus)
        return np.minimum(np.maximum(self.base + true_difference, 0.0), 1.0)


@dataclass(frozen=True, eq=False)
class Sample:
    """A sample as its distinct examples, and how often each was drawn."""

    points: Bits
    labels: Bits
    counts: Floats

    def shares(self, queries: Queries) -> Floats:
        return self._mean(queries, self.counts)

    def noisy_means(self, queries: Queries) -> NoisyMeans:
        as_negative, as_positive = with_label(queries, False), with_label(queries, True)
        base, ones = self.shares(as_negative), self.counts * self.labels
        labelled = self._mean(as_positive, ones) - self._mean(as_negative, ones)
        return NoisyMeans(base, self.shares(as_positive) - base, labelled)

    def _mean(self, queries: Queries, counts: Floats) -> Floats:
        return weigh(queries, self.points, self.labels, counts) / float(self.counts.sum())


def draw_sample(oracle: LabelledOracle | PointOracle, m: int) -> Sample:
    parts: list[Sample] = []
    for points, labels in chunks(oracle, m):
        parts.append(_distinct(points, labels, np.ones(len(points))))
        if sum(len(part.counts) for part in parts[1:]) >= len(parts[0].counts):
            parts = [_merged(parts)]  # only as the size doubles, which keeps the cost linear
    return _merged(parts)


def _merged(parts: list[Sample]) -> Sample:
    return _distinct(
        np.concatenate([part.points for part in parts]),
        np.concatenate([part.labels for part in parts]),
        np.concatenate([part.counts for part in parts]),
    )


def _distinct(points: Bits, labels: Bits, counts: Floats) -> Sample:
    n = points.shape[1]
    if n < 64:  # an example fits in one word, and small words sort fastest
        keys = labels.astype(np.min_scalar_type(2 ** (n + 1) - 1))
        for column in points.T:
            keys = keys << 1 | column
    else:
        packed = np.packbits(np.column_stack([points, labels]), axis=1)
        keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.append(True, keys[order[1:]] != keys[order[:-1]]))
    first = order[starts]
    return Sample(points[first], labels[first], np.add.reduceat(counts[order], starts))


FIX_THE_SAMPLE = "pass draws= to trade the guarantee for a sample of that size, or raise max_draws"


def sample_size(tolerance: float, delta: float, *, queries: int = 1) -> int:
    """Hoeffding's bound: the draws that put all of so many frequencies within τ, but for δ.

    >>> sample_size(0.01, 0.05), sample_size(0.01, 0.05, queries=1000)
    (18445, 52984)
    """
    size = hoeffding(as_tolerance(tolerance), confidence(delta), whole_number("queries", queries))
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

    oracle: LabelledOracle | PointOracle
    delta: float
    max_draws: int
    batches: int = 0
    drawn: int = 0

    def sample_for(self, queries: Queries, tolerance: float, *, repeats: float = 1) -> Sample:
        """``repeats`` is how many such samples are known to be coming, to refuse them at once."""
        size = self._size(self._count(queries, tolerance, repeats), tolerance, repeats)
        self.batches, self.drawn = self.batches + 1, self.drawn + size
        return draw_sample(self.oracle, size)

    def _size(self, q: int, tolerance: float, repeats: float) -> int:
        risk = confidence(self.delta) / ((self.batches + 1) * (self.batches + 2))
        size = hoeffding(tolerance, risk, max(q, 1))
        purpose = f"a proven answer within the tolerance {tolerance:.3g}"
        within_limit(self.drawn + size * repeats, self.max_draws, purpose, FIX_THE_SAMPLE)
        return math.ceil(size)

    def _count(self, queries: Queries, tolerance: float, repeats: float) -> int:
        """How many queries the batch has. Only an example can tell us that of a plain function."""
        if isinstance(queries, MonomialQueries):
            return len(queries.monomials)
        self._size(1, tolerance, repeats)
        self.drawn += 1
        return len(apply(queries, *next(chunks(self.oracle, 1))))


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
    oracle: LabelledOracle | PointOracle,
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
    expect(oracle, Examples, NoisyExamples, PositiveExamples, UnlabeledExamples)
    if isinstance(oracle, NoisyExamples) == (noise is None):
        raise ParameterError(
            "NoisyExamples, and no other oracle, needs noise=(eta_plus, eta_minus); "
            "for unknown rates, use sq_to_cpcn"
        )
    sampler = Sampler(oracle, delta, max_draws)
    one_sample = cache(lambda size: draw_sample(oracle, size))

    def sample(queries: Queries, tolerance: float) -> Sample:
        confidence(delta)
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
        return sample(queries, tolerance / spread).noisy_means(queries).corrected(plus, minus)

    if isinstance(oracle, PositiveExamples):
        return PositiveStat(answer)
    return UnlabeledStat(answer) if isinstance(oracle, UnlabeledExamples) else Stat(answer)


def fixed_size(draws: int, max_draws: int) -> int:
    """A user's ``draws=``."""
    cure = "lower draws, or raise max_draws"
    return within_limit(whole_number("draws", draws), max_draws, "the sample", cure)
