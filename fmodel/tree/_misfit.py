"""Trees of a model that does not fit, such as a Poisson of counts that vary too much.

Such a model takes noise for evidence. If the residuals show that, the evidence is divided by a
*dispersion*, as a quasi-likelihood is, and held-out rows choose the dispersion.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count, repeat
from typing import Any

import numpy as np

from fmodel._engine import UNFIT, FloatForm, Stack, dispersion_of, stack_of
from fmodel.core import (
    CapabilityError,
    Estimable,
    Family,
    Floats,
    Ints,
    Iterative,
    ModelType,
    S,
    Theta,
    X,
    means_of,
)
from fmodel.core._batches import take
from fmodel.tree._growth import Pruning
from fmodel.tree._input import Examples
from fmodel.tree._level import Lines

_FOLDS = 3
_HELD_OUT = 4000  # once so many rows have been held out, no further fold is grown
_MILD = 1.4  # a misfit that changes few splits; its standard error is about 1.5 / sqrt(n)
_NUDGE = 1e-3  # the weight that a row adds to a node, as a share of the node's
_GROUP = 12  # a node of so few rows is not parted, since its leaves would have no residuals
_SLACK = 0.002
"""Trees whose held-out R² is this near the best are judged by their density, so that a change in
spread alone is still found."""


def best_dispersion(
    examples: Examples[X],
    model: Estimable[X, Theta, S],
    form: FloatForm[Theta, S] | None,
    lines: Lines,
    grown: Pruning,
    sizes: Sequence[int],
    regrown: Callable[[Floats, int], Pruning],
) -> tuple[float, int]:
    """The dispersion, and the best of these least sizes of a leaf: 1 and the first, if it fits.

    ``regrown`` grows the tree anew, with other weights and another least size.
    """
    searched = model if isinstance(model, Iterative) and isinstance(model, Family) else None
    if searched is None and form is None:
        return 1.0, sizes[0]  # each row would cost several whole fits
    weights, n = examples.counts, float(examples.counts.sum())
    groups, mild = grown(2.0).leaf_of(min(_GROUP, n / 8)), _MILD + 1.5 / math.sqrt(n)
    if searched is not None:  # its trees are too slow to grow again, so no rows are held out
        parts = (np.flatnonzero(groups == group) for group in range(groups.max() + 1))
        own = (
            weights[p].sum() * dispersion_of(searched, take(examples.items, p), weights[p])
            for p in parts
        )
        # The groups have fitted some of the noise. In simulations of counts, the excess over 1
        # left false leaves in three trees of eight, and twice that excess in one.
        return (2 * misfit - 1 if (misfit := float(sum(own)) / n) > mild else 1.0), sizes[0]
    assert form is not None
    items = stack_of(form, model)
    if not (misfit := _misfit(items, weights, groups, model.dof)) > mild:
        return 1.0, sizes[0]
    keys = [next(_surprises(items, weights, np.zeros(len(items), int))), *lines.ranks]
    folds = _folds(weights, keys)[: math.ceil(_HELD_OUT * _FOLDS / n)]

    first = round(2 * math.log2(misfit))  # it is what theory asks for, before any search for cuts

    def trials(size: int) -> Iterator[tuple[float, float, float, int]]:
        """The held-out error and nats of each dispersion, up to one that leaves no split."""
        prunings, losses = [regrown(weights - held, size) for held in folds], {}
        for dispersion in (2 ** (step / 2) for step in count(first)):
            leaves = [pruned(dispersion).leaf_of() for pruned in prunings]
            pairs = zip(folds, leaves, strict=True)
            losses[dispersion] = sum(_losses(examples, model, items, *pair) for pair in pairs)
            if not np.any(leaves):
                break
        errors, nats = np.nan_to_num(list(losses.values()), nan=np.inf).T / folds.sum()
        errors = np.convolve(np.pad(errors, 1, "edge"), np.ones(3) / 3, "valid")  # to damp noise
        return zip(errors, nats, losses, repeat(size))

    errors, nats, dispersions, least = zip(*chain(*map(trials, sizes)), strict=True)
    best = min(np.flatnonzero(errors <= min(errors) + _SLACK), key=nats.__getitem__)
    return dispersions[best], least[best]


def _surprises(items: Stack[Any, Any], weights: Floats, leaves: Ints) -> Iterator[Floats]:
    """What each row adds to its leaf's cost, for each unit of a small weight, and of twice that.

    It tends to ``-lpr``.
    """
    own = items.weighted(weights).grouped(leaves)
    nudges = _NUDGE * np.bincount(leaves, weights)[leaves]
    before, merged, nudge = own.costs()[leaves], own[leaves], items.weighted(nudges)
    for times in (1, 2):
        yield ((merged := merged + nudge).costs() - before) / (times * nudges)


def _misfit(items: Stack[Any, Any], weights: Floats, groups: Ints, dof: int) -> float:
    """The variance of the rows' scores over what the model expects: Takeuchi's trace over ``dof``.

    A row's squared score shows in how fast its group stops being surprised by it. A group whose
    targets are all the same has no residuals, and is left out.
    """
    once, twice = _surprises(items, weights, groups)
    squares = np.bincount(groups, weights * np.nan_to_num(once - twice)) * 2 / _NUDGE / dof
    sizes = np.bincount(groups, weights)
    return float(squares.sum() / max((sizes - dof) @ (squares > _NUDGE * sizes), 1.0))


def _folds(weights: Floats, keys: list[Any]) -> Floats:
    """Each fold's share of each row's weight.

    The rows are sorted and dealt out, with a weighted row as its copies. So neither the order of
    the rows matters, nor whether they are weighted or repeated.
    """
    order, copies, stops = np.lexsort(keys), np.ceil(weights), np.empty(len(weights))
    stops[order] = copies[order].cumsum()
    ends = stops + np.arange(_FOLDS)[:, None]
    return np.asarray((ends // _FOLDS - (ends - copies) // _FOLDS) * (weights / copies))


def _losses(
    examples: Examples[X],
    model: ModelType[X, Theta, S],
    items: Stack[Theta, S],
    held: Floats,
    leaves: Ints,
) -> Floats:
    """Of the held-out rows: the squared error as a share of the variance, and the nats."""
    weights = examples.counts - held
    try:
        means = means_of(model, items.weighted(weights).grouped(leaves).thetas())[leaves]
        targets = np.asarray(examples.items, np.float64).reshape(len(held), -1)
        apart = targets - np.average(targets, axis=0, weights=examples.counts)
        spreads = np.average(apart**2, axis=0, weights=examples.counts)
        errors = np.nan_to_num((targets - means.reshape(targets.shape)) ** 2 / spreads).mean(axis=1)
    except (CapabilityError, TypeError, *UNFIT):  # its items have no mean
        errors = np.zeros(len(held))
    return np.array([errors @ held, next(_surprises(items, weights, leaves)) @ held])
