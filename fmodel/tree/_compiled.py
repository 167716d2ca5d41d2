"""``Costs`` from a model's float image. Importing this loads numba."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fmodel.core._image import Layout
from fmodel.core._types import Bools, Floats, Ints
from fmodel.tree import _kernels

_SLICE = 1 << 24  # the updates of a field in one compiled call, which Ctrl-C cannot stop


@dataclass(frozen=True)
class CompiledCosts:
    layout: Layout
    what: int
    """``COST`` or ``MESSAGE``."""

    def _of(self, rows: Ints) -> Layout:
        return Layout(self.layout.items.take(rows, axis=0), *self.layout[1:])

    def alike(self, rows: Ints) -> bool:
        items = self.layout.items
        return all((items.take(some, axis=0) == items[rows[0]]).all() for some in (rows[:32], rows))

    def whole(self, rows: Ints) -> float:
        alone = self.subsets(rows, np.zeros(len(rows), np.int64), 1)
        return float(alone(np.ones((1, 1), np.bool_))[0])

    def cuts(self, rows: Ints, stops: Ints) -> Floats:
        return _kernels.cut_costs(self._of(rows), self.what, stops)

    def subsets(self, rows: Ints, groups: Ints, count: int) -> Callable[[Bools], Floats]:
        states = np.zeros((self.layout.width, count))
        _kernels.gather(self._of(rows), groups, states)
        return lambda masks: _kernels.subset_costs(self.layout, self.what, states, masks)

    def crossings(self, rows: Ints, tests: Bools, pairs: Ints) -> Floats:
        layout, step = self._of(rows), max(1, _SLICE // (len(rows) * self.layout.width))
        slices = (pairs[start : start + step] for start in range(0, len(pairs), step))
        return np.concatenate(
            [_kernels.crossing_costs(layout, self.what, tests, some) for some in slices]
        )
