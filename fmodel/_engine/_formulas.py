"""A block's costs: a built-in family's formulas, or those of a user's ``exponential_family``."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias

import numpy as np

from fmodel._engine._arithmetic import log
from fmodel.core import Floats, Theta

Cost: TypeAlias = Callable[[Floats, Floats], Floats]
"""``cost(s, constants)``: the least ``-ll`` over all thetas, for a state with n > 0.

``s[i]`` is a field: a number in compiled code, and a vector under NumPy (see ``_arithmetic``).
It must also return for an empty state or one of NaN, though what it returns is not used.
"""

EvidenceCost: TypeAlias = Callable[[Floats, Floats, Floats], Floats]
"""``evidence(s, constants, prior)``: ``-log_evidence``, where the prior is a state too."""


@dataclass(frozen=True)
class BuiltinFormulas:
    cost: Cost
    evidence: EvidenceCost
    bound: Cost | None = None
    """For signed states, which no data may have. It must not exceed the least ``-ll``; NaN and
    ``-inf`` are always safe. By default ``cost`` serves. It is only ever compiled."""
    numpy_evidence: EvidenceCost | None = None
    """In place of an ``evidence`` that can take only one state at a time."""
    passes: int = 3
    """Roughly how many NumPy operations the cost takes for each field of a state."""
    users: bool = False

    def costs(self, states: Floats, constants: Floats) -> Floats:
        return self.cost(states, constants)

    def evidence_costs(self, states: Floats, constants: Floats, prior: Floats) -> Floats:
        return (self.numpy_evidence or self.evidence)(states, constants, prior)

    def address(self, evidence: bool) -> int | None:
        from fmodel._engine.kernels import compile_cost, compile_evidence

        if evidence:
            return compile_evidence(self.evidence)
        return compile_cost(self.cost, self.bound or self.cost)

    def seconds(self, width: int) -> tuple[float, float]:
        return 1e-6 * self.passes * width, 1e-9 * self.passes * width


# The costs of a user's ``exponential_family``.
#
# A cost whose functions raise is NaN here, since a search also costs parts that it will never use.
# A learner that needs such a cost works it out from the statistic, and so raises the user's error.

_Cost: TypeAlias = Callable[[Any, Floats, Floats], Any]
"""``cost(n, t, prior)``, of one state. It may change ``t``, and may happen to broadcast."""

_FEW = 12  # states, for which a trial of broadcasting costs more than it can save


@dataclass(frozen=True, eq=False)
class UsersFormulas(Generic[Theta]):
    ll: Callable[[float, Floats, Theta], float]
    mle: Callable[[float, Floats], Theta]
    valid: Callable[[float, Floats], bool] | None
    log_evidence: Callable[[float, Floats], float] | None
    dof: int
    features: int
    items: Floats | None = None
    """The features of the data, on which compiled costs are checked against Python's."""
    users: bool = True

    def cost(self, evidence: bool) -> _Cost:
        """``COST`` or ``EVIDENCE``, as a plain function that numba can compile."""
        ll, mle, log_evidence, dof = self.ll, self.mle, self.log_evidence, self.dof

        def least(n: float, t: Floats, prior: Floats) -> float:
            return -ll(n, t, mle(n, t))

        def laplace(n: float, t: Floats, prior: Floats) -> Any:
            """The prior is Jeffreys', times the likelihood of its imaginary items.

            The evidence is a ratio of two integrals of a likelihood. In the Fisher metric, the
            peak of ``n`` items has the volume ``(2 pi / n) ** (dof / 2)``.
            """
            for i in range(len(t)):
                t[i] += prior[1 + i]
            fit = least(n + prior[0], t, prior) - least(prior[0], prior[1:], prior)
            return fit + dof / 2 * log(1 + n / prior[0])

        if not evidence:
            return least
        return laplace if log_evidence is None else lambda n, t, prior: -log_evidence(n, t)

    def costs(self, states: Floats, constants: Floats) -> Floats:
        return _each(self.cost(False), states, states)

    def evidence_costs(self, states: Floats, constants: Floats, prior: Floats) -> Floats:
        priors = np.broadcast_to(prior.T, states.T.shape).T
        return _each(self.cost(True), states, priors)

    def address(self, evidence: bool) -> int | None:
        from fmodel._engine.kernels import compile_family

        cost, states = self.cost(evidence), _few_states(self.items, self.features)
        prior = states[:, :1].sum(axis=1)  # the state of any real items will do
        with np.errstate(all="ignore"):
            expected = _each(cost, states, np.broadcast_to(prior, states.T.shape).T)
        return compile_family(cost, None if evidence else self.valid, states, prior, expected)

    def seconds(self, width: int) -> tuple[float, float]:
        # A third of the true time: compiling, anew in each process, must save that much more.
        return 5e-6, 7e-7


def _few_states(items: Floats | None, features: int) -> Floats:
    """The states of the first few items, of each quarter of them, and of them all."""
    parts = [] if items is None else [items[:10], *np.array_split(items, 4), items]
    states = [[len(part), *part.sum(axis=0)] for part in parts if len(part)]
    return np.array(states, dtype=np.float64).reshape(-1, features + 1).T.copy()


def _each(cost: _Cost, states: Floats, priors: Floats) -> Floats:
    costs, used = np.zeros(states.shape[1:]), states[0] > 0
    states, priors = states[:, used], priors[:, used]

    def or_nan(j: int) -> float:
        with suppress(Exception):
            return float(cost(float(states[0, j]), states[1:, j].copy(), priors[:, j]))
        return math.nan

    def together() -> object:
        return cost(states[0].copy(), states[1:].copy(), priors)

    costs[used] = broadcast_or_loop(
        together, or_nan, np.vstack([states[0], states[1:4] / states[0]])
    )
    return costs


def broadcast_or_loop(
    together: Callable[[], object], alone: Callable[[int], float], features: Floats
) -> Floats:
    """A user's function of each column of features, which may or may not broadcast.

    It is tried on all the columns together. That stands if it agrees at the extreme ones, and is
    finite everywhere: NumPy gives an infinity where Python would raise.
    """
    if (count := features.shape[1]) > _FEW:
        with suppress(Exception), np.errstate(all="ignore"):  # a real bug is raised in the loop
            found = np.asarray(together(), dtype=np.float64)
            checked = list({0, *features[:4].argmin(axis=1), *features[:4].argmax(axis=1)})
            same = np.allclose(found[checked], list(map(alone, checked)), rtol=1e-12, atol=0)
            if same and found.shape == (count,) and np.isfinite(found).all():
                return found
    return np.array(list(map(alone, range(count))), dtype=np.float64)
