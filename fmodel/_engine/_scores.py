"""Scores as a local statistic, for a model that has no fixed one.

An item's *score* is the gradient of its ``lpr`` at a fitted theta. In units in which the scores
have mean 0 and covariance 1, n items whose scores sum to ``G`` gain about ``|G|**2 / 2n`` nats from
a fit of their own (Zeileis, Hothorn and Hornik 2008). That is the gain of a Gaussian's mean, so a
stack of scores proposes cuts at the speed of arrays, and real fits confirm the best few.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic

import numpy as np

from fmodel._engine._float_form import COST, EVIDENCE, SUMS, Block, BlockPrior, FloatForm
from fmodel._engine._formulas import BuiltinFormulas
from fmodel._engine._layouts import UNFIT
from fmodel._engine._objective import Objective
from fmodel._engine._path import stack_of
from fmodel._engine._stack import Stack
from fmodel.core import (
    Batch,
    DataError,
    Family,
    Floats,
    Ints,
    ModelType,
    S,
    Theta,
    X,
    bayesian,
    describe,
    lprs_of,
    starting_from,
)
from fmodel.core._batches import Items, take

_CHANGE = 1e-4  # nats; a finite difference changes a typical lpr by about this much
_PRIOR_ITEMS = 2.0
_FITTED_ITEMS, _MOST_TRIES = 1000, 6
"""Scores guess worse among fewer items, so more cuts are tried: as many as hold so many items."""
_MARGIN = 2.0  # nats; a line is not tried if it seems worse by this, and half the best gain


@dataclass(frozen=True, eq=False)
class Scores(Generic[X, Theta]):
    """Gives any items their scores at one theta. It is made by ``scores_at``."""

    model: ModelType[X, Theta, Any]
    theta: Theta
    nudged: tuple[Theta, ...]
    """Thetas that each differ a little from ``theta`` in one number."""
    centre: Floats
    whitening: Floats

    def of(self, xs: Batch[X]) -> Floats:
        """A row for each item. Over the fitted items they have mean 0 and covariance 1.

        There are at most ``dof`` columns. The row of an item that theta rules out is not finite.
        """
        with np.errstate(all="ignore"):
            lprs = np.array([lprs_of(self.model, own, xs) for own in (self.theta, *self.nudged)])
            return np.asarray((lprs[1:] - lprs[0]).T @ self.whitening - self.centre)


def scores_at(
    model: ModelType[X, Theta, S], theta: Theta, xs: Batch[X], weights: Floats | None = None
) -> Scores[X, Theta] | None:
    """The scores of any model at a theta that was fitted to these items.

    It needs only ``lprs``, and theta as numbers. It is None if theta is not made of numbers, or if
    no small change in them tells the items apart.

    >>> from fmodel.models import Poisson
    >>> xs = [1, 1, 1, 5, 5, 5]
    >>> scores = scores_at(Poisson(), 3.0, xs).of(xs)
    >>> int(score_stack(scores).cuts().argmin())
    3
    """
    said = describe(model)
    shares = np.full(len(xs), 1 / len(xs)) if weights is None else weights / weights.sum()
    try:
        numbers = list(said.numbers(theta).values())
    except (TypeError, ValueError):
        return None
    lprs, nudged, changes = lprs_of(model, theta, xs), [], []
    for j, x in enumerate(numbers):
        step = _CHANGE * (abs(x) or 1.0)
        for _ in range(8):  # the step must suit the number's units, and may have to leave a bound
            size = math.inf
            with suppress(*UNFIT, TypeError), np.errstate(all="ignore"):
                other = said.with_numbers(theta, [*numbers[:j], x + step, *numbers[j + 1 :]])
                change = np.where(shares > 0, lprs_of(model, other, xs) - lprs, 0.0)
                size = math.sqrt(shares @ change**2)
            if _CHANGE / 1000 < size < 100 * _CHANGE:
                nudged.append(other)
                changes.append(change / _CHANGE)
                break
            step *= min(_CHANGE / (size or 1e-300), 1000) if size < math.inf else -0.1
    matrix = np.reshape(changes, (-1, len(xs)))
    apart = matrix - (means := matrix @ shares)[:, None]
    units = 1 / np.sqrt(matrix**2 @ shares)
    variances, axes = np.linalg.eigh(apart * shares @ apart.T * np.outer(units, units))
    if not (kept := variances > 1e-8).any():
        return None
    whitening = units[:, None] * axes[:, kept] / np.sqrt(variances[kept])
    return Scores(model, theta, tuple(nudged), means @ whitening, whitening / _CHANGE)


def dispersion_of(model: Family[X, Theta, S], xs: Batch[X], weights: Floats) -> float:
    """The variance of the items' scores over what the model expects: Takeuchi's trace over ``dof``.

    With the weights tilted along a score, it is what a new fit gains over what the scores promise.
    """
    ratios = []
    with suppress(DataError):  # the items may have no mle
        theta = model.mle(model.weighted_ss(xs, weights))
        for z in local.of(xs).T if (local := scores_at(model, theta, xs, weights)) else ():
            s = model.weighted_ss(xs, weights * (1 + (tilt := 0.5 / abs(z).max()) * z))
            gain = model.ll(s, starting_from(model, theta).mle(s)) - model.ll(s, theta)
            ratios.append(2 * gain / (tilt**2 * weights.sum()))
    return float(np.mean(ratios or [1.0]))


def _cost(s: Any, constants: Floats) -> Any:
    squares = 0.0 * s[0]
    for i in range(1, len(s)):
        squares = squares + s[i] * s[i]
    return -squares / (2 * s[0])


def _evidence_cost(s: Any, constants: Floats, prior: Any) -> Any:
    fit = _cost(s, constants) * s[0] / (s[0] + _PRIOR_ITEMS)
    return fit + constants[0] / 2 * np.log1p(s[0] / _PRIOR_ITEMS)


_FORMULAS = BuiltinFormulas(_cost, _evidence_cost, passes=4)


def score_form(scores: Floats) -> FloatForm[Floats, Floats]:
    """The layout of ``score_stack``."""
    count, prior = scores.shape[1], np.zeros(1 + scores.shape[1])
    block = Block(SUMS, scores, 1 + count, _FORMULAS, [count], None, BlockPrior(prior, prior, 0.0))
    return FloatForm((block,), mle=lambda state: state[1:] / state[0], state=lambda s: s)


def score_stack(scores: Floats) -> Stack[Floats, Floats]:
    """An entry costs minus what its items would gain from a fit of their own, to second order.

    Under ``Evidence()`` it also pays for the parameters. Its theta is its items' mean score.
    """
    return stack_of(score_form(scores), None)


@dataclass(frozen=True, eq=False)
class Fit(Generic[X, Theta, S]):
    """What some items really cost as one part, and the theta at which to take their scores."""

    objective: Objective[X, Theta, S]
    s: S

    @cached_property
    def theta(self) -> Theta:
        model, averaged = self.objective.model, self.objective.what == EVIDENCE
        return bayesian(model).posterior_mean(self.s) if averaged else model.mle(self.s)

    @cached_property
    def cost(self) -> float:
        if self.objective.what == COST:
            return -self.objective.model.ll(self.s, self.theta)
        return self.objective.cost(self.s)

    @property
    def near(self) -> Objective[X, Theta, S]:
        """The objective whose fits start from this theta."""
        return replace(self.objective, model=starting_from(self.objective.model, self.theta))


def confirmed(
    objective: Objective[X, Theta, S],
    items: Items[X],
    weights: Floats | None,
    orders: Ints,
    guesses: Floats,
    prices: Floats,
    *,
    thorough: bool = True,
) -> dict[tuple[int, int], tuple[Fit[X, Theta, S], Fit[X, Theta, S]]]:
    """Real fits of both sides of the most promising cuts, by their line and their place in it.

    ``orders`` has a line for each order of the items, and ``guesses`` roughly what a cut after
    each place adds to the cost, which is infinite where no cut is allowed. Each line has a price.

    Far from theta, scores place a cut only roughly. So the best cut so far is moved to where its
    two thetas fit their sides best, until that gains no more. Nor can scores tell what a handful of
    items gain, so a ``thorough`` search of few items also tries the cuts at each line's ends.
    """
    found: dict[tuple[int, int], tuple[Fit[X, Theta, S], Fit[X, Theta, S]]] = {}
    tried, tries = set(), min(1 + _FITTED_ITEMS // len(items), _MOST_TRIES)

    def fit(side: Ints) -> Fit[X, Theta, S]:
        model: Any = objective.model
        xs = take(items, side)
        s = model.ss(xs) if weights is None else model.weighted_ss(xs, weights[side])
        if not math.isfinite((own := Fit(objective, s)).cost):
            raise DataError("the side has no finite cost")
        return own

    def cost(cut: tuple[int, int]) -> float:
        return found[cut][0].cost + found[cut][1].cost + float(prices[cut[0]])

    def confirm(line: int, costs: Floats, count: int) -> None:
        for place in np.argpartition(costs, min(count, len(costs) - 1))[:count].tolist():
            if costs[place] < math.inf and (line, place) not in tried:
                tried.add((line, place))
                with suppress(DataError):  # a side that has no fit is not proposed
                    found[line, place] = (
                        fit(orders[line, : place + 1]),
                        fit(orders[line, place + 1 :]),
                    )

    bests = guesses.min(axis=1) + prices
    for rank, line in enumerate(bests.argsort(kind="stable")[: tries + 1].tolist()):
        if bests[line] <= bests.min() + _MARGIN + abs(guesses.min()) / 2:
            confirm(line, guesses[line], max(tries >> rank, 1))
    for line in range(len(orders)) if thorough and tries == _MOST_TRIES else ():
        places = np.where(guesses[line] < math.inf, np.arange(len(items)), math.nan)
        confirm(line, np.minimum(places, len(items) - 2 - places), 4)
    settled = None
    while found and (best := min(found, key=cost)) != settled:
        settled, order = best, orders[best[0]]
        with np.errstate(all="ignore"):
            yes, no = (-lprs_of(objective.model, side.theta, items) for side in found[best])
            yes, no = (yes, no) if weights is None else (yes * weights, no * weights)
            bounds = yes[order].cumsum() + np.append(no[order][:0:-1].cumsum()[::-1], 0.0)
        confirm(best[0], np.where(guesses[best[0]] < math.inf, bounds, math.inf), tries)
    return found
