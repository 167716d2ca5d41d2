"""The readings of a series, and the criterion that chooses among them.

A reading is levels or lines, with the cuts between them. At a cut, lines either jump or bend. A
reading's length is the nats that it takes to state the series that way. That is BIC: a price for
each change, and the cost of the residuals as autoregressive noise.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fmodel.changepoint._auto._constants import CAUTION
from fmodel.changepoint._auto._lines import Signal, residuals
from fmodel.changepoint._auto._noise import Noise, autoregression, overlap
from fmodel.changepoint._auto._spread import Column, signal_of
from fmodel.core import Bools, Floats, Ints


class Reading(NamedTuple):
    trend: bool
    """Whether the segments are lines, and not levels."""
    cuts: Ints
    bends: Bools
    """For each cut, whether the lines meet there."""

    @property
    def jumps(self) -> int:
        return int(np.count_nonzero(~self.bends))

    @property
    def parameters(self) -> int:
        """The places of the cuts, and one column's levels and slopes."""
        return len(self.cuts) + 1 + self.jumps + self.trend * (len(self.cuts) + 1)

    def residuals(self, signal: Signal) -> Floats:
        return residuals(signal.with_trend(self.trend), self.cuts, self.bends)


def levels(cuts: Ints) -> Reading:
    return Reading(False, cuts, np.zeros(len(cuts), dtype=np.bool_))


def lines_with_jumps(cuts: Ints) -> Reading:
    return Reading(True, cuts, np.zeros(len(cuts), dtype=np.bool_))


def lines_that_bend(cuts: Ints) -> Reading:
    return Reading(True, cuts, np.ones(len(cuts), dtype=np.bool_))


class Judged(NamedTuple):
    reading: Reading
    length: float
    variances: Floats
    """For each column, the variance of independent noise that would hide changes as well."""


def price_of_changes(count: int, n: int, columns: int) -> float:
    """Each has a place, and a new level or slope for each column. Shorter segments need less."""
    return (1 + columns / 2) * (count * math.log(n) - math.lgamma(count + 1))


@dataclass(frozen=True, eq=False)
class Judge:
    """The criterion, for one series."""

    times: Floats
    columns: Sequence[Column]

    @cached_property
    def signal(self) -> Signal:
        return signal_of(self.times, self.columns)

    @cached_property
    def dithered(self) -> Signal:
        """The signal with fixed noise where it is still, and so as noisy as its weights say.

        Values that fit exactly would lower the variance, and make chance elsewhere look real.
        """
        still = np.array([column.still for column in self.columns]) & (self.signal.weights > 0)
        if not still.any():
            return self.signal
        values, noise = self.signal.values.copy(), np.random.default_rng(0).normal(size=still.sum())
        values[still] += noise / np.sqrt(self.signal.weights[still])
        return Signal(self.times, values, self.signal.weights)

    @cached_property
    def n(self) -> int:
        """The positions at which some column has a value."""
        return int(np.count_nonzero(self.signal.weights.any(axis=0)))

    @cached_property
    def floors(self) -> list[float]:
        """The least variance of each column's noise, in units of its local variance."""
        return [column.floor / float(column.sds.min()) ** 2 for column in self.columns]

    @property
    def least_gain(self) -> float:
        """What each change must gain by itself."""
        return price_of_changes(1, self.n, len(self.columns)) + CAUTION

    @property
    def jump_price(self) -> float:
        """What a jump between lines costs beyond a bend."""
        return len(self.columns) / 2 * math.log(self.n)

    def price(self, reading: Reading) -> float:
        """One slope costs as much as two, or else a faint step would pass for a trend."""
        k, d = len(reading.cuts), len(self.columns)
        slopes = reading.trend * max(1 + reading.jumps, 2) * d / 2 * math.log(self.n / (k + 1))
        crowding = reading.parameters**2 / max(self.n - reading.parameters, 1)  # as in AICc
        return (
            price_of_changes(k, self.n, d) + slopes + crowding + CAUTION * (k > 0 or reading.trend)
        )

    def noises(self, reading: Reading) -> list[Noise]:
        """Each column's noise, in units of its local sd."""
        rows = zip(reading.residuals(self.dithered), self.signal.weights, self.floors, strict=True)
        return [
            autoregression((left * np.sqrt(w))[w > 0], reading.parameters, floor)
            for left, w, floor in rows
        ]

    def cost(self, noises: Sequence[Noise]) -> float:
        if len(noises) == 1:
            return noises[0].cost
        table = np.zeros(self.signal.weights.shape)
        for row, w, noise in zip(table, self.signal.weights, noises, strict=True):
            places = np.flatnonzero(w)[len(noise.coefficients) :]
            row[places] = noise.innovations / math.sqrt(noise.innovation_variance)
        return sum(noise.cost for noise in noises) - overlap(table)

    def __call__(self, reading: Reading) -> Judged:
        noises = self.noises(reading)
        long_runs = np.array([noise.long_run for noise in noises])
        return Judged(reading, self.cost(noises) + self.price(reading), long_runs)
