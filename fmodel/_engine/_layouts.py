"""The two ways in which a stack holds its entries: as a float form's states, or as statistics.

Either way the entries are the columns of a matrix, whose first row counts their items. A *ledger*
is that row and a second, which sums the terms of ``lpr`` that are free of theta.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Generic, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmodel._engine._float_form import COST, SUMS, Block, FloatForm, worth_compiling
from fmodel._engine._objective import cost_of
from fmodel._engine._states import (
    block_costs,
    converted,
    grouped,
    growing_costs,
    item_states,
    merged,
    scaled,
    scanned,
    steadily_merged,
)
from fmodel.core import (
    Batch,
    CapabilityError,
    Floats,
    Ints,
    S,
    Scalable,
    Share,
    Theta,
    present,
    scalable,
)
from fmodel.core._batches import Items, object_column

Entries: TypeAlias = NDArray[Any]
UNFIT = (ValueError, ArithmeticError)
"""What a model may raise for a few items that fix no theta, such as a singular design."""

_USUAL_PASSES = 64  # over a stack's items, by a learner that asks for the costs of cuts
_AT_NO_FLOOR = -300.0
"""Nats an item. A spread with no resolution is held up only by the range of doubles, and then costs
about -345 where the model's own cost is ``-inf``."""


@dataclass(frozen=True, eq=False)
class Flat(Generic[Theta, S]):
    """States, below a ledger unless their own first row and their costs say all."""

    form: FloatForm[Theta, S]
    forced_ledger: bool = False
    cut_from: int = 0
    """The most items of any form that this is a slice of. It says whether compiling will pay."""

    @cached_property
    def _whole(self) -> FloatForm[Theta, S]:
        """The form with the ledger as its first block."""
        form = self.form
        if len(form.blocks) == 1 and form.bases is None and not self.forced_ledger:
            return form
        terms = np.where(form.skipped(), np.nan, 0.0 if form.bases is None else form.bases())
        ledger = Block(SUMS, terms[:, None], 2, form.blocks[0].formulas)
        return replace(form, blocks=(ledger, *form.blocks))

    @property
    def nothing(self) -> Entries:
        return np.zeros((self._whole.width, 1))

    def items(self) -> Entries:
        return item_states(self._whole)

    def apart(self, entries: Entries) -> tuple[Floats, Floats]:
        """The ledger and the states."""
        if len(entries) > self.form.width:
            return entries[:2], entries[2:]
        return np.stack([entries[0], np.zeros(entries.shape[1])]), entries

    def merged(self, a: Entries, b: Entries, *, steadily: bool = False) -> Entries:
        return (steadily_merged if steadily else merged)(self._whole, a, b)

    def scanned(self, entries: Entries) -> Entries:
        return scanned(self._whole, entries)

    def scaled(self, entries: Entries, factors: Floats) -> Entries:
        return scaled(self._whole, entries, factors)

    def grouped(self, entries: Entries | None, codes: Ints, size: int) -> Entries:
        return grouped(self._whole, entries, codes, size)

    def adopted(self, other: "Flat[Theta, S]", entries: Entries) -> Entries:
        """Entries of the same model on other data, in the units of this layout."""
        ledger, states = other.apart(entries)
        triples = zip(other.form.blocks, self.form.blocks, other.form.fields, strict=True)
        own = [converted(old, new, states[fields]) for old, new, fields in triples]
        return np.concatenate(own if self._whole is self.form else [ledger, *own])

    def cuts(self, what: int) -> Floats:
        """``Stack.cuts`` of the form's items, with no state kept."""
        form, n = self._having(what), len(self.form)
        slow = worth_compiling(_USUAL_PASSES * form.seconds(1, max(n, self.cut_from)))
        packed, orders = form.packed(what) if slow else None, (range(n), range(n - 1, -1, -1))
        heads, tails = (growing_costs(form, packed, order, what) for order in orders)
        if what == COST and any(block.floorless for block in form.blocks):
            for costs in heads, tails:
                costs[costs < _AT_NO_FLOOR * np.arange(n + 1)] = -math.inf
        return np.asarray(heads + tails[::-1] - form.log_bases().sum())

    def _having(self, what: int) -> FloatForm[Theta, S]:
        if not self.form.has(what):
            raise CapabilityError(
                "the stack's family has no prior until data fixes its scale; "
                "make the stack of family.calibrated(xs), or use Bic()"
            )
        return self.form

    def costs(self, entries: Entries, what: int) -> Floats:
        states = entries[len(entries) - self._having(what).width :]
        total = np.zeros(states.shape[1]) if self._whole is self.form else -entries[1]
        with np.errstate(all="ignore"):
            for block, fields in zip(self.form.blocks, self.form.fields, strict=True):
                n, costs = states[fields.start], block_costs(block, states[fields], what)
                if block.floorless and what == COST:
                    costs = np.where(costs < _AT_NO_FLOOR * n, -math.inf, costs)
                np.add(total, costs + block.left_out * n, out=total, where=n > 0)
        return total

    def theta(self, entry: Entries) -> Theta:
        return self.form.mle(np.ascontiguousarray(entry[len(entry) - self.form.width :]))

    def estimates(self, entries: Entries) -> object:
        """See ``FloatForm.estimates``. It is None if the model cannot make them all at once."""
        with np.errstate(all="ignore"):
            states = entries[len(entries) - self.form.width :]
            return None if self.form.estimates is None else self.form.estimates(states)

    def mapped(self, f: Callable[[Theta], Any]) -> "Flat[Any, S]":
        mle = self.form.mle
        form = replace(self.form, mle=lambda state: f(mle(state)), estimates=None, lprs=None)
        return replace(self, form=form)

    def as_plain(self, entries: Entries) -> tuple["Plain[Theta]", Entries]:
        """Each entry as an object of its own, so that it can stand beside a statistic."""
        plain = Plain(
            self.nothing,
            self.merged,
            lambda s, factor: self.scaled(s, np.array([factor])),
            lambda s, what: float(self.costs(s, what)[0]),
            lambda s: self.theta(s[:, 0]),
        )
        return plain, boxed(entries[0], 0.0, list(entries.T[:, :, None]))


