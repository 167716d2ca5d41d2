"""What ``Categorical`` and ``Multinomial`` share, whose theta is the shares of some categories.

The usual prior is a Dirichlet, under which a rare category's share varies far more, for its size,
than a common one's. Words do not behave so. A fitted prior therefore breaks a stick (Connor and
Mosimann): each category takes a beta share of itself and all the commoner ones, and the log-odds of
every share have about the variance ``1 / shape``. So each rate is nearly a gamma of that shape.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fmodel._engine import (
    MOST_ITEMS,
    BuiltinFormulas,
    State,
    lgamma,
    log_beta,
    singular,
    where,
    xlogy,
)
from fmodel.core import Floats, Ints, Theta, X_contra
from fmodel.models.families._coded_family import CodedFamily
from fmodel.models.families._prior import (
    CLASS_WEIGHTS,
    ROOT_SHARE,
    Prior,
    best_factors,
    centre_cost,
)
from fmodel.models.statistics import E

_CELLS = 2**11  # of parts by categories, from which the shape is estimated


def total_of(s: State) -> Floats:
    total = s[1]
    for i in range(2, len(s)):
        total = total + s[i]
    return total


def cost(s: State, constants: Floats) -> Floats:
    """``-ll`` at the mle, which is each category's share of the total."""
    total = total_of(s)
    nats = -xlogy(s[1], s[1] / total)
    for i in range(2, len(s)):
        nats = nats - xlogy(s[i], s[i] / total)
    return nats


def bound(s: State, constants: Floats) -> Floats:
    """Pruning subtracts states, and one with a total below 0 has no least ``-ll``."""
    return where(total_of(s) > 0, cost(s, constants), -math.inf)


def dirichlet_cost(s: State, constants: Floats, prior: State) -> Floats:
    """``-log_evidence`` under a Dirichlet prior whose mean is the prior's shares."""
    weight = constants[-1] / total_of(prior)
    nats = lgamma(constants[-1] + total_of(s)) - lgamma(constants[-1])
    for i in range(1, len(s)):
        nats = nats - (lgamma(weight * prior[i] + s[i]) - lgamma(weight * prior[i]))
    return nats


def numpy_dirichlet_cost(s: State, constants: Floats, prior: State) -> Floats:
    """``dirichlet_cost`` with no loop over the categories, of which there may be thousands."""
    seen, expected, weight = np.asarray(s)[1:].T, np.asarray(prior)[1:].T, constants[-1]
    imagined = expected * (weight / expected.sum(axis=-1, keepdims=True))
    gained = (lgamma(imagined + seen) - lgamma(imagined)).sum(axis=-1)
    return np.asarray(lgamma(weight + seen.sum(axis=-1)) - lgamma(weight) - gained).T


def stick_cost(own: Floats, commoner: Floats, odds: Floats, shape: Floats) -> Floats:
    """``-log_evidence`` of a category's count against the commoner ones', at these prior odds."""
    a, b = shape * (1 + odds), shape * (1 + 1 / odds)
    return log_beta(a, b) - log_beta(a + own, b + commoner)


def sticks_cost(s: State, constants: Floats, prior: State) -> Floats:
    """``-log_evidence`` under a fitted prior. The constants list the commonest category first."""
    seen, expected, nats = s[1 + int(constants[0])], prior[1 + int(constants[0])], 0 * s[0]
    for place in range(1, len(s) - 1):
        i = 1 + int(constants[place])
        nats = nats + stick_cost(s[i], seen, prior[i] / expected, constants[-1])
        seen, expected = seen + s[i], expected + prior[i]
    return nats


def numpy_sticks_cost(s: State, constants: Floats, prior: State) -> Floats:
    """``sticks_cost`` with no loop over the categories, of which there may be thousands."""
    order = 1 + np.array(constants[:-1], np.intp)
    seen, expected = np.asarray(s)[order].T, np.asarray(prior)[order].T
    odds = expected[..., 1:] / expected[..., :-1].cumsum(axis=-1)
    costs = stick_cost(seen[..., 1:], seen[..., :-1].cumsum(axis=-1), odds, constants[-1])
    return np.asarray(costs.sum(axis=-1).T)


_DIRICHLET = BuiltinFormulas(cost, dirichlet_cost, bound, numpy_dirichlet_cost, passes=4)
_STICKS = BuiltinFormulas(cost, sticks_cost, bound, numpy_sticks_cost, passes=4)


def best_shape(seen: Floats, odds: Floats) -> float:
    """The shape of greatest evidence for a row of counts from each part, the commonest first.

    Many categories are sampled, more thinly as they get rarer, and each stands for its neighbours.
    """
    totals, used = seen.cumsum(axis=1), max(int(seen.any(axis=0).sum()), 2)
    some = np.unique(np.geomspace(1, used - 1, max(_CELLS // len(seen), 64)).round().astype(int))
    own, commoner, odds = seen[:, None, some], totals[:, None, some - 1], odds[some - 1]

    def cost(shapes: Floats) -> Floats:
        nats = stick_cost(own, commoner, odds, shapes.T).sum(axis=0)
        nats += centre_cost(np.maximum(shapes.T, 1) * (2 + odds + 1 / odds), own + commoner)
        return np.asarray(nats @ np.diff(some, append=used))

    return float(best_factors(cost, 1)[0])


@dataclass(frozen=True, repr=False)
class SharesFamily(CodedFamily[X_contra, Theta, E]):
    """Its statistic holds a count for each category. A fitted prior's one weight is its shape."""

    _prior_items, _root_share = CLASS_WEIGHTS[0], ROOT_SHARE

    @abstractmethod
    def _counts(self, s: E) -> Floats: ...

    @property
    def _formulas(self) -> BuiltinFormulas:
        return _STICKS if self._is_fitted else _DIRICHLET

    def _worth(self, s: E) -> float:
        return float(self._counts(s).sum())

    def _standard_errors(self, s: E, theta: Theta) -> Floats:
        if not (total := self._worth(s)):
            raise singular("no category has a count")
        shares = self._counts(s) / total
        return np.asarray(np.sqrt(shares * (1 - shares) / total))

    def _posterior_shares(self, s: E) -> Floats:
        seen, (weight,) = self._counts(self._own(s)), self._weights
        if not self._is_fitted:
            return (weight * self._expected + seen) / (weight + float(seen.sum()))
        (order, odds), shares = self._sticks, np.empty(len(seen))
        own = seen[order]
        a, b = weight * (1 + odds) + own[1:], weight * (1 + 1 / odds) + own[:-1].cumsum()
        shares[order] = np.append(1.0, a / (a + b) * (1 + a / b).cumprod())
        return shares / float(shares.sum())

    def _fitted_prior(self, prior: Prior[E], parts: Sequence[E]) -> Prior[E]:
        order, odds = self._sticks
        seen = np.array([self._counts(s)[order] for s in parts])
        seen *= MOST_ITEMS / np.maximum(seen.sum(axis=1, keepdims=True), MOST_ITEMS)
        return Prior(prior.imagined, prior.imagined, (best_shape(seen, odds) if len(odds) else 1,))

    @cached_property
    def _expected(self) -> Floats:
        counts = self._counts(self._required_prior("posterior_mean").imagined)
        return counts / float(counts.sum())

    @cached_property
    def _sticks(self) -> tuple[Ints, Floats]:
        """The categories from the commonest down, and each later one's odds on those before it."""
        order = np.argsort(-self._expected, kind="stable")
        return order, self._expected[order[1:]] / self._expected[order[:-1]].cumsum()

    @property
    def _constants(self) -> Sequence[float]:
        return self._sticks[0].tolist() if self._is_fitted else []
