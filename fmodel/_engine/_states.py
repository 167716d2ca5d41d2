"""The states of a float form, worked on with NumPy. Nothing here is compiled.

States are arrays whose first axis is the field, so a single state is a vector. A state of zeros is
empty. Moments stay centred, by Chan's update, so no offset in the data costs precision.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from fmodel._engine._float_form import (
    EVIDENCE,
    MESSAGE,
    MOMENTS,
    TALLY,
    Block,
    FloatForm,
    PackedForm,
    rows_of,
)
from fmodel._engine._message_length import two_part_lengths
from fmodel.core import Floats, Ints, S, Theta
from fmodel.core._support import read_only

CACHED = 2**16
"""The floats that are worked on at a time, so that they stay in the processor's cache."""


@cache
def _upper(k: int) -> tuple[Ints, Ints]:
    rows, columns = np.triu_indices(k)
    return read_only(rows, np.int64), read_only(columns, np.int64)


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


def _by_block(form: FloatForm[Theta, S], f: Callable[..., Floats], *states: Floats) -> Floats:
    """The states that ``f`` makes of each block, and of that block's fields of these states."""
    pairs = zip(form.blocks, form.fields, strict=True)
    return _joined([f(block, *[own[fields] for own in states]) for block, fields in pairs])


def merged(form: FloatForm[Theta, S], a: Floats, b: Floats) -> Floats:
    """The states of the items of both. They broadcast on every axis but the first."""
    return _by_block(form, _block_merged, a, b)


def scaled(form: FloatForm[Theta, S], states: Floats, factor: Floats | float) -> Floats:
    """The states with every item's weight multiplied by the factor."""
    return _by_block(form, partial(_block_scaled, factor=factor), states)


def scanned(form: FloatForm[Theta, S], states: Floats) -> Floats:
    """Along the last axis, the merge of all the states up to each one."""
    return _by_block(form, _block_scanned, states)


def _block_scanned(block: Block, states: Floats) -> Floats:
    """Means are summed as distances from the first, and each state adds Chan's term."""
    if block.shape != MOMENTS:
        return states.cumsum(axis=-1)
    k, found = block.items.shape[1], np.empty(states.shape)
    n, means, products = states[0], states[1 : 1 + k], found[1 + k :]
    divisor = np.maximum(n.cumsum(axis=-1, out=found[0]), 5e-324)
    first = np.take_along_axis(means, (n > 0).argmax(axis=-1)[None, ..., None], axis=-1)
    apart = means - first
    shifts = np.cumsum(n * apart, axis=-1, out=found[1 : 1 + k])
    shifts /= divisor
    apart = apart[..., 1:] - shifts[..., :-1]
    left, right = (apart, apart) if k == 1 else (apart[rows] for rows in _upper(k))
    products[:] = states[1 + k :]
    products[..., 1:] += found[0, ..., :-1] / divisor[..., 1:] * n[..., 1:] * left * right
    products.cumsum(axis=-1, out=products)
    np.add(shifts, first, out=shifts, where=found[0] > 0)
    return found


def steadily_merged(form: FloatForm[Theta, S], a: Floats, b: Floats) -> Floats:
    """``merged`` from the heavier side, so that a far mean of next to no weight costs no digits."""

    def merge(block: Block, a: Floats, b: Floats) -> Floats:
        if block.shape != MOMENTS:
            return a + b
        heavier = a[0] >= b[0]
        return _block_merged(block, np.where(heavier, a, b), np.where(heavier, b, a))

    return _by_block(form, merge, a, b)


def grouped(form: FloatForm[Theta, S], states: Floats | None, codes: Ints, size: int) -> Floats:
    """The merge of the states, or else of the form's items, that have each code below ``size``."""
    given = () if states is None else (states,)
    return _by_block(form, partial(_block_grouped, codes, size), *given)


