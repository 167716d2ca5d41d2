"""The posterior over all segmentations (Fearnhead, 2006).

It is the plain dynamic programme with a soft minimum. A segment costs ``-log_evidence`` plus the
log of the odds against a change. A pass from each end then weighs all that have a change at ``t``.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import pairwise
from typing import Generic, cast

import numpy as np

from fmodel._engine import EVIDENCE, Stack, rows_of, stack, worth_compiling
from fmodel.changepoint._index import Index
from fmodel.changepoint._partition import dynamic_programme, soft_minimum
from fmodel.changepoint._problem import Problem, problem_of
from fmodel.changepoint._segment import best_cuts
from fmodel.core import (
    Batch,
    DataError,
    Evidence,
    Fitted,
    Floats,
    Ints,
    LimitError,
    Mergeable,
    Merging,
    Progress,
    S,
    Theta,
    X,
    fallible,
    reporter,
    require_capability,
)
from fmodel.core._batches import take
from fmodel.core._support import proper_fraction, read_only, whole_number

MOST_PAIRS = 10**10
"""Of a start and an end between the same two clear changes. Each pass costs every such pair."""
_WITHOUT_STACK = 1000  # times as long, or more, is what a pair takes for a model that has no stack

_NEGLIGIBLE = 25.0
"""Nats. A start is dropped when it is so far behind, beyond what two changes could win back."""
_SETTLED = 0.1
"""The rate is fitted until one more step of EM would change it by less than this share."""
_MOST_STEPS = 30
_MOST_TRIED = 32  # segments, for the first guess at the rate
_STEP_SECONDS = 1e-4  # what a step takes without compiled code, less what compiling would add


@dataclass(frozen=True, eq=False, repr=False)
class ChangePosterior(Generic[Theta, S]):
    """How probable each segmentation of a series is.

    Attributes:
        probabilities: For each position, that a segment starts there. The first is 0.
        log_evidence: Of the series, averaged over all segmentations and all their thetas.
        rate: The prior probability of a change before each item, as given or as fitted.
        model: As calibrated on the data, with the prior that was used.
        index: One label a position.
    """

    probabilities: Floats
    log_evidence: float
    rate: float
    model: Fitted[object, Theta, S]
    index: Index
    _items: Batch[object] = field(kw_only=True)
    _totals: Floats = field(kw_only=True)
    _firsts: Ints = field(kw_only=True)
    _positions: Ints = field(kw_only=True)

    def __repr__(self) -> str:
        expected, size = self.probabilities.sum(), len(self.probabilities)
        return f"<a posterior that expects {expected:.3g} changes in {size:,} items>"

    def sample(self, size: int, seed: int = 0) -> list[tuple[int, ...]]:
        """Independent draws of the changes. Each is drawn backwards, a segment at a time."""
        rng = np.random.default_rng(whole_number("seed", seed, least=0))
        items = stack(self._items, self.model)
        stops = np.full(whole_number("size", size, least=0), len(items))
        changes: list[list[int]] = [[] for _ in stops]
        while stop := int(stops.max(initial=0)):
            first, waiting = int(self._firsts[stop]), np.flatnonzero(stops == stop)
            ways = self._totals[first:stop] + _costs(items, first, stop)
            chances = np.exp(soft_minimum(ways) - ways)
            stops[waiting] = first + rng.choice(len(ways), len(waiting), p=chances / chances.sum())
            for i in waiting[stops[waiting] > 0].tolist():
                changes[i].append(int(self._positions[stops[i]]))
        return [tuple(reversed(own)) for own in changes]


def _costs(items: Stack[Theta, S], first: int, stop: int) -> Floats:
    """``-log_evidence`` of the segment from each start, from ``first`` on, to this stop."""
    return items[first:stop][::-1].running().costs(Evidence())[::-1]


def _passes(
    problem: Problem[X, Theta, S], items: Stack[Theta, S], step: int, report: Callable[[int], None]
) -> Callable[[float], tuple[Floats, Ints]]:
    """``dynamic_programme`` at any price: forward if the step is 1, and backward if it is -1.

    Costs do not depend on the price, so those of a model without a stack are kept between passes.
    """
    n, form = len(items), problem.path.form
    costs = lru_cache(0 if form else n)(partial(_costs, items[::step]))
    form = rows_of(form, slice(None, None, step)) if form else None

    def at(price: float) -> tuple[Floats, Ints]:
        margin = _NEGLIGIBLE + 2 * max(price, 0) + problem.model.dof * math.log(n)
        if form and worth_compiling(n * _STEP_SECONDS) and (packed := form.packed(EVIDENCE)):
            from fmodel.changepoint._kernels._posterior import compiled_totals

            totals, firsts = compiled_totals(packed, price, margin, report)
            return totals - np.append(0.0, form.log_bases().cumsum()), firsts
        return dynamic_programme(
            n, lambda first, t: costs(first, t) + price, soft_minimum, report, margin
        )

    return at


@fallible
def change_posterior(
    data: Batch[X],
    model: Merging[X, Theta, S],
    *,
    rate: float | None = None,
    index: Batch[object] | None = None,
    progress: Progress | None = None,
) -> ChangePosterior[Theta, S]:
    """The probability of a change at each position, under a ``Bayesian`` model.

    A change falls before each item with probability ``rate``. By default that is fitted, and so is
    the prior unless the model is already calibrated. A segment may be of one item. The time grows
    with the length of the series times that of a segment.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> found = run(change_posterior([1, 0, 2, 1, 0, 14, 9, 12, 8, 11], Poisson(), rate=0.1))
    >>> int(found.probabilities.argmax()), found.sample(1)
    (5, [(5,...)])
    """
    rate = None if rate is None else proper_fraction("rate", rate)
    require_capability(model, Mergeable, "change_posterior")
    problem = problem_of("change_posterior", data, model, Evidence(), None, 1, index)
    series, n = problem.series, problem.series.n
    most = MOST_PAIRS / (1 if problem.path.form else _WITHOUT_STACK)
    needed = rate is None or problem.fits_prior or n * n > most
    cuts = problem.clear_cuts(best_cuts) if needed else []
    if (pairs := np.square(np.diff([0, *cuts, n]), dtype=np.float64).sum() / 2) > most:
        raise LimitError(
            f"the series has so few clear changes that its posterior takes {pairs:.1g} steps, and "
            f"the limit is {most:.0g}; sum or average the items in blocks, or use segment"
        )
    problem = problem.fitted_to(cuts) if problem.fits_prior else problem
    fitted = cast("Fitted[object, Theta, S]", problem.model)
    items = stack(series.counted, fitted)
    guess, report = rate or _first_rate(items, cuts), reporter(progress)
    forward = _passes(problem, items, 1, lambda t: report(t, 2 * n))
    backward = _passes(problem, items, -1, lambda t: report(n + t, 2 * n))
    for _ in range(_MOST_STEPS):
        used, price = guess, math.log1p(-guess) - math.log(guess)
        (heads, firsts), (tails, _) = forward(price), backward(price)
        if not math.isfinite(heads[n]):
            raise DataError(f"the series has the evidence {-heads[n]}; check the model's prior")
        chances = np.exp(heads[n] - heads - tails[::-1])[1:n].clip(max=1)
        guess = (float(chances.sum()) + 0.5) / n  # under Jeffreys' prior on the rate
        if rate is not None or abs(math.log(guess / used)) < _SETTLED:
            break
    positions = np.arange(n) if series.kept is None else series.kept
    probabilities = np.zeros(len(series.items))
    probabilities[positions[1:]] = chances
    return ChangePosterior(
        read_only(probabilities, np.float64),
        float(price - heads[n] + (n - 1) * math.log1p(-used)),
        used,
        fitted,
        series.index,
        _items=take(series.counted, np.arange(n)),
        _totals=heads,
        _firsts=firsts,
        _positions=positions,
    )


def _first_rate(items: Stack[Theta, S], cuts: Sequence[int]) -> float:
    """From the clear cuts, and the chance of one more in each segment. EM seldom moves it."""
    rate, spans = (len(cuts) + 0.5) / len(items), list(pairwise([0, *cuts, len(items)]))
    costs = (items[a:b].cuts(Evidence()) for a, b in spans[:: 1 + len(spans) // _MOST_TRIED])
    against = np.array([soft_minimum(own[1:-1]) - own[0] for own in costs]) - math.log(rate)
    more = len(spans) * float(np.exp(-np.logaddexp(0, against)).mean())
    return rate + more / len(items)
