"""A block of sums or of moments, over one level.

Along a line, each side of a cut is summed from its own end, and moments are taken about the item at
that end. So a side loses no precision to the other, however far apart their values are.

A walk must also take rows away. There each item becomes a few integers, in units that suit its
node, so that subtraction is exact.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from fmodel._engine import EVIDENCE, MESSAGE, MOMENTS, BuiltinFormulas, PackedForm, costs_of
from fmodel.core import Bools, Floats, Ints
from fmodel.tree._costs._level import TINY, LevelBlock, Runs, slices

Fields = TypeVar("Fields", Floats, list[Floats])

_BITS = 61  # of the largest sum in a node
_CELLS = 1 << 17  # of the states that NumPy makes at a time
_UNINTERRUPTED = 1 << 22  # fields of states in one compiled call, which Ctrl-C cannot stop
_STATES = 264  # that the kernel makes and then costs while they are in the cache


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

    def passing(self, tests: Bools) -> Ints:
        return np.array([self.level.nodes.total(own * tests).ravel() for own in self._integers[0]])

    @property
    def compiled_terms(self) -> tuple[Floats, Floats]:
        return self._centred[::-1]

    def parted(self, yes: Ints, nodes: Ints, priors: Floats) -> Floats:
        _, units, totals = self._integers
        both = np.concatenate([nodes, nodes])
        sums = np.concatenate([yes, totals.take(nodes, axis=1) - yes], axis=1)
        states = self._states(sums * units.take(both, 1), self._centred[0].take(both, 1))
        own = priors.take(both, axis=1) if self.what == EVIDENCE else None
        costs = self.costs(states, self.what, own)
        return costs[: len(nodes)] + costs[len(nodes) :]

    def add_cuts(self, orders: Ints, stops: Bools, priors: Floats, out: Floats) -> None:
        if self.packed is not None:
            self._add_compiled(self.packed, orders, stops, priors, out)
            return
        crowded = self._broadcasts and 4 * np.count_nonzero(stops) > stops.size
        add = self._add_everywhere if crowded else self._add_at_stops
        for some in slices(len(orders), self.block.width * orders.shape[1], _CELLS):
            yes, no = self._sides(orders[some], False), self._sides(orders[some], True)
            add(yes, no, stops[some], priors, out[some])

    def _add_at_stops(
        self, yes: list[Floats], no: list[Floats], stops: Bools, priors: Floats, out: Floats
    ) -> None:
        where = stops.ravel().nonzero()[0]
        along = where % stops.shape[1]
        states = np.empty((len(yes), 2, len(where)))
        for field, (first, second) in enumerate(zip(yes, no, strict=True)):
            at = where if first.ndim == 2 else along
            states[field] = first.take(at), second.take(at + 1)
        own = priors.take(self.level.nodes.owners.take(np.concatenate([along, along])), axis=1)
        costs = self.costs(states.reshape(len(yes), -1), self.what, own)
        out.ravel()[where] += costs[: len(where)] + costs[len(where) :]

    def _add_everywhere(self, yes: Any, no: Any, stops: Bools, priors: Floats, out: Floats) -> None:
        """NumPy then works out only once what depends on the counts and the prior alone."""
        formulas, constants = self.block.formulas, np.asarray(self.block.constants, dtype=float)
        if self.what == EVIDENCE:
            own = self.level.nodes.spread(priors)
            first, second = (formulas.evidence_costs(side, constants, own) for side in (yes, no))
        else:
            first, second = (formulas.costs(side, constants) for side in (yes, no))
        out[:, :-1] += np.where(stops[:, :-1], first[:, :-1] + second[:, 1:], 0.0)

    def _sides(self, orders: Ints, backward: bool) -> list[Floats]:
        """At each position, the state of its node's rows up to it, or else from it on.

        Without weights, the count is one vector for all the lines.
        """
        (columns, weights), nodes = self._read, self.level.nodes
        k, terms = len(columns), np.empty((self.block.width - 1, *orders.shape))
        values = columns.take(orders, axis=1, out=terms[:k], mode="clip")
        own = 1.0 if weights is None else weights.take(orders)
        n = nodes.counts if weights is None else nodes.running(weights.take(orders))
        n = nodes.spread(n.take(nodes.stops - 1, axis=-1)) - n + own if backward else n
        if self._pairs:
            skipped = 0 if weights is None else nodes.total(n == 0).clip(max=nodes.sizes - 1)
            ends = nodes.stops - 1 - skipped if backward else nodes.starts + skipped
            origins = nodes.spread(values[:, np.arange(len(orders))[:, None], ends])
            values -= origins
            for field, (i, j) in enumerate(self._pairs, k):
                np.multiply(values[i], values[j], out=terms[field])
        if weights is not None:
            terms *= own
        nodes.accumulate(terms, backward)
        return self._states([n, *terms], origins) if self._pairs else [n, *terms]

    @property
    def _broadcasts(self) -> bool:
        """Whether all lines have the same counts, and the formula is arithmetic on few fields."""
        formulas = self.block.formulas
        if not isinstance(formulas, BuiltinFormulas) or self._read[1] is not None:
            return False
        special = self.what == EVIDENCE and formulas.numpy_evidence is not None
        return not special and self.what != MESSAGE and self.block.width <= 3

    def _add_compiled(
        self, packed: PackedForm, orders: Ints, stops: Bools, priors: Floats, out: Floats
    ) -> None:
        from fmodel.tree._costs._kernels import add_cuts

        columns, weights = self._read
        weights = np.ones(0) if weights is None else weights
        add = partial(add_cuts, packed, self.number, self.what, columns, weights, priors.copy())
        states, costs = np.empty((packed.width, _STATES)), np.empty(_STATES)
        room, places = np.empty((len(columns) + 3, _STATES + packed.width)), np.arange(_STATES)
        for some in slices(len(orders), self.block.width * orders.shape[1], _UNINTERRUPTED):
            lines = orders[some], stops[some], self.level.nodes.stops, out[some]
            add(*lines, states, room, costs, places)

    def terms(self, rows: slice) -> Floats:
        return self._centred[1][:, rows]

    def states_of(self, sums: Floats, nodes: Ints) -> Floats:
        return self._states(sums, self._centred[0].take(nodes, axis=1))