def _block_grouped(codes: Ints, size: int, block: Block, states: Floats | None = None) -> Floats:
    k, found = block.items.shape[1], np.zeros((block.width, size))
    absent = np.isnan(block.items[:, 0]) if states is None else states[0] == 0
    kept = np.flatnonzero(~absent) if absent.any() else slice(None)
    codes, values = codes[kept], (block.items.T if states is None else states[1:])[:, kept]
    n = None if states is None else states[0, kept]

    def sums(values: Floats | None, weights: Floats | None = None) -> Floats:
        weighted = values if weights is None or values is None else values * weights
        return np.bincount(codes, weighted, size).astype(np.float64, copy=False)

    found[0] = sums(n)
    if block.shape == TALLY and states is None:
        cells = values[0].astype(np.intp) * size + codes
        found[1:] = np.bincount(cells, minlength=found[1:].size).reshape(found[1:].shape)
    elif block.shape != MOMENTS:
        found[1:] = list(map(sums, values))
    else:
        deviations = []
        for mean, own in zip(found[1:], values[:k], strict=False):
            mean[codes] = own  # distances from any one member keep ties exact
            apart = own - mean.take(codes)
            shift = sums(apart, n) / np.maximum(found[0], 5e-324)
            apart -= shift.take(codes)
            mean += shift
            deviations.append(apart)
        for field, (i, j) in enumerate(zip(*_upper(k), strict=True), 1 + k):
            found[field] = sums(deviations[i] * deviations[j], n)
            found[field] += 0.0 if states is None else sums(values[field - 1])
    return found


def converted(source: Block, target: Block, states: Floats) -> Floats:
    """States of one block in the units of another, which is the same model's on other data."""
    if source.units is None or target.units is None:
        return states
    (start, old), (origin, new) = source.units(), target.units()
    if np.array_equal(start, origin) and np.array_equal(old, new):
        return states
    k, d, n = len(old), len(start), states[0]
    change = np.linalg.solve(old[:d].T, new.T).T  # of the first d columns, which fix the others
    firsts = change @ states[1 : 1 + d]
    if source.shape != MOMENTS:
        return np.vstack([n, firsts])
    square = np.empty((k, k, len(n)))
    square[_upper(k)] = square.swapaxes(0, 1)[_upper(k)] = states[1 + k :]
    products = np.einsum("jb,ibm->ijm", change, np.einsum("ia,abm->ibm", change, square[:d, :d]))
    means = firsts + (new @ (start - origin))[:, None] * (n > 0)
    return np.vstack([n, means, products[_upper(len(new))]])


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

    return _by_block(form, moved, priors, states)


def costs_of(
    form: FloatForm[Theta, S], states: Floats, what: int, priors: Floats | None = None
) -> Floats:
    """``COST``, ``MESSAGE`` or ``EVIDENCE`` of each column. An empty state costs 0.

    ``priors`` has a column for each state, in place of the form's own prior.
    """
    total = np.zeros(states.shape[1:])
    with np.errstate(all="ignore"):
        for block, fields in zip(form.blocks, form.fields, strict=True):
            own, prior = states[fields], None if priors is None else priors[fields]
            np.add(total, block_costs(block, own, what, prior), out=total, where=own[0] > 0)
    return total


def block_costs(block: Block, states: Floats, what: int, priors: Floats | None = None) -> Floats:
    """One block's share of ``costs_of``. What it gives for an empty state means nothing."""
    constants = np.asarray(block.constants, dtype=np.float64)
    if what == EVIDENCE:
        assert block.prior is not None
        prior = block.prior.state if priors is None else priors
        return block.formulas.evidence_costs(states, constants, prior)
    costs = block.formulas.costs(states, constants)
    if what == MESSAGE:
        assert block.code is not None
        return two_part_lengths(block.code, states[0], costs)
    return costs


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
    if codes is not None and block.width * len(kept) <= CACHED // 2:  # a product beats tallies
        indicators = np.zeros((block.width, len(kept)))
        indicators[0, kept] = indicators[1 + codes, np.flatnonzero(kept)] = 1.0
        return lambda weights: indicators @ weights.T
    k, step = len(columns), max(CACHED // 2 // max(columns.size, 1), 1)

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


def growing_costs(
    form: FloatForm[Theta, S], packed: PackedForm | None, order: range, what: int, least: int = 0
) -> Floats:
    """Entry ``i`` is the cost of the first ``i`` items of ``order``, from ``least`` items on."""
    costs, carried = np.zeros(len(order) + 1), np.zeros((form.width, 1))
    size = max(CACHED // form.width, 16)
    for done in range(0, len(order), size):
        part, out = order[done : done + size], costs[done + 1 : done + 1 + size]
        if packed is not None:
            from fmodel._engine.kernels import note_costs

            note_costs(packed, carried, part.start, part.step, what, out)
            continue
        states = item_states(
            rows_of(form, slice(part.start, part.stop if part.stop >= 0 else None, part.step))
        )
        with np.errstate(all="ignore"):
            states[:, :1] = merged(form, carried, states[:, :1])
            states = scanned(form, states)
        carried, short = states[:, -1:], max(least - done - 1, 0)
        out[short:] = costs_of(form, states[:, short:], what)
    return costs
