"""The private layout of a stack: a data set in floating point.

A model whose statistic has a fixed size describes a data set as *blocks*, one for each independent
part. A block turns each item into a few floats, and gathers items in a *state*, a vector whose
first field is their count. The states of the blocks stand end to end, and many states stand side
by side as the columns of a matrix. ``_states`` works on them with NumPy, and ``kernels`` in
compiled code.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from typing import Any, Generic, NamedTuple, Protocol

import numpy as np

from fmodel._engine._message_length import Code
from fmodel.core import Batch, Bools, Floats, Ints, S, Summary, Theta, X
from fmodel.core._batches import Items

SUMS = 0
"""The item is k features, and the state is (n, their k sums)."""
TALLY = 1
"""The item is the number of a category, and the state is (n, a count for each category)."""
MOMENTS = 2
"""The item is k values, and the state is (n, k means, the centred products for i <= j by rows)."""

COST, BOUND, MESSAGE, EVIDENCE = range(4)
"""What is computed from a state: ``-ll`` at the mle; a lower bound on that for the signed states
that pruning makes, where NaN stands for none; the message length; or ``-log_evidence``. All leave
out the same sum over the items, which no partition changes."""


class Formulas(Protocol):
    """A block's costs, for NumPy and as machine code."""

    @property
    def users(self) -> bool:
        """Whether they are made of a user's functions, which may raise or fail to compile."""
        ...

    def costs(self, states: Floats, constants: Floats) -> Floats:
        """``COST`` of each column. What it gives for an empty state is not used."""
        ...

    def evidence_costs(self, states: Floats, constants: Floats, prior: Floats) -> Floats:
        """``EVIDENCE`` of each column. The prior is one state, or one for each column."""
        ...

    def address(self, evidence: bool) -> int | None:
        """Where the compiled formula is, or None (after a warning) if it will not compile."""
        ...

    def seconds(self, width: int) -> tuple[float, float]:
        """Roughly how long ``costs`` takes: for a call, and for each state."""
        ...


class BlockPrior(NamedTuple):
    """A prior, as the state of a few imaginary items.

    Centred on some data, it is the merge of the two states, scaled back to its own count. Then
    ``root_share`` of it is replaced by ``root``, the prior that calibration gave.
    """

    state: Floats
    root: Floats
    root_share: float


@dataclass(frozen=True, eq=False)
class Block:
    """One independent part of a model, over one data set."""

    shape: int
    items: Floats
    """One row for each item. A row that starts with NaN is skipped."""
    width: int
    """The length of a state."""
    formulas: Formulas
    constants: Sequence[float] = ()
    code: Code | None = None
    """How the cost becomes a message length, if the model has one."""
    prior: BlockPrior | None = None
    """If the model is ``Bayesian``."""
    fitted_lprs: Callable[[Floats, Floats, Floats], Floats] | None = None
    """``(states, columns, constants)``: each item's ``lpr``, less ``log_bases``, at the mle of each
    state, with a row for each state. ``columns`` is ``items.T``. It spares EM making thetas."""

    left_out: float = 0.0
    """What the costs leave out of each item's ``-lpr`` for being in the block's own units."""
    units: Callable[[], tuple[Floats, Floats]] | None = None
    """If they depend on the data: an origin, and the matrix that makes items of ``x - origin``."""
    floorless: bool = False
    """Whether the items are real numbers with no resolution, so that ties may cost ``-inf``."""

    def spread(self, positions: Ints | None, size: int) -> "Block":
        """The block with its items at these positions among so many, and the others skipped."""
        if positions is None:
            return self
        items = np.full((size, self.items.shape[1]), np.nan)
        items[positions] = self.items
        return replace(self, items=items)


SHAPE, COLUMN, COLUMNS, FIELD, FIELDS, CONSTANT, CONSTANTS, ADDRESS, EVIDENCE_ADDRESS = range(9)
"""The columns of ``PackedForm.blocks``: the shape, where each span starts and its length, and the
addresses of the formulas."""


class PackedForm(NamedTuple):
    """A float form as kernels take it. Its numba type is the same for every model."""

    items: Floats
    blocks: Ints
    constants: Floats
    """Each block's constants, followed by the ``FIELDS`` numbers of its prior's state."""
    codes: Floats
    width: int


class Running(NamedTuple, Generic[S]):
    """A family with one feature, in Python's own floats, which beat NumPy on a single item."""

    feature: Callable[[float], float]
    """Of one item. It is NaN or infinite for one that the family would refuse."""
    total: Callable[[S], float]
    """The sum of the features of the items that a statistic summarises."""
    cost: Callable[[int, float], float]
    """``-ll`` at the mle, from a count and a total, less some sum over the items."""


