"""Random draws from the components of a mixture."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fmodel.core import Batch, Family, Ints, Rows, S, Theta, X, sample
from fmodel.core._batches import as_items, take
from fmodel.mixture._em import Parameters


def draws_of(
    family: Family[X, Theta, S], thetas: Sequence[Theta], labels: Ints, rng: np.random.Generator
) -> Batch[X]:
    """For each label in turn, a draw at the theta of that number."""
    sizes = np.bincount(labels, minlength=len(thetas)).tolist()
    draws = _joined([sample(family, *pair, rng) for pair in zip(thetas, sizes, strict=True)])
    return take(as_items(draws), labels.argsort(kind="stable").argsort())


def draws_from(
    family: Family[X, Theta, S], at: Parameters[Theta], size: int, rng: np.random.Generator
) -> Batch[X]:
    sizes = rng.multinomial(size, at.weights / at.weights.sum())
    in_turn = draws_of(family, at.components, np.repeat(np.arange(len(sizes)), sizes), rng)
    return take(as_items(in_turn), rng.permutation(size))


def _joined(batches: Sequence[Any]) -> Any:
    """Batches of one kind, end to end."""
    first = batches[0]
    if isinstance(first, Rows):
        columns = zip(*(batch.columns for batch in batches), strict=True)
        return Rows(first.names, tuple(map(np.concatenate, columns)))
    if isinstance(first, np.ndarray):
        return np.concatenate(batches)
    return [x for batch in batches for x in batch]
