"""The states of many stretches of a series, from a few merges of whole arrays."""

import numpy as np

from fmodel._engine import FloatForm, costs_of, item_states, merged, rows_of, scanned
from fmodel.changepoint._limits import CELLS
from fmodel.core import Floats, S, Theta


def stretches(form: FloatForm[Theta, S], states: Floats) -> Floats:
    """``[:, i, j]`` is the merge of the columns from ``i`` to ``j``. It is junk if ``j < i``."""
    width, count = states.shape
    table = np.zeros((width, count, count))  # [:, k, j] merges the k + 1 columns that end at j
    table[:, 0], known = states, 1
    while known < count:
        more = min(known, count - known)
        earlier, later = table[:, :more, :-known], table[:, known - 1, None, known:]
        table[:, known : known + more, known:] = merged(form, earlier, later)
        known += more
    ends = np.arange(count)
    found: Floats = table.reshape(width, -1).take((ends - ends[:, None]) * count + ends, axis=1)
    return found


def running_costs(form: FloatForm[Theta, S], order: range, what: int, min_size: int) -> Floats:
    """Entry ``i`` is the cost of the first ``i`` items of ``order``, from ``min_size`` on."""
    costs, carried = np.zeros(len(order) + 1), np.zeros((form.width, 1))
    size = max(CELLS // form.width, 16)
    for done in range(0, len(order), size):
        part = order[done : done + size]
        states = item_states(rows_of(form, np.arange(part.start, part.stop, part.step)))
        with np.errstate(all="ignore"):
            states[:, :1] = merged(form, carried, states[:, :1])
            states = scanned(form, states)
        carried, short = states[:, -1:], min(max(min_size - done - 1, 0), len(part))
        costs[done + short + 1 : done + len(part) + 1] = costs_of(form, states[:, short:], what)
    return costs