@dataclass(frozen=True, eq=False)
class FloatForm(Generic[Theta, S]):
    """A data set as a calibrated model sees it."""

    blocks: tuple[Block, ...]
    mle: Callable[[Floats], Theta]
    """The estimate from a state."""
    state: Callable[[S], Floats]
    """The state of the items that an exact statistic summarises."""
    estimates: Callable[[Floats], object] | None = None
    """``mle`` of many states: a theta, or a dict of its fields, with an array for each number."""
    bases: Callable[[], Floats] | None = None
    """For each item, the terms of its ``lpr`` that are free of theta and that the costs omit."""
    lprs: Callable[[Theta], Floats] | None = None
    """The model's ``lprs`` of this data set, which is not read and checked again."""
    source: object = None
    """The batch that the family was given. The next two serve only a model that passes it on."""
    runs: Callable[[Batch[Any], Sequence[int]], list[S]] | None = None
    """The exact statistics of consecutive runs of any batch, from their ends, in one pass."""
    running: Callable[[float], Running[S] | None] | None = None
    """The running form for items near a value."""
    resumable: bool = True
    """Whether ``state`` takes the model's own statistic, which a user's class may not share."""

    @cached_property
    def fields(self) -> tuple[slice, ...]:
        """Where each block stands in a state."""
        ends = accumulate((block.width for block in self.blocks), initial=0)
        return tuple(slice(start, stop) for start, stop in pairwise(ends))

    @cached_property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    def __len__(self) -> int:
        return len(self.blocks[0].items)

    def __bool__(self) -> bool:
        return True

    def skipped(self) -> Bools:
        """The items that every block skips."""
        return reduce(np.logical_and, (np.isnan(block.items[:, 0]) for block in self.blocks))

    def log_bases(self) -> Floats:
        """For each item, all of its ``lpr`` that the costs leave out."""
        total = np.zeros(len(self)) if self.bases is None else self.bases()
        for block in self.blocks:
            if block.left_out:
                total = total - block.left_out * ~np.isnan(block.items[:, 0])
        return total

    def has(self, what: int) -> bool:
        """Whether every block can compute this."""
        return all(
            {MESSAGE: block.code, EVIDENCE: block.prior}.get(what, block) is not None
            for block in self.blocks
        )

    def seconds(self, calls: float, states: float) -> float:
        """Roughly how long NumPy takes to cost so many states in all, in so many calls."""
        times = (block.formulas.seconds(block.width) for block in self.blocks)
        return sum(calls * call + states * state for call, state in times)

    def packed(self, what: int = COST) -> PackedForm | None:
        """The form as kernels take it, or None if one of its formulas will not compile."""
        blocks = self.blocks
        addresses = [
            (b.formulas.address(False), b.formulas.address(True) if what == EVIDENCE else 0)
            for b in blocks
        ]
        if any(None in pair for pair in addresses):
            return None
        table = np.zeros((len(blocks), 9), dtype=np.int64)
        table[:, [ADDRESS, EVIDENCE_ADDRESS]] = np.array(addresses)
        table[:, SHAPE] = [block.shape for block in blocks]
        table[:, COLUMNS] = [block.items.shape[1] for block in blocks]
        table[:, FIELDS] = [block.width for block in blocks]
        table[:, CONSTANTS] = [len(block.constants) for block in blocks]
        lengths = table[:, [COLUMNS, FIELDS, CONSTANTS]]
        lengths[:, 2] += lengths[:, 1]
        table[:, [COLUMN, FIELD, CONSTANT]] = lengths.cumsum(axis=0) - lengths
        items = blocks[0].items if len(blocks) == 1 else np.hstack([b.items for b in blocks])
        priors = (np.zeros(b.width) if b.prior is None else b.prior.state for b in blocks)
        return PackedForm(
            np.require(items, np.float64, ["C", "W"]),
            table,
            np.concatenate([[*b.constants, *p] for b, p in zip(blocks, priors, strict=True)]),
            np.array([block.code or (np.nan,) * 3 for block in blocks], dtype=np.float64),
            self.width,
        )


def rows_of(form: FloatForm[Theta, S], rows: Ints | slice) -> FloatForm[Theta, S]:
    """The form of only these items."""
    blocks, bases = tuple(replace(b, items=b.items[rows]) for b in form.blocks), form.bases
    some = None if bases is None else lambda: bases()[rows]
    return replace(form, blocks=blocks, bases=some, lprs=None, source=None)


def statistics_of(
    model: Summary[X, S],
    form: FloatForm[Theta, S] | None,
    xs: Items[X],
    spans: Sequence[Sequence[int]],
) -> list[S]:
    """The statistic from each start to its stop, in order: of segments, or of a tree's leaves."""
    if form is not None and form.runs and sum(b - a for a, b in spans) == len(xs):
        return form.runs(xs, [b for _, b in spans])
    return [model.ss(xs[a:b]) for a, b in spans]


_LONGEST_UNCOMPILED = 0.25  # seconds


def worth_compiling(numpy_seconds: float) -> bool:
    """Whether to compile, given a rough figure for this call's time without compiled code."""
    disabled = os.environ.get("NUMBA_DISABLE_JIT", "0").strip() not in ("", "0")
    return numpy_seconds > _LONGEST_UNCOMPILED and not disabled
