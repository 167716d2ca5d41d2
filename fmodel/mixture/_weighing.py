"""The state of the items under a weight for each: the M-step's one pass over the data."""

from collections.abc import Callable

import numpy as np

from fmodel._engine import MOMENTS, TALLY, Block, FloatForm
from fmodel.core import Floats, Theta


def weigher(form: FloatForm[Theta]) -> Callable[[Floats], Floats]:
    """The function from the items' weights to their state."""
    parts = list(map(_block_weigher, form.blocks))
    return lambda weights: np.concatenate([part(weights) for part in parts])


def _block_weigher(block: Block) -> Callable[[Floats], Floats]:
    kept = ~np.isnan(block.items[:, 0])
    present = slice(None) if kept.all() else np.flatnonzero(kept)
    columns = np.ascontiguousarray(block.items[present].T)
    codes = columns[0].astype(np.intp) if block.shape == TALLY else None
    upper = np.triu_indices(len(columns))

    def state(all_weights: Floats) -> Floats:
        weights = all_weights[present]
        if not (n := weights.sum()) > 0:
            return np.zeros(block.width)
        if codes is not None:
            return np.concatenate([[n], np.bincount(codes, weights, block.width - 1)])
        if block.shape != MOMENTS:
            return np.concatenate([[n], columns @ weights])
        means = columns @ weights / n
        centred = columns - means[:, None]
        return np.concatenate([[n], means, (centred * weights @ centred.T)[upper]])

    return state
