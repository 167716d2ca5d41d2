"""The compiled costs of a stretch as it grows. Importing this loads numba."""

import numpy as np

from fmodel._engine import PackedForm
from fmodel._engine.kernels import add_item, costs_between, kernel, unsigned
from fmodel.core import Floats

_BATCH = 72  # states to cost in one call; a power of two would crowd the cache


@kernel
def note_costs(
    packed: PackedForm, state: Floats, first: int, step: int, what: int, out: Floats
) -> None:
    """Add the items ``first, first + step, ...`` to a state, and note its cost after each."""
    states, spare = np.empty((packed.width, _BATCH)), np.empty(_BATCH)
    for done in range(0, len(out), _BATCH):
        count = min(_BATCH, len(out) - done)
        for j in range(count):
            add_item(packed, first + step * (done + j), state, 0, 1)
            for field in range(packed.width):
                states[field, unsigned(j)] = state[field, 0]
        costs_between(packed, states, 0, count, what, out[done:], spare)
