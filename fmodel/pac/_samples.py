"""Large samples in bounded memory, and the limit on their size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fmodel.core import Floats, LimitError
from fmodel.core._support import whole_number
from fmodel.pac._bits import Bits
from fmodel.pac._consult import draw_examples, draw_points
from fmodel.pac._oracles import LabelledOracle, PointOracle, PositiveExamples, UnlabeledExamples
from fmodel.pac._queries import Queries, weigh, with_label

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
    swing: Floats
    seen: Floats

    def corrected(self, eta_plus: float, eta_minus: float) -> Floats:
        """χ(x, f(x)) = χ(x, 0) + d(x)·f(x), and (y − η₋)/(1 − η₊ − η₋) has the mean f(x)."""
        true_swing = (self.seen - eta_minus * self.swing) / (1 - eta_plus - eta_minus)
        return np.minimum(np.maximum(self.base + true_swing, 0.0), 1.0)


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
        seen = self._mean(as_positive, ones) - self._mean(as_negative, ones)
        return NoisyMeans(base, self.shares(as_positive) - base, seen)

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
