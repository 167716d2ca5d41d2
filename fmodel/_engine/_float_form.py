"""The private interface between models and compiled learners: a data set's float form.

A model whose statistic has a fixed size describes a data set as *blocks*, one for each independent
part. A block lifts each item to a few floats, and gathers items in a *state*, a vector whose first
field is their count. The states of the blocks stand end to end. ``_states`` has the kernels that
add to, merge and cost states; they are compiled once, for every model.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeAlias

import numpy as np

from fmodel._engine._message_length import Code
from fmodel.core import Batch, Bools, Floats, Ints, ModelType, S, Theta, X

SUMS = 0
"""The item is k features, and the state is (n, their k sums)."""
TALLY = 1
"""The item is the number of a category, and the state is (n, a count for each category)."""
MOMENTS = 2
"""The item is k values, and the state is (n, k means, the centred products for i <= j by rows)."""

Cost: TypeAlias = Callable[[Floats, Floats], float]
"""``cost(state, constants)``: the least ``-ll`` over all thetas, for a state with n > 0.

It may leave out any sum over the items, since that is the same for every partition. It is plain
Python that numba can compile. It must also return for an empty state or one of NaN, though what
it returns is not used.
"""


def cost_address(cost: Cost, bound: Cost | None = None) -> Callable[[], int | None]:
    """Compile a built-in cost when it is first needed.

    ``bound`` serves the signed states that pruning makes, which no data may have. It must not
    exceed the least ``-ll``; NaN and ``-inf`` are always safe. By default ``cost`` does both.
    """

    def address() -> int:
        from fmodel._engine.kernels import compile_cost

        return compile_cost(cost, bound or cost)

    return address


@dataclass(frozen=True, eq=False)
class Block:
    """One independent part of a model, over one data set."""

    shape: int
    items: Floats
    """One row an item. A row that starts with NaN is a gap."""
    width: int
    """The length of a state."""
    address: Callable[[], int | None]
    """Where the compiled cost is, or None (after a warning) if it will not compile."""
    constants: Sequence[float] = ()
    code: Code | None = None
    """How the cost becomes a message length, if the model states one."""
    users: bool = False
    """Whether the cost is made of a user's functions, which may not compile."""

    def spread(self, present: Bools) -> "Block":
        """The block with a gap wherever ``present`` is false."""
        items = np.full((len(present), self.items.shape[1]), np.nan)
        items[present] = self.items
        return replace(self, items=items)


SHAPE, COLUMN, COLUMNS, FIELD, FIELDS, CONSTANT, CONSTANTS, ADDRESS = range(8)
"""The columns of ``PackedForm.blocks``: after the shape, where each span starts and its length."""


class PackedForm(NamedTuple):
    """a float form as kernels take it. Its numba type is the same for every model."""

    items: Floats
    blocks: Ints
    constants: Floats
    codes: Floats
    width: int


@dataclass(frozen=True, eq=False)
class FloatForm(Generic[Theta]):
    """A data set as a calibrated model sees it."""

    blocks: tuple[Block, ...]
    mle: Callable[[Floats], Theta]
    """The estimate from a state."""
    lprs: Callable[[Theta], Floats]
    """The model's ``lprs`` of this data set, which is not read and checked again."""

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    def compiled(self) -> PackedForm | None:
        """The form as kernels take it, or None if one of its costs will not compile."""
        blocks = self.blocks
        if None in (addresses := [block.address() for block in blocks]):
            return None
        table = np.zeros((len(blocks), 8), dtype=np.int64)
        table[:, ADDRESS] = np.array(addresses)
        table[:, SHAPE] = [block.shape for block in blocks]
        table[:, COLUMNS] = [block.items.shape[1] for block in blocks]
        table[:, FIELDS] = [block.width for block in blocks]
        table[:, CONSTANTS] = [len(block.constants) for block in blocks]
        lengths = table[:, [COLUMNS, FIELDS, CONSTANTS]]
        table[:, [COLUMN, FIELD, CONSTANT]] = lengths.cumsum(axis=0) - lengths
        items = blocks[0].items if len(blocks) == 1 else np.hstack([b.items for b in blocks])
        return PackedForm(
            np.require(items, np.float64, ["C", "W"]),
            table,
            np.array([*(c for block in blocks for c in block.constants), 0.0]),
            np.array([block.code or (np.nan,) * 3 for block in blocks], dtype=np.float64),
            self.width,
        )


def float_form(model: ModelType[X, Theta, S], xs: Batch[X]) -> FloatForm[Theta] | None:
    """The data's form, or None if the model has none and the learner must use its statistic.

    Only the model's own class is asked: a subclass or a wrapper may have changed the likelihood.
    """
    make = vars(type(model)).get("_float_form")
    form: FloatForm[Theta] | None = None if make is None else make(model, xs)
    return form
