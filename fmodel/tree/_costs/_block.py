"""One block of a float form, over one level."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import Block, FloatForm
from fmodel.core import Bools, Floats, Ints
from fmodel.tree._costs._level import Level, Runs

TINY = 1e-280
"""Stands for a count of 0, where that would divide or go under a logarithm."""


@dataclass(frozen=True, eq=False)
class LevelBlock(ABC):
    form: FloatForm[Any, Any]
    """A form of this block alone."""
    what: int
    level: Level

    @property
    def block(self) -> Block:
        return self.form.blocks[0]

    @cached_property
    def _read(self) -> tuple[Floats, Floats | None]:
        """A row for each column of the items, with 0 where they are skipped; and their weights."""
        columns, weights = self.block.items.take(self.level.rows, axis=0).T, self.level.weights
        if (skipped := np.isnan(columns[0])).any():
            weights = ~skipped * (1.0 if weights is None else weights)
            columns = np.where(skipped, 0.0, columns)
        return np.ascontiguousarray(columns), weights

    def alike(self) -> Bools:
        """Whether all the items of each node are the same."""
        nodes, items = self.level.nodes, self.block.items.take(self.level.rows, axis=0).T
        first = nodes.spread(items.take(nodes.starts, axis=1))
        same = (items == first).all(axis=0) | np.isnan(items[0]) & np.isnan(first[0])
        return nodes.least(np.asarray(same))

    @property
    @abstractmethod
    def states(self) -> Floats:
        """The state of each node."""

    @abstractmethod
    def costs(self, states: Floats, what: int, priors: Floats | None) -> Floats: ...

    @abstractmethod
    def add_cuts(self, orders: Ints, stops: Bools, priors: Floats, out: Floats) -> None:
        """Add the block's share of ``Parting.cuts`` to ``out``."""

    @abstractmethod
    def sums(self, members: Ints, groups: Runs) -> NDArray[Any]:
        """A column for each group of rows. Columns of one node can be added without rounding."""

    @abstractmethod
    def parted(self, yes: NDArray[Any], nodes: Ints, priors: Floats) -> Floats:
        """The cost of both sides of these nodes, given the ``sums`` of one side."""

    @abstractmethod
    def terms(self, rows: slice) -> Floats:
        """A column for each of these rows, which ``states_of`` can take any sum of."""

    @abstractmethod
    def states_of(self, sums: Floats, nodes: Ints) -> Floats:
        """The states that sums of the ``terms`` of these nodes stand for."""
