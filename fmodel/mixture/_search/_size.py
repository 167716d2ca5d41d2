"""Choosing the number of components by a criterion."""

import math
from collections.abc import Callable, Iterable, Sequence

from fmodel._engine import (
    COST,
    EVIDENCE,
    MESSAGE,
    Objective,
    objective_of,
    own_prior,
    simplex_code,
    two_part_length,
)
from fmodel.core import Criterion, DataError, Family, Floats, Progress, S, Theta, X
from fmodel.mixture._em import Update
from fmodel.mixture._search._search import Candidate, P, StartSearch

_PATIENCE = 2
"""How many sizes are tried past the best so far."""


def choose_size(
    search: StartSearch[P, Theta, S],
    judge: Callable[[Candidate[P]], tuple[float, P]],
    most: int,
    progress: Progress,
) -> tuple[P, dict[int, float]]:
    """Add components until that has stopped paying. It gives the best start, and each size's cost.

    ``judge`` gives a candidate's cost on all the data, and where the last run should start.
    """
    found, best = search.best(1), 1
    cost, start = judge(found)
    costs = {1: cost}
    for k in range(2, most + 1):
        progress(k - 1, most)
        try:
            found = search.best(k, found.end)
        except DataError:  # every start collapsed
            costs[k] = math.inf
            break
        costs[k], own = (math.inf, start) if found.ties.collapsed else judge(found)
        if costs[k] < costs[best]:
            best, start = k, own
        if k - best == _PATIENCE:
            break
    return start, costs


def _probabilities_cost(objective: Objective[X, Theta, S], counts: Floats) -> float:
    """The nats to state probabilities that are estimated from these expected counts.

    Their prior is Jeffreys' for a message length, and uniform for the evidence.
    """
    k, n = len(counts), float(counts.sum())
    if objective.what == COST:
        return (k - 1) / 2 * math.log(max(n, 1))
    if objective.what == MESSAGE:
        return two_part_length(*simplex_code(k), n, 0.0)
    seen = [count for count in counts.tolist() if count > 0]
    gains = sum(count * math.log(count / n) - math.lgamma(count + 1) for count in seen)
    return max(math.lgamma(n + k) - math.lgamma(k) + gains, 0.0)


def criterion_cost(
    family: Family[X, Theta, S],
    criterion: Criterion,
    thetas: Sequence[Theta],
    at: Update[P, S],
    counts: Iterable[Floats],
) -> float:
    """What the criterion charges for a fit whose probabilities come from these rows of counts.

    A message length or an evidence comes from each component's expected statistic, as if that had
    been observed, and is then corrected by the likelihood of what really was. For the evidence this
    is Cheeseman and Stutz's approximation. Both are lower by ``ln k!``: components have no order.
    """
    objective = objective_of(family, criterion)
    k, model = len(thetas), objective.model
    stated = sum(_probabilities_cost(objective, row) for row in counts)
    prices = objective.first_price(n := max(round(at.n), 1))
    prices += (k - 1) * objective.price(n, stated / (k - 1)) if k > 1 else 0.0
    if objective.what == COST:
        return prices - at.log_likelihood
    pairs = zip(at.statistics(), thetas, strict=True)
    centres = objective.what == EVIDENCE and k > 1
    parts = sum(
        (own_prior(model, s)[1] if centres else objective.cost(s)) + model.ll(s, theta)
        for s, theta in pairs
        if s != model.ss([])
    )
    return prices + parts - math.lgamma(k + 1) - at.log_likelihood
