"""``Costs`` from a model's float form. Importing this loads numba."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fmodel._engine import PackedForm
from fmodel.core import Bools, Floats, Ints
from fmodel.tree._costs import ROUNDING, Costs, checked
from fmodel.tree._kernels import _loops as _kernels

_SLICE = 1 << 24  # the updates of a field in one compiled call, which Ctrl-C cannot stop


@dataclass(frozen=True)
class CompiledCosts:
    packed: PackedForm
    what: int
    """``COST`` or ``MESSAGE``."""
    plain: Costs
    """Compiled code gives NaN where a user's function raises. Asked again, this lets it raise."""

    @cached_property
    def _room(self) -> tuple[Floats, Floats]:
        """For a node's items and the costs of its cuts. Fresh pages cost as much as a sweep."""
        return np.empty_like(self.packed.items), np.empty(len(self.packed.items))

    def _of(self, rows: Ints) -> PackedForm:
        """The packed of these rows, good until the next call."""
        items = self.packed.items.take(rows, axis=0, out=self._room[0][: len(rows)], mode="clip")
        return PackedForm(items, *self.packed[1:])

    def parted(self, orders: Ints, marks: Bools) -> tuple[Ints, Ints]:
        return _kernels.parted(orders, marks)

    def alike(self, rows: Ints) -> bool:
        items = self.packed.items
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
        states = np.zeros((self.packed.width, count))
        _kernels.gather(self._of(rows), groups, states)

        def costs(masks: Bools) -> Floats:
            found = _kernels.subset_costs(self.packed, self.what, states, masks)
            if (faults := np.isnan(found)).any():
                self.plain.subsets(rows, groups, count)(masks[faults][:1])
            return found

        return costs

    def crossings(self, rows: Ints, tests: Bools, pairs: Ints) -> Floats:
        packed, step = self._of(rows), max(1, _SLICE // (len(rows) * self.packed.width))
        slices = (pairs[start : start + step] for start in range(0, len(pairs), step))
        found = np.concatenate(
            [_kernels.crossing_costs(packed, self.what, tests, some) for some in slices]
        )
        if (faults := np.isnan(found)).any():
            self.plain.crossings(rows, tests, pairs[faults][:1])
        return found
