"""A prior as the statistic of imaginary items, and the search for how many they should be."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic

import numpy as np

from fmodel._engine import MOMENTS, Block
from fmodel.core import Floats
from fmodel.models.statistics import E

# The weights of a prior that calibration made. Stored models rely on them, so they cannot change.

NORMAL_WEIGHTS = 0.5, 8.0
"""The items that a Gaussian prior is worth about the mean, and about the variance. With fewer than
8, the 95% intervals of a tree's small leaves cover less than 90% of new rows."""
CLASS_WEIGHTS = (0.5,)
"""A Dirichlet's total weight. With more, a tree will not part a few rows of two classes."""
RATE_WEIGHTS = (1.0,)
"""The shape of the gamma prior on a rate of counts, which is the events that it is worth."""
ROOT_SHARE = 0.1
"""The share of a discrete prior that stays as calibration left it, however often it is centred
anew, so that an outcome that a node's ancestors lacked keeps a fair probability."""

_MOST_LOG = 14.0  # of a factor; past that the evidence is flat, and rounding would steer the search
_FINEST_STEP = 0.25  # in the log of a weight; the evidence is too flat to fix it more closely


@dataclass(frozen=True)
class Prior(Generic[E]):
    """A prior is the statistic of a few imaginary items, so it is updated as any statistic is."""

    imagined: E
    root: E
    """The prior before any centring."""
    weights: tuple[float, ...] = field(default=(), metadata={"since": 3})
    """What a fitted or a stated prior is worth. Any other has its family's usual weights."""
    stated: bool = field(default=False, metadata={"since": 3})

    def _check(self) -> None:
        if not all(0 < weight < math.inf for weight in self.weights):
            raise ValueError("its weights must be above 0")


def best_factors(cost: Callable[[Floats], Floats], size: int) -> Floats:
    """The factors on some usual values that cost least. ``cost`` takes a column for each trial.

    A factor f also costs ``|ln f| / 2`` nats, so a value that the data cannot fix stays as usual.
    The search tries a step along each axis, and halves the step when none gains.
    """
    moves = np.hstack([np.zeros((size, 1)), np.eye(size), -np.eye(size)])
    logs, step = np.zeros(size), 2.0
    while step >= _FINEST_STEP:
        trials = logs[:, None] + step * moves
        with np.errstate(all="ignore"):
            costs = cost(np.exp(trials)) + np.abs(trials).sum(axis=0) / 2
        costs[~np.isfinite(costs) | (trials > _MOST_LOG).any(axis=0)] = math.inf
        if costs.min() < costs[0] - 0.01:
            logs, step = trials[:, costs.argmin()], step * (1 + (costs.min() < costs[0] - step))
        else:
            step /= 2
    return np.exp(logs)


def centre_cost(weight: Floats, sizes: Floats) -> Floats:
    """The nats for one number of a prior's centre, which is estimated from parts of these sizes.

    Without them the parts would seem more alike than they are (Cox and Reid's adjustment).
    """
    return np.asarray(np.log((1 / (1 / weight + 1 / sizes)).sum(axis=0)) / 2)


def best_prior(
    block: Block, states: Floats, centres: Floats, usual: Sequence[float], unit: float
) -> tuple[list[float], float]:
    """The weights of greatest total evidence for some states, and the factor on the prior's spread.

    ``centres`` are the states of the prior with no spread and with its usual one, at a weight of 1.
    An item has the weight ``unit``.
    """
    narrow, spread = centres[:, :1], centres[:, 1:] - centres[:, :1]
    moments, parts = block.shape == MOMENTS, states.shape[1]
    dof = block.code.dof if block.code else 1
    located = block.items.shape[1] if moments else min(dof, states[1:].any(axis=1).sum())

    def cost(factors: Floats) -> Floats:
        weights = factors[:-1] * np.array(usual)[:, None]
        priors = (narrow + factors[-1] * spread) * (1.0 if moments else weights[0])
        constants = [*block.constants, *weights.repeat(parts, axis=1)]
        trials = np.tile(states, factors.shape[1]), constants, priors.repeat(parts, axis=1)
        costs: Floats = block.formulas.evidence_costs(*trials).reshape(-1, parts).sum(axis=1)  # type: ignore[arg-type]
        sizes = unit * states[0, :, None]
        return costs + located * centre_cost(np.maximum(weights[0], usual[0]), sizes)

    *factors, stretch = best_factors(cost, len(usual) + 1).tolist()
    return [factor * weight for factor, weight in zip(factors, usual, strict=True)], stretch