@dataclass(frozen=True, eq=False)
class Plain(Generic[Theta]):
    """A ledger above a row of statistics, which Python merges one by one."""

    empty: object
    merge: Callable[[Any, Any], Any]
    scale: Callable[[Any, float], Any]
    cost: Callable[[Any, int], float]
    mle: Callable[[Any], Theta]

    @property
    def nothing(self) -> Entries:
        return boxed(0.0, 0.0, [self.empty])

    def merged(self, a: Entries, b: Entries, *, steadily: bool = False) -> Entries:
        return np.concatenate([a[:2] + b[:2], np.frompyfunc(self.merge, 2, 1)(a[2:], b[2:])])

    def scanned(self, entries: Entries) -> Entries:
        statistics = np.frompyfunc(self.merge, 2, 1).accumulate(entries[2:], axis=-1)
        return np.concatenate([entries[:2].cumsum(axis=-1), statistics])

    def scaled(self, entries: Entries, factors: Floats) -> Entries:
        statistics = np.frompyfunc(self.scale, 2, 1)(entries[2:], factors)
        return np.concatenate([entries[:2] * factors, statistics])

    def grouped(self, entries: Entries | None, codes: Ints, size: int) -> Entries:
        assert entries is not None
        statistics = [self.empty] * size
        for code, s in zip(codes.tolist(), entries[2], strict=True):
            statistics[code] = self.merge(statistics[code], s)
        n, terms = (np.bincount(codes, row, size) for row in entries[:2].astype(np.float64))
        return boxed(n, terms, statistics)

    def costs(self, entries: Entries, what: int) -> Floats:
        def cost(n: float, terms: float, s: object) -> float:
            try:
                return self.cost(s, what) - terms if n else 0.0
            except UNFIT:
                return math.nan

        return np.array(list(map(cost, *entries)), dtype=np.float64)

    def theta(self, entry: Entries) -> Theta:
        return self.mle(entry[2])

    def estimates(self, entries: Entries) -> None:
        return None

    def mapped(self, f: Callable[[Theta], Any]) -> "Plain[Any]":
        return replace(self, mle=lambda s: f(self.mle(s)))

    def as_plain(self, entries: Entries) -> tuple["Plain[Theta]", Entries]:
        return self, entries

    def beside(self, other: "Plain[Any]") -> "Plain[Any]":
        """The layout of pairs."""
        return Plain(
            (self.empty, other.empty),
            lambda a, b: (self.merge(a[0], b[0]), other.merge(a[1], b[1])),
            lambda s, factor: (self.scale(s[0], factor), other.scale(s[1], factor)),
            lambda s, what: self.cost(s[0], what) + other.cost(s[1], what),
            lambda s: (self.mle(s[0]), other.mle(s[1])),
        )


Layout: TypeAlias = Flat[Theta, S] | Plain[Theta]


def boxed(n: Entries | float, terms: Entries | float, statistics: Batch[object]) -> Entries:
    """The entries of a plain layout."""
    entries = np.empty((3, len(statistics)), dtype=object)
    entries[0], entries[1], entries[2] = n, terms, object_column(statistics)
    return entries


def plain_items(model: Any, items: Items[Any]) -> tuple[Plain[Any], Entries]:
    """Each item's own statistic. The model may lack all that the caller will not ask for."""
    model.ss(items)  # so that a bad item is named by its place

    def scale(s: object, factor: float) -> object:
        if factor % 1 == 0 and not isinstance(model, Scalable):
            return reduce(model.merge_ss, [s] * int(factor), layout.empty)
        return scalable(model, "a fractional weight").scale_ss(s, factor)

    layout: Plain[Any] = Plain(
        model.ss(items[:0]),
        model.merge_ss,
        scale,
        lambda s, what: cost_of(model, s, what),
        lambda s: model.mle(s),
    )
    statistics = [model.ss(items[i : i + 1]) for i in range(len(items))]
    return layout, boxed(present(model, items).astype(np.float64), 0.0, statistics)


def side_by_side(
    forms: Sequence[FloatForm[Any, Any]],
    shares: Sequence[Share],
    size: int,
    mle: Callable[[Sequence[Floats]], Any],
    join_theta: Callable[[Sequence[Any]], Any],
    split_ss: Callable[[Any], Sequence[Any]],
) -> FloatForm[Any, Any]:
    """The form of independent parts, each over its own share of so many items.

    ``mle`` takes a state for each part.
    """
    cuts = np.cumsum([form.width for form in forms])[:-1]
    pairs = list(zip(forms, shares, strict=True))
    based = [(form.bases, share) for form, share in pairs if form.bases is not None]
    estimators = [form.estimates for form in forms if form.estimates is not None]

    def state(s: object) -> Floats:
        return np.concatenate([f.state(own) for f, own in zip(forms, split_ss(s), strict=True)])

    def estimates(states: Floats) -> object:
        return join_theta(
            [f(own) for f, own in zip(estimators, np.split(states, cuts), strict=True)]
        )

    def bases() -> Floats:
        return reduce(np.add, (share.spread(own(), size) for own, share in based))

    return FloatForm(
        tuple(block.spread(own.positions, size) for form, own in pairs for block in form.blocks),
        lambda state: mle(np.split(state, cuts)),
        state,
        estimates if len(estimators) == len(forms) else None,
        bases if based else None,
        resumable=all(form.resumable for form in forms),
    )
