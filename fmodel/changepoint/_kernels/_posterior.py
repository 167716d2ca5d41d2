"""``dynamic_programme`` with a soft minimum of evidences, compiled. Importing this loads numba."""

import math
from collections.abc import Callable

import numpy as np

from fmodel._engine import EVIDENCE, PackedForm
from fmodel._engine.kernels import add_item, costs_between, exp, kernel_with, span
from fmodel.changepoint._limits import budgets, require_memory
from fmodel.core import Floats, Ints

_IN_ANY_ORDER = {"reassoc", "contract"}  # so that a sum vectorises


@kernel_with(fastmath=_IN_ANY_ORDER | {"arcp"})
def _advance(
    packed: PackedForm,
    states: Floats,
    totals: Floats,
    firsts: Ints,
    t: int,
    budget: int,
    price: float,
    margin: float,
    ways: Floats,
) -> int:
    """Take in items after the first ``t``, until so many states are costed. Return the new t."""
    while t < len(packed.items) and budget > 0:
        first, t = firsts[t + 1], t + 1
        add_item(packed, t - 1, states, first, t)
        costs_between(packed, states, first, t, EVIDENCE, ways[0], ways[1])
        least, mass, own = math.inf, 0.0, ways[0]
        for s in span(first, t):
            own[s] += totals[s]
            least = own[s] if own[s] < least else least
        for s in span(first, t):
            mass += exp(max(least - own[s], -700.0))
        totals[t], budget = least - math.log(mass) + price, budget - (t - first)
        while own[first] > least + margin:
            first += 1
        firsts[t + 1] = first
    return t


def compiled_totals(
    packed: PackedForm, price: float, margin: float, report: Callable[[int], None]
) -> tuple[Floats, Ints]:
    """The same as the plain programme gives, less the terms that the compiled costs leave out."""
    n, t, budget = len(packed.items), 0, budgets(packed.width)
    require_memory(8 * packed.width * n, f"the posterior of {n:,} items", "use a smaller model")
    ways, states = np.vsplit(np.zeros((2 + packed.width, n)), [2])  # see ``costs_between``
    totals, firsts = np.zeros(n + 1), np.zeros(n + 2, np.int64)
    while t < n:
        t = _advance(packed, states, totals, firsts, t, next(budget), price, margin, ways)
        report(t)
    return totals, firsts[:-1]
