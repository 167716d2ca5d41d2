"""How ``auto_segment`` chooses. Exact searches propose, and a description length decides.

The searches assume white noise of a known variance. So they are run over a ladder of variances, for
levels and for lines, and each answer is judged with its own residuals as autoregressive noise. If
even the best leaves noise that wanders, no change can be told from chance, and the series is
described by its few large turns instead.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fmodel.changepoint._auto._columns import Column
from fmodel.changepoint._auto._noise import Noise, finest_variance, noise_about
from fmodel.changepoint._problem import Problem, problem_of
from fmodel.changepoint._profile import heads, tails
from fmodel.changepoint._segment import best_cuts
from fmodel.core import Family, Floats, Penalty, Progress
from fmodel.models import GaussianMean, LinearRegression, missing, product

_RUNGS = 5  # each with 4 times the variance of the last
_POLISHES = 2
_REBASES = 4
MOST_SEARCHES = 2 * (_RUNGS + 1 + _POLISHES) + _REBASES

_RETURNS = {False: 14.0, True: 25.0}
"""Noise is taken to return to its level, or to its line, if a segment's length times
``1 - memory`` is above this. A random walk passes about one time in twenty (Dickey and Fuller)."""

_THINNED = 2000  # the fewest points that a coarse search keeps
_GLANCE = 100
"""A wandering series says no more for being sampled more often. It counts as this many points."""


def model_of(sds: Sequence[float], trend: bool) -> Family[Any, Any, Any]:
    """A level or a line for each column. It reads the items of ``items_of``."""
    parts: list[Family[Any, Any, Any]] = [
        missing(LinearRegression(1, sd=sd)) if trend else missing(GaussianMean(sd)) for sd in sds
    ]
    return parts[0] if len(parts) == 1 else product(*parts)


def items_of(columns: Sequence[Floats], trend: bool) -> Floats:
    """For lines, each column has the positions before it."""
    if trend:
        return np.column_stack([*chain.from_iterable((np.arange(len(c)), c) for c in columns)])
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


class Trial(NamedTuple):
    """One reading of the series, and the nats that it takes to state the series that way."""

    length: float
    trend: bool
    changes: tuple[int, ...]
    noises: tuple[Noise, ...]


def _shortest(trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.length)


@dataclass(frozen=True)
class Chooser:
    """``n`` counts the positions at which some column has a value."""

    columns: Sequence[Column]
    n: int
    min_size: int
    next_search: Callable[[], Progress]

    @cached_property
    def finest(self) -> Floats:
        return np.array([finest_variance(column) for column in self.columns])

    def penalty(self, trend: bool) -> float:
        """``Bic``'s."""
        return (len(self.columns) * (1 + trend) / 2 + 1) * math.log(self.n)

    def search(self, variances: Floats, trend: bool, penalty: float) -> tuple[int, ...]:
        items = items_of([column.values for column in self.columns], trend)
        model = model_of(np.sqrt(variances).tolist(), trend)
        problem = problem_of(
            "auto_segment", items, model, Penalty(penalty), None, self.min_size, None
        )
        stride = int(min(self.n / _THINNED, (variances / self.finest).min() / 16))
        tell = self.next_search()
        cuts = best_cuts(problem, tell) if stride < 4 else _coarse_cuts(problem, stride, tell)
        return tuple(map(problem.series.position, cuts))

    def judged(self, changes: tuple[int, ...], trend: bool) -> Trial:
        """BIC, with more caution on short series, and less on many changes, which come in order."""
        noises, cost = noise_about(self.columns, changes, trend)
        k, log_n, penalty = len(changes), math.log(self.n), self.penalty(trend)
        orders = penalty / log_n * (0.5 if trend else 1.0)  # lines can follow any curve
        cost += k * (penalty + 1 + 20 / self.n) - orders * math.lgamma(k + 1)
        return Trial(cost + trend * len(self.columns) * log_n, trend, changes, noises)

    def best(self, trend: bool) -> Trial:
        """The best of the ladder, and then of searches at the variance that the best one leaves."""
        trials, tried = [whole := self.judged((), trend)], list[tuple[Floats, Trial]]()

        def attempt(variances: Floats) -> Trial:
            for others, trial in tried:
                if np.allclose(variances, others, rtol=0.1, atol=0):
                    return trial
            changes = self.search(variances, trend, self.penalty(trend))
            known = [trial for trial in trials if trial.changes == changes]
            trials.append(known[0] if known else self.judged(changes, trend))
            tried.append((variances, trials[-1]))
            return trials[-1]

        last = whole
        for rung in range(_RUNGS):
            trial = attempt(variances := np.minimum(self.finest * 4**rung, _long_runs(whole)))
            steady = (
                len(trial.changes) == len(last.changes) and (_long_runs(trial) <= variances).all()
            )
            if steady or not trial.changes:  # the ladder has passed the noise
                break
            last = trial
        else:
            attempt(np.array([noise.variance / 4 for noise in whole.noises]))
        for _ in range(_POLISHES):
            attempt(_long_runs(_shortest(trials)))
        return _shortest(trials)

    def wandering(self, trial: Trial) -> list[bool]:
        """For each column, whether its segments are too short to show that its noise returns.

        Short lines can follow any curve, and many short levels any walk, so they are in doubt even
        if they leave no memory.
        """
        k = len(trial.changes)

        def wanders(noise: Noise, uncut: Noise, column: Column) -> bool:
            flexible = k > 0 if trial.trend else k >= 5 and uncut.memory > 0.9
            returns = noise.n / (k + 1) * (1 - noise.memory) >= _RETURNS[trial.trend or k == 0]
            exact = noise.variance <= 1e3 * column.floor
            return (flexible or noise.memory > 0.5) and not (returns or exact)

        return list(map(wanders, trial.noises, self.judged((), False).noises, self.columns))

    def turns(self, steady: Trial, wandering: list[bool]) -> Trial:
        """Lines that each explain a large share of the variance about one line.

        A jump that dwarfs the innovations would hide all else, so then the share is taken anew.
        """
        base, seen = self.judged((), trend=True), min(self.n, _GLANCE)
        penalty = (len(self.columns) + 0.5) * math.log(seen)
        for _ in range(_REBASES):
            spreads = [noise.variance * self.n / seen for noise in base.noises]
            variances = np.where(wandering, spreads, _long_runs(steady))
            trial = self.judged(self.search(variances, True, penalty), trend=True)
            pairs = zip(trial.noises, base.noises, strict=True)
            if all(4 * now.surprise > then.surprise for now, then in pairs):
                break
            base = trial
        return trial

    def choice(self) -> tuple[Trial, bool]:
        """The reading of the series, and whether it wanders."""
        best = _shortest([self.best(trend=False), self.best(trend=True)])
        wandering = self.wandering(best)
        return (self.turns(best, wandering), True) if any(wandering) else (best, False)


def _coarse_cuts(problem: Problem[Any, Any, Any], stride: int, progress: Progress) -> list[int]:
    """Search every ``stride``-th item, and then move each cut to its best place among them all.

    Under a variance far above that of neighbours, nearby cuts all but tie, and none can be pruned.
    """
    items, criterion = np.asarray(problem.series.without_gaps), Penalty(problem.penalty / stride)
    thin = problem_of("auto_segment", items[::stride], problem.model, criterion, None, 4, None)
    ends = [0, *(stride * cut for cut in best_cuts(thin, progress)), len(items)]
    for i in range(1, len(ends) - 1):
        start, stop = ends[i - 1], ends[i + 1]
        ends[i] = start + int(np.argmin(heads(problem, start, stop) + tails(problem, start, stop)))
    return ends[1:-1]


def _long_runs(trial: Trial) -> Floats:
    return np.array([noise.long_run for noise in trial.noises])
