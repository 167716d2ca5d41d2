"""A block of sums or of moments, over one level.

Each item becomes a few integers, in units that suit its node. Sums of integers are exact, so the
state of some rows does not depend on their order, one side is the node less the other, and splits
that part the rows alike have the very same cost.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fmodel._engine import EVIDENCE, MESSAGE, MOMENTS, BuiltinFormulas, PackedForm, costs_of
from fmodel.core import Bools, Floats, Ints
from fmodel.tree._costs._block import TINY, LevelBlock
from fmodel.tree._costs._level import Runs, slices

Fields = TypeVar("Fields", Floats, list[Floats])

_BITS = 61  # of the largest sum in a node
_STATES = 520  # that the kernel makes and then costs while they are in the cache


@dataclass(frozen=True, eq=False)
class Sums(LevelBlock):
    packed: PackedForm | None
    number: int
    """The block's place in ``packed``."""

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        """The columns whose products a state holds."""
        k = self.block.items.shape[1] if self.block.shape == MOMENTS else 0
        return [(i, j) for i in range(k) for j in range(i, k)]

    @cached_property
    def _centred(self) -> tuple[Floats, Floats]:
        """An origin for each column in each node, and each item's terms about it.

        Moments are taken about the mean. Sums are taken about the least value, so that those which
        must be positive stay so.
        """
        (columns, weights), nodes = self._read, self.level.nodes
        k, terms = len(columns), np.empty((self.block.width, columns.shape[1]))
        terms[0] = 1.0 if weights is None else weights
        counted = columns if weights is None else np.where(weights > 0, columns, np.inf)
        origins = nodes.least(counted)
        origins[origins == np.inf] = 0.0
        apart = columns - nodes.spread(origins)
        if self._pairs:
            shifts = nodes.total(apart * terms[0]) / np.maximum(nodes.total(terms[0]), TINY)
            origins += shifts
            apart = columns - nodes.spread(origins)
        np.multiply(apart, terms[0], out=terms[1 : 1 + k])
        for field, (i, j) in enumerate(self._pairs, 1 + k):
            np.multiply(terms[1 + i], apart[j], out=terms[field])
        return origins, terms

    @cached_property
    def states(self) -> Floats:
        origins, terms = self._centred
        return self._states(self.level.nodes.total(terms), origins)

    @cached_property
    def _integers(self) -> tuple[Ints, Floats, Ints]:
        """The terms as integers, the value of 1 in each node, and the nodes' totals."""
        terms, nodes = self._centred[1], self.level.nodes
        units = np.ldexp(1.0, np.frexp(nodes.total(abs(terms)) + TINY)[1] - _BITS)
        integers = np.ceil(terms / nodes.spread(units)).astype(np.int64)
        return integers, units, nodes.total(integers)

    def _states(self, sums: Fields, origins: Floats) -> Fields:
        """Sums about these origins, turned into states in place."""
        n, k = sums[0], len(origins)
        if not self._pairs:
            for i in range(k):
                sums[1 + i] += n * origins[i]
            return sums
        share = 1 / np.maximum(n, TINY)
        means = [sums[1 + i] * share for i in range(k)]
        for field, (i, j) in enumerate(self._pairs, 1 + k):
            sums[field] -= sums[1 + i] * means[j]
            if i == j:
                np.maximum(sums[field], 0.0, out=sums[field])
        for i in range(k):
            np.add(means[i], origins[i], out=sums[1 + i])
        return sums

    def costs(self, states: Floats, what: int, priors: Floats | None) -> Floats:
        return costs_of(self.form, states, what, priors)

    def sums(self, members: Ints, groups: Runs) -> Ints:
        return groups.total(self._integers[0].take(members, axis=1))

    def parted(self, yes: Ints, nodes: Ints, priors: Floats) -> Floats:
        _, units, totals = self._integers
        both = np.concatenate([nodes, nodes])
        sums = np.concatenate([yes, totals.take(nodes, axis=1) - yes], axis=1)
        states = self._states(sums * units.take(both, 1), self._centred[0].take(both, 1))
        own = priors.take(both, axis=1) if self.what == EVIDENCE else None
        costs = self.costs(states, self.what, own)
        return costs[: len(nodes)] + costs[len(nodes) :]

    def add_cuts(self, orders: Ints, stops: Bools, priors: Floats, out: Floats) -> None:
        integers, units, totals = self._integers
        nodes = self.level.nodes
        if self.packed is not None:
            from fmodel.tree._costs._kernels import add_cuts

            known = integers, totals, units, self._centred[0], np.ascontiguousarray(priors)
            states, costs = np.empty((self.packed.width, _STATES)), np.empty(_STATES)
            room = states, costs, np.empty((3, _STATES + len(integers)), np.int64)
            for some in slices(len(orders), integers.size, 1 << 22):  # so that Ctrl-C is heard
                lines = orders[some], stops[some], nodes.stops, out[some]
                add_cuts(self.packed, self.number, self.what, *known, *lines, *room)
            return
        if self._broadcasts and 4 * np.count_nonzero(stops) > stops.size:
            self._add_every_cut(orders, stops, priors, out)
            return
        for some in slices(len(orders), integers.size):
            where = stops[some].ravel().nonzero()[0]
            sums = nodes.running(integers.take(orders[some], axis=1)).reshape(len(integers), -1)
            owners = nodes.owners.take(where, mode="wrap")
            out[some].ravel()[where] += self.parted(sums.take(where, axis=1), owners, priors)

    @property
    def _broadcasts(self) -> bool:
        """Whether all lines have the same counts, and the formula is arithmetic on few fields."""
        formulas = self.block.formulas
        if not isinstance(formulas, BuiltinFormulas) or self._read[1] is not None:
            return False
        special = formulas.numpy_evidence if self.what == EVIDENCE else formulas.numpy_cost
        return special is None and self.what != MESSAGE and self.block.width <= 3

    def _add_every_cut(self, orders: Ints, stops: Bools, priors: Floats, out: Floats) -> None:
        """NumPy then works out only once whatever depends on the counts and the prior alone."""
        (integers, units, totals), nodes = self._integers, self.level.nodes
        units, origins, priors = (nodes.spread(x) for x in (units, self._centred[0], priors))
        totals = nodes.spread(totals)
        yes, constants = nodes.counts, np.asarray(self.block.constants, dtype=np.float64)
        formulas, sizes = self.block.formulas, (yes, nodes.spread(self.level.n) - yes)
        for some in slices(len(orders), orders.shape[1]):
            sums = nodes.running(integers[1:].take(orders[some], axis=1))
            total: Floats | float = 0.0
            for n, own in zip(sizes, (sums, totals[1:, None] - sums), strict=True):
                states: Any = self._states([n, *own * units[1:, None]], origins)
                if self.what == EVIDENCE:
                    total += formulas.evidence_costs(states, constants, priors)
                else:
                    total += formulas.costs(states, constants)
            np.add(out[some], total, out=out[some], where=stops[some])

    def terms(self, rows: slice) -> Floats:
        return self._centred[1][:, rows]

    def states_of(self, sums: Floats, nodes: Ints) -> Floats:
        return self._states(sums, self._centred[0].take(nodes, axis=1))
