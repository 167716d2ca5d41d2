"""The states of a float form, worked on with NumPy. Nothing here is compiled.

States are arrays whose first axis is the field, so a single state is a vector. A state of zeros is
empty. Moments stay centred, by Chan's update, so no offset in the data costs precision.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from fmodel._engine._float_form import EVIDENCE, MESSAGE, MOMENTS, TALLY, Block, FloatForm
from fmodel._engine._message_length import two_part_lengths
from fmodel.core import Floats, Ints, S, Theta

_CACHED = 2**15  # the floats that are worked on at a time, so that they stay in cache


@cache
def _upper(k: int) -> tuple[Ints, Ints]:
    rows, columns = np.triu_indices(k)
    return rows, columns


def item_states(form: FloatForm[Theta, S], out: Floats | None = None) -> Floats:
    """The state of each item on its own, with one column for each item.

    They are written to the first columns of ``out``, if it is given.
    """
    states = np.empty((form.width, len(form))) if out is None else out[:, : len(form)]
    states.fill(0.0)
    for block, fields in zip(form.blocks, form.fields, strict=True):
        own, present = states[fields], ~np.isnan(block.items[:, 0])
        own[0] = present
        if block.shape == TALLY:
            own[1 + block.items[present, 0].astype(np.intp), np.flatnonzero(present)] = 1.0
        else:
            np.copyto(own[1 : 1 + block.items.shape[1]], block.items.T, where=present)
    return states


def _block_merged(block: Block, a: Floats, b: Floats) -> Floats:
    total = a + b
    if block.shape == MOMENTS:
        k = block.items.shape[1]
        share = b[0] / np.where(total[0] == 0, 1.0, total[0])
        apart = b[1 : 1 + k] - a[1 : 1 + k]
        np.add(a[1 : 1 + k], share * apart, out=total[1 : 1 + k])
        left, right = (apart, apart) if k == 1 else (apart[rows] for rows in _upper(k))
        total[1 + k :] += a[0] * share * left * right
    return total


def _block_scaled(block: Block, states: Floats, factor: Floats | float) -> Floats:
    result = states * factor
    if block.shape == MOMENTS:
        means = slice(1, 1 + block.items.shape[1])
        result[means] = states[means]
    return result


def _joined(parts: Sequence[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def merged(form: FloatForm[Theta, S], a: Floats, b: Floats) -> Floats:
    """The states of the items of both. They broadcast on every axis but the first."""
    pairs = zip(form.blocks, form.fields, strict=True)
    return _joined([_block_merged(block, a[fields], b[fields]) for block, fields in pairs])


def scaled(form: FloatForm[Theta, S], states: Floats, factor: Floats | float) -> Floats:
    """The states with every item's weight multiplied by the factor."""
    pairs = zip(form.blocks, form.fields, strict=True)
    return _joined([_block_scaled(block, states[fields], factor) for block, fields in pairs])


def prior_state(form: FloatForm[Theta, S]) -> Floats:
    """The priors of all the blocks, as one state."""
    return _joined([block.prior.state for block in form.blocks if block.prior is not None])


def centred(form: FloatForm[Theta, S], priors: Floats, states: Floats) -> Floats:
    """``centred_on`` for states: each prior moved toward its state. Both are matrices."""

    def moved(block: Block, prior: Floats, state: Floats) -> Floats:
        assert block.prior is not None
        posterior, share = _block_merged(block, prior, state), block.prior.root_share
        kept = _block_scaled(block, posterior, (1 - share) * prior[0] / posterior[0])
        return _block_merged(block, kept, _block_scaled(block, block.prior.root[:, None], share))

    pairs = zip(form.blocks, form.fields, strict=True)
    return _joined([moved(block, priors[fields], states[fields]) for block, fields in pairs])


def costs_of(
    form: FloatForm[Theta, S], states: Floats, what: int, priors: Floats | None = None
) -> Floats:
    """``COST``, ``MESSAGE`` or ``EVIDENCE`` of each column. An empty state costs 0.

    ``priors`` has a column for each state, in place of the form's own prior.
    """
    total = np.zeros(states.shape[1:])
    with np.errstate(all="ignore"):
        for block, fields in zip(form.blocks, form.fields, strict=True):
            own, constants = states[fields], np.asarray(block.constants, dtype=np.float64)
            if what == EVIDENCE:
                assert block.prior is not None
                prior = block.prior.state if priors is None else priors[fields]
                costs = block.formulas.evidence_costs(own, constants, prior)
            else:
                costs = block.formulas.costs(own, constants)
            if what == MESSAGE:
                assert block.code is not None
                costs = two_part_lengths(block.code, own[0], costs)
            np.add(total, costs, out=total, where=own[0] > 0)
    return total


def weigher(form: FloatForm[Theta, S]) -> Callable[[Floats], Floats]:
    """The function from a weight for each item to the state of them all.

    A matrix of weights gives a column of states, one for each of its rows.
    """
    parts = list(map(_block_weigher, form.blocks))

    def states(weights: Floats) -> Floats:
        found = _joined([part(weights.reshape(-1, len(form))) for part in parts])
        return found if weights.ndim == 2 else found[:, 0]

    return states


def _block_weigher(block: Block) -> Callable[[Floats], Floats]:
    kept = ~np.isnan(block.items[:, 0])
    present = None if kept.all() else np.flatnonzero(kept)
    columns = np.ascontiguousarray(block.items[kept].T)
    codes = columns[0].astype(np.intp) if block.shape == TALLY else None
    if codes is not None and block.width * len(kept) <= _CACHED:  # one product beats many tallies
        indicators = np.zeros((block.width, len(kept)))
        indicators[0, kept] = indicators[1 + codes, np.flatnonzero(kept)] = 1.0
        return lambda weights: indicators @ weights.T
    k, step = len(columns), max(_CACHED // max(columns.size, 1), 1)

    def states(all_weights: Floats) -> Floats:
        weights = all_weights if present is None else all_weights.take(present, axis=1)
        found = np.empty((len(weights), block.width))
        found[:, 0] = weights.sum(axis=1)
        if codes is not None:
            found[:, 1:] = [np.bincount(codes, own, block.width - 1) for own in weights]
        elif block.shape != MOMENTS:
            found[:, 1:] = weights @ columns.T
        else:
            found[:, 1 : 1 + k] = weights @ columns.T / np.maximum(found[:, :1], 5e-324)
            for some in (slice(j, j + step) for j in range(0, len(weights), step)):
                deviations = columns - found[some, 1 : 1 + k, None]
                products = deviations * weights[some, None] @ deviations.swapaxes(1, 2)
                found[some, 1 + k :] = products[:, *_upper(k)]
        return found.T

    return states
