"""``Costs`` from a model's float image. Importing this loads numba."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fmodel.core._image import Layout
from fmodel.core._types import Bools, Floats, Ints
from fmodel.tree import _kernels
from fmodel.tree._costs import ROUNDING, Costs, checked

_SLICE = 1 << 24  # the updates of a field in one compiled call, which Ctrl-C cannot stop


@dataclass(frozen=True)
class CompiledCosts:
    layout: Layout
    what: int
    """``COST`` or ``MESSAGE``."""
    plain: Costs
    """Compiled code gives NaN where a user's function raises. Asked again, this lets it raise."""

    @cached_property
    def _room(self) -> tuple[Floats, Floats]:
        """For a node's items and the costs of its cuts. Fresh pages cost as much as a sweep."""
        return np.empty_like(self.layout.items), np.empty(len(self.layout.items))

    def _of(self, rows: Ints) -> Layout:
        """The layout of these rows, good until the next call."""
        items = self.layout.items.take(rows, axis=0, out=self._room[0][: len(rows)], mode="clip")
        return Layout(items, *self.layout[1:])

    def parted(self, orders: Ints, marks: Bools) -> tuple[Ints, Ints]:
        return _kernels.parted(orders, marks)

    def alike(self, rows: Ints) -> bool:
        items = self.layout.items
        return all((items.take(some, axis=0) == items[rows[0]]).all() for some in (rows[:32], rows))

    def whole(self, rows: Ints) -> float:
        if math.isnan(cost := _kernels.whole_cost(self._of(rows), self.what)):
            self.plain.whole(rows)
        return cost

    def least_cut(self, parts: Sequence[tuple[Ints, Ints]]) -> tuple[int, float]:
        total = self._room[1][: len(parts[0][1])]
        total.fill(0)
        for rows, stops in parts:
            _kernels.add_cut_costs(self._of(rows), self.what, stops, total)
        best = _kernels.first_least(total, ROUNDING)
        if math.isnan(total[best]):
            self.plain.least_cut([(rows, stops[best : best + 1]) for rows, stops in parts])
        return best, checked(float(total[best]))

    def subsets(self, rows: Ints, groups: Ints, count: int) -> Callable[[Bools], Floats]:
        states = np.zeros((self.layout.width, count))
        _kernels.gather(self._of(rows), groups, states)

        def costs(masks: Bools) -> Floats:
            found = _kernels.subset_costs(self.layout, self.what, states, masks)
            if (faults := np.isnan(found)).any():
                self.plain.subsets(rows, groups, count)(masks[faults][:1])
            return found

        return costs

    def crossings(self, rows: Ints, tests: Bools, pairs: Ints) -> Floats:
        layout, step = self._of(rows), max(1, _SLICE // (len(rows) * self.layout.width))
        slices = (pairs[start : start + step] for start in range(0, len(pairs), step))
        found = np.concatenate(
            [_kernels.crossing_costs(layout, self.what, tests, some) for some in slices]
        )
        if (faults := np.isnan(found)).any():
            self.plain.crossings(rows, tests, pairs[faults][:1])
        return found
