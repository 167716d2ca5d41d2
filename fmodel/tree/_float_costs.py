"""Costs from a model's float form, for all the nodes of a level at once."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from fmodel._engine import COST, EVIDENCE, TALLY, FloatForm, PackedForm, centred, merged, scanned
from fmodel.core import Bools, Floats, Ints, S, Theta
from fmodel.tree._costs import Costs, finite_cost
from fmodel.tree._level import Runs, slices
from fmodel.tree._plain import RECENTRING, NodeCosts
from fmodel.tree._sums import Sums, Tallies

_CROSSED_CELLS = 1 << 19  # of the states of pairs of tests that are held at a time
_FIELD_SECONDS = 1.2e-8  # for NumPy to sum one field of the states on both sides of a cut


def sweep_seconds(cuts: float, what: int, form: FloatForm[Theta, S]) -> float:
    """Roughly how long NumPy takes over so many cuts, if compiled code would be faster."""
    if _of_classes(form):
        return cuts * _FIELD_SECONDS * (what == COST)
    return form.seconds(1, cuts) + cuts * form.width * _FIELD_SECONDS


def _of_classes(form: FloatForm[Theta, S]) -> bool:
    return all(block.shape == TALLY for block in form.blocks)


@dataclass(frozen=True, eq=False)
class FloatCosts(Costs):
    """Here a prior is a state."""

    form: FloatForm[Any, Any]
    packed: PackedForm | None

    @cached_property
    def _blocks(self) -> list[tuple[Sums, slice]]:
        what, pairs = self.objective.what, zip(self.form.blocks, self.form.fields, strict=True)
        return [
            ((Tallies if b.shape == TALLY else Sums)(b, what, self.level, self.packed, j), fields)
            for j, (b, fields) in enumerate(pairs)
        ]

    def _costs(self, states: Floats, what: int, priors: Floats) -> Floats:
        return reduce(np.add, (b.costs(states[f], what, priors[f]) for b, f in self._blocks))

    @cached_property
    def _node_costs(self) -> tuple[NodeCosts[Floats], Floats]:
        states = np.concatenate([block.states for block, _ in self._blocks])
        if (what := self.objective.what) != EVIDENCE:
            side = self._finite(self._costs(states, what, self.given))
            return NodeCosts(side, side, side), self.given
        below, paid = centred(self.form, self.given, states), RECENTRING
        both = np.concatenate([states, states], 1), what, np.concatenate([self.given, below], 1)
        side, whole = self._costs(*both).reshape(2, -1)
        leaf = self._finite(side)
        while (better := (whole + paid < leaf) & ~self.alike).any():
            leaf = np.where(better, whole + paid, leaf)
            below = np.where(better, centred(self.form, below, states), below)
            whole, paid = self._costs(states, what, below), paid + RECENTRING
        return NodeCosts(side, leaf, whole), below

    def _finite(self, costs: Floats) -> Floats:
        for node in (~np.isfinite(costs)).nonzero()[0]:
            self._refuse(costs[node], np.flatnonzero(self.level.nodes.owners == node))
        return costs

    @cached_property
    def alike(self) -> Bools:
        return reduce(np.logical_and, (block.alike() for block, _ in self._blocks))

    @cached_property
    def most_gain(self) -> Floats:
        """The cost of classes is never negative."""
        return np.where(self.alike, 0.0, self.nodes.whole if _of_classes(self.form) else np.inf)

    def left_out(self) -> float:
        bases, weights = self.form.log_bases()[self.level.rows], self.level.weights
        return -float(bases.sum() if weights is None else bases @ weights)

    def _refuse(self, cost: float, *sides: Ints) -> None:
        """The sides are first costed from their statistics, so that a user's function can raise."""
        for side in sides if len(self.items) else ():
            self.objective.cost(self.objective.model.ss(self._xs(side)))
        finite_cost(cost)

    def cuts(self, orders: Ints, stops: Bools) -> Floats:
        nodes, stops = self.level.nodes, self._allowed(orders, stops)
        found = np.where(stops, 0.0, np.inf)
        for block, fields in self._blocks:
            block.add_cuts(orders, stops, self.priors[fields], found)
        if not found.min(initial=0) > -np.inf:
            line, at = np.argwhere(~(found > -np.inf))[0]
            start, stop = nodes.starts[nodes.owners[at]], nodes.stops[nodes.owners[at]]
            self._refuse(found[line, at], orders[line, start : at + 1], orders[line, at + 1 : stop])
        return found

    def grouped(self, members: Ints, groups: Runs) -> Floats:
        states = np.zeros((self.form.width, len(groups) + 1))
        for block, fields in self._blocks:
            states[fields, :-1] = block.grouped(members, groups)
        return states

    def merged(self, a: Floats, b: Floats) -> Floats:
        return merged(self.form, a, b)

    def scanned(self, entries: Floats) -> Floats:
        return scanned(self.form, entries)

    def sides(self, entries: Floats, nodes: Ints) -> Floats:
        """NaN becomes ``-inf``, so that the search chooses it and it is then refused."""
        costs = self._costs(entries, self.objective.what, self.priors.take(nodes, axis=1))
        return np.fmax(costs, -np.inf)

    def confirmed(self, costs: Floats, orders: Ints, inside: Bools) -> Floats:
        for line, node in zip(*(costs == -np.inf).nonzero(), strict=True):
            own, rows = self.level.nodes.owners == node, orders[line]
            self._refuse(-np.inf, rows[own & inside[line]], rows[own & ~inside[line]])
        return costs

    def interactions(self, nodes: Ints, tests: Bools, pairs: Ints, least: int) -> Floats:
        found, count = np.empty((len(nodes), len(pairs))), len(tests)
        a, b = pairs.T
        for some in slices(len(nodes), self.form.width * count**2, _CROSSED_CELLS):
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

        The first field is the weight of the rows, which a lone block counts by itself.
        """
        level, count, total = self.level, len(tests) + 1, np.zeros(1)
        for some in slices(
            int(level.nodes.sizes[node]), self.form.width * count, _CROSSED_CELLS // 4
        ):
            rows = level.nodes.starts[node] + np.arange(some.start, some.stop)
            holds = np.vstack([np.ones(len(rows)), tests[:, rows[0] : rows[-1] + 1]])
            terms = [block.terms(rows, node) for block, _ in self._blocks]
            if len(terms) > 1:
                terms.insert(0, holds[:1] if level.weights is None else level.weights[None, rows])
            total = total + (np.vstack(terms)[:, None] * holds).reshape(-1, len(rows)) @ holds.T
        return total.reshape(-1, count, count)

    def _fits_of(self, sums: Floats, nodes: Ints, least: int) -> Floats:
        """``COST`` of sums that ``_crossed`` gave, or NaN if they are of too few rows."""
        enough = (sums[0] >= least).ravel().nonzero()[0]
        own = sums[-self.form.width :].reshape(self.form.width, -1).take(enough, axis=1)
        owners = nodes[enough // sums.shape[2]]
        costs = np.full(sums.shape[1:], np.nan)
        costs.ravel()[enough] = sum(
            block.costs(block.states_of(own[fields], owners), COST, None)
            for block, fields in self._blocks
        )
        return costs
