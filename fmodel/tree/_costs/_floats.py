"""Costs from a model's float form, for all the nodes of a level at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from fmodel._engine import (
    COST,
    EVIDENCE,
    TALLY,
    FloatForm,
    Objective,
    PackedForm,
    centred,
    prior_state,
)
from fmodel.core import Bools, Floats, Ints, S
from fmodel.tree._costs._level import (
    Costs,
    Level,
    LevelBlock,
    Runs,
    Walk,
    Walker,
    finite_cost,
    slices,
)
from fmodel.tree._costs._sums import Sums
from fmodel.tree._costs._tallies import Tallies
from fmodel.tree._plain import RECENTRING, NodeCosts

_CELLS = 1 << 19  # of the states that are held at a time


@dataclass(frozen=True, eq=False)
class FloatCosts(Costs):
    """Here a prior is a state."""

    form: FloatForm[Any, Any]
    parts: tuple[FloatForm[Any, Any], ...]
    """A form for each block."""
    packed: PackedForm | None
    what: int
    exact: Callable[[Ints], object]
    """Costs some rows from their statistic, so that a user's function can raise its own error."""

    @staticmethod
    def of(
        form: FloatForm[Any, Any],
        packed: PackedForm | None,
        objective: Objective[Any, Any, S],
        min_size: int,
        ss: Callable[[Ints], S],
        root: Level,
    ) -> "FloatCosts":
        """The costs of the root. ``ss`` gives the statistic of some rows."""

        def exact(rows: Ints) -> float:
            return objective.cost(ss(rows))

        what = objective.what
        parts = tuple(replace(form, blocks=(block,)) for block in form.blocks)
        prior = prior_state(form) if what == EVIDENCE else np.zeros(form.width)
        priors = prior[:, None].repeat(len(root.nodes), axis=1)
        return FloatCosts(root, priors, min_size, form, parts, packed, what, exact)

    @cached_property
    def _blocks(self) -> list[tuple[LevelBlock, slice]]:
        return [
            (
                Tallies(part, self.what, self.level)
                if part.blocks[0].shape == TALLY
                else Sums(part, self.what, self.level, self.packed, number),
                self.form.fields[number],
            )
            for number, part in enumerate(self.parts)
        ]

    def _costs(self, states: Floats, what: int, priors: Floats | None = None) -> Floats:
        own = (
            b.costs(states[f], what, None if priors is None else priors[f]) for b, f in self._blocks
        )
        return sum(own, next(own))

    @cached_property
    def _node_costs(self) -> tuple[NodeCosts[Floats], Floats]:
        states = np.concatenate([block.states for block, _ in self._blocks])
        if self.what != EVIDENCE:
            side = self._finite(self._costs(states, self.what))
            return NodeCosts(side, side, side), self.given
        below, paid = centred(self.form, self.given, states), RECENTRING
        both = np.concatenate([states, states], 1), np.concatenate([self.given, below], 1)
        side, whole = self._costs(both[0], EVIDENCE, both[1]).reshape(2, -1)
        leaf = self._finite(side)
        while (better := (whole + paid < leaf) & ~self.alike).any():
            leaf = np.where(better, whole + paid, leaf)
            below = np.where(better, centred(self.form, below, states), below)
            whole, paid = self._costs(states, EVIDENCE, below), paid + RECENTRING
        return NodeCosts(side, leaf, whole), below

    def _finite(self, costs: Floats) -> Floats:
        """The costs of the nodes, unless one must be refused."""
        if not np.isfinite(costs).all():
            node = int(np.isfinite(costs).argmin())
            self._refuse(costs[node], self.level.nodes.owners == node)
        return costs

    @cached_property
    def alike(self) -> Bools:
        return reduce(np.logical_and, (block.alike() for block, _ in self._blocks))

    @cached_property
    def most_gain(self) -> Floats:
        """The cost of classes is never negative."""
        classes = all(isinstance(block, Tallies) for block, _ in self._blocks)
        return np.where(self.alike, 0.0, self.nodes.whole if classes else np.inf)

    def left_out(self) -> float:
        bases, weights = self.form.log_bases()[self.level.rows], self.level.weights
        return -float(bases.sum() if weights is None else bases @ weights)

    def _fits(self, yes: Floats, n: Floats) -> Bools:
        return (yes >= self.min_size) & (n - yes >= self.min_size)

    def _refuse(self, cost: float, *sides: Ints | Bools) -> None:
        for side in sides:
            self.exact(self.level.rows[side])
        finite_cost(cost)

    def cuts(self, orders: Ints, stops: Bools) -> Floats:
        level, nodes = self.level, self.level.nodes
        n = nodes.spread(level.n * ~self.alike)
        stops = stops & self._fits(level.weights_up_to(orders), n)
        found = np.where(stops, 0.0, np.inf)
        for block, fields in self._blocks:
            block.add_cuts(orders, stops, self.priors[fields], found)
        if not found.min(initial=0) > -np.inf:
            line, at = np.argwhere(~(found > -np.inf))[0]
            start, stop = nodes.starts[nodes.owners[at]], nodes.stops[nodes.owners[at]]
            self._refuse(found[line, at], orders[line, start : at + 1], orders[line, at + 1 : stop])
        return found

    def tested(self, tests: Bools) -> Floats:
        level, nodes, priors = self.level, self.level.nodes, self.priors
        if self.packed is None:
            sizes = nodes.total(tests if level.weights is None else tests * level.weights)
        else:
            from fmodel.tree._costs._kernels import add_tested, weigh

            sizes = np.empty((len(tests), len(nodes)))
            weights = np.ones(len(level.rows)) if level.weights is None else level.weights
            weigh(weights[None], tests, nodes.stops, sizes)
        fits = self._fits(sizes, level.n * ~self.alike)
        found = np.where(fits, 0.0, np.inf)
        for number, (block, fields) in enumerate(self._blocks):
            if self.packed is None:
                yes = block.passing(tests)[:, fits.ravel()]
                found[fits] += block.parted(yes, fits.nonzero()[1], priors[fields])
            else:
                states, room = np.empty((2, self.form.width, 2 * len(tests) + self.form.width))
                own = *block.compiled_terms, priors[fields].copy(), tests, nodes.stops, found
                costs = np.empty(2 * len(tests))
                add_tested(self.packed, number, self.what, *own, states, room, costs)
        return found if found.min() > -np.inf else super().tested(tests)  # which names the fault

    def walker(self, members: Ints, groups: Runs, nodes: Ints) -> Walker:
        level, sums = self.level, [block.sums(members, groups) for block, _ in self._blocks]
        weights = level.weights_of(members, groups)

        def walker(walk: Walk) -> Floats:
            owners = walk.nodes.take(walk.runs.owners.take(walk.wanted))
            sizes = walk.runs.running(weights.take(walk.groups) * walk.signs).take(walk.wanted)
            fits = self._fits(sizes, level.n.take(owners)).nonzero()[0]
            found, wanted, owners = np.full(len(sizes), np.inf), walk.wanted[fits], owners[fits]
            total = np.zeros(len(fits))
            for (block, fields), own in zip(self._blocks, sums, strict=True):
                yes = walk.runs.running(own.take(walk.groups, axis=1) * walk.signs)
                total += block.parted(yes.take(wanted, axis=1), owners, self.priors[fields])
            if not total.min(initial=0) > -np.inf:
                move = wanted[bad := int((total > -np.inf).argmin())]
                made = slice(walk.runs.starts[walk.runs.owners[move]], move + 1)
                inside = np.bincount(walk.groups[made], walk.signs[made], len(groups)) > 0
                side = members[groups.spread(inside)]
                rest = np.setdiff1d(np.flatnonzero(level.nodes.owners == owners[bad]), side)
                self._refuse(total[bad], side, rest)
            found[fits] = total
            return found

        return lambda walk: np.concatenate([walker(some) for some in self._pieces(walk)])

    def _pieces(self, walk: Walk) -> Iterator[Walk]:
        """The walks of a few nodes at a time, so that many classes do not exhaust the memory."""
        runs = walk.runs
        if len(walk.groups) * self.form.width <= _CELLS:
            yield walk
            return
        firsts = np.unique(runs.starts * self.form.width // _CELLS, return_index=True)[1].tolist()
        for some in map(slice, firsts, [*firsts[1:], len(runs)]):
            moves = slice(start := runs.starts[some.start], runs.stops[some.stop - 1])
            wanted = walk.wanted[slice(*walk.wanted.searchsorted([start, moves.stop]))] - start
            own = walk.nodes[some], walk.groups[moves], walk.signs[moves], wanted
            yield Walk(Runs(runs.sizes[some]), *own)

    def interactions(self, nodes: Ints, tests: Bools, pairs: Ints, least: int) -> Floats:
        found, count = np.empty((len(nodes), len(pairs))), len(tests)
        a, b = pairs.T
        for some in slices(len(nodes), self.form.width * count**2, _CELLS):
            both = np.stack([self._crossed(node, tests) for node in nodes[some].tolist()], axis=1)
            whole, yes, joint = both[..., :1, 0], both[..., 1:, 0], both[..., a + 1, b + 1]
            first, second = yes[..., a] - joint, yes[..., b] - joint
            cells = [joint, first, second, whole - joint - first - second, yes, whole - yes, whole]
            sums = np.concatenate(cells, axis=2)
            costs = self._fits_of(sums, nodes[some], least)
            crossed, alone = costs[:, : 4 * len(a)], costs[:, 4 * len(a) : -1]
            alone = alone[:, :count] + alone[:, count:]
            crossed = crossed.reshape(-1, 4, len(a)).sum(axis=1)
            found[some] = alone[:, a] + alone[:, b] - costs[:, -1:] - crossed
        return found

    def _crossed(self, node: int, tests: Bools) -> Floats:
        """The sums over a node's rows that pass each two tests. The first test is passed by all.

        The first field is the weight of the rows.
        """
        level, count = self.level, len(tests) + 1
        total, start = np.zeros((1 + self.form.width, count, count)), level.nodes.starts[node]
        for some in slices(int(level.nodes.sizes[node]), len(total) * count, _CELLS // 4):
            rows = slice(start + some.start, start + some.stop)
            holds = np.ones((count, some.stop - some.start))
            holds[1:] = tests[:, rows]
            weights = holds[:1] if level.weights is None else level.weights[None, rows]
            terms = np.concatenate([weights, *(block.terms(rows) for block, _ in self._blocks)])
            passed = (terms[:, None] * holds).reshape(-1, holds.shape[1])
            total += (passed @ holds.T).reshape(total.shape)
        return total

    def _fits_of(self, sums: Floats, nodes: Ints, least: int) -> Floats:
        """``COST`` of sums that ``_crossed`` gave, or NaN if they are of too few rows."""
        enough = (sums[0] >= least).ravel().nonzero()[0]
        own = sums[1:].reshape(len(sums) - 1, -1).take(enough, axis=1)
        owners = nodes[enough // sums.shape[2]]
        costs = np.full(sums.shape[1:], np.nan)
        costs.ravel()[enough] = sum(
            block.costs(block.states_of(own[fields], owners), COST, None)
            for block, fields in self._blocks
        )
        return costs
