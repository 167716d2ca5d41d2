"""The questions that a search asks. It makes every choice itself, so all paths grow one tree.

Costs are in nats. A way to part a node costs infinity if a side is too small for a leaf.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import Block, FloatForm
from fmodel.core import Bools, Floats, Ints
from fmodel.tree._costs._level import Level, Runs
from fmodel.tree._plain import NodeCosts

Priors: TypeAlias = NDArray[Any]
"""A prior for each node, along the last axis."""


class Walk(NamedTuple):
    """Groups of rows move to and from the ``yes`` side of their node, which starts empty."""

    runs: Runs
    """The moves of each node."""
    nodes: Ints
    groups: Ints
    signs: Ints
    """1 for a move to the ``yes`` side, and -1 for a move back."""
    wanted: Ints
    """The moves after which a cost is wanted."""


Walker: TypeAlias = Callable[[Walk], Floats]


class Parting(Protocol):
    def cuts(self, orders: Ints, stops: Bools) -> Floats:
        """For each position of each line, the cost of its node's rows up to it, plus the rest's.

        It is infinite except at the stops.
        """
        ...

    def walker(self, members: Ints, groups: Runs, nodes: Ints) -> Walker:
        """What walks cost, given the positions of each group's rows, and each group's node."""
        ...


class Costs(Parting, ABC):
    """The costs of one level."""

    level: Level
    given: Priors
    """What each node inherited. If not ``inherited``, it is the prior for the node's sides."""
    inherited: bool

    @property
    @abstractmethod
    def _judged(self) -> tuple[NodeCosts[Floats], Priors]:
        """``judged`` of every node: its costs, and the prior that its children inherit."""

    @property
    def nodes(self) -> NodeCosts[Floats]:
        """The costs of each node, less its share of ``left_out``."""
        return self._judged[0]

    @property
    def priors(self) -> Priors:
        """The priors under which the sides of each node are costed."""
        return self._judged[1] if self.inherited else self.given

    @property
    @abstractmethod
    def alike(self) -> Bools:
        """Whether the targets of each node are all the same, so that no split can gain."""

    @property
    @abstractmethod
    def hope(self) -> Floats:
        """A bound on what any tree below each node can gain."""

    @abstractmethod
    def left_out(self) -> float:
        """The sum, over the level's rows, that the costs leave out. No split changes it."""

    @abstractmethod
    def at(self, level: Level, priors: Priors, *, inherited: bool = True) -> "Costs":
        """The costs of another level."""

    def tested(self, tests: Bools) -> Floats:
        """For each test and each node, the cost of the rows that pass it plus that of the rest."""
        nodes = self.level.nodes
        stops = nodes.offsets + 1 == nodes.spread(nodes.total(tests) % nodes.sizes)
        return nodes.least(self.cuts((2 * nodes.owners + ~tests).argsort(kind="stable"), stops))

    @abstractmethod
    def interactions(self, nodes: Ints, tests: Bools, pairs: Ints, least: int) -> Floats:
        """For these nodes and pairs of tests, how much more likelihood both gain than each alone.

        ``tests`` has a column for each row of the level. Each of the four cells needs ``least``.
        """


@dataclass(frozen=True)
class Given:
    """Each side is costed as the two leaves that another test makes of it."""

    yes: Parting
    no: Parting

    def cuts(self, orders: Ints, stops: Bools) -> Floats:
        return self.yes.cuts(orders, stops) + self.no.cuts(orders, stops)

    def walker(self, members: Ints, groups: Runs, nodes: Ints) -> Walker:
        yes, no = (part.walker(members, groups, nodes) for part in (self.yes, self.no))
        return lambda walk: yes(walk) + no(walk)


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
    def passing(self, tests: Bools) -> NDArray[Any]:
        """The ``sums`` of the rows of each node that pass the first test, then the second..."""

    @property
    @abstractmethod
    def compiled_terms(self) -> tuple[Floats, Floats]:
        """Each row's terms and each node's origins, as ``add_tested`` takes them."""

    @abstractmethod
    def parted(self, yes: NDArray[Any], nodes: Ints, priors: Floats) -> Floats:
        """The cost of both sides of these nodes, given the ``sums`` of one side."""

    @abstractmethod
    def terms(self, rows: slice) -> Floats:
        """A column for each of these rows, which ``states_of`` can take any sum of."""

    @abstractmethod
    def states_of(self, sums: Floats, nodes: Ints) -> Floats:
        """The states that sums of the ``terms`` of these nodes stand for."""
