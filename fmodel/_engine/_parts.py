"""A combinator taken apart, for a learner that treats some of its parts in a way of their own."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fmodel.core import Batch, Family
from fmodel.core._support import is_built_in


class Parts(NamedTuple):
    """Independent models, each with a batch that has one item for each of the whole's."""

    models: tuple[Family[Any, Any, Any], ...]
    batches: tuple[Batch[Any], ...]
    split: Callable[[Any], Sequence[Any]]
    """From the whole's theta to those of the parts."""
    join: Callable[[Sequence[Any]], Any]
    join_statistics: Callable[[Sequence[Any]], Any]
    with_models: Callable[[Sequence[Any]], Any]
    """The same combinator around other parts."""


def parts_of(model: object, xs: Batch[object]) -> Parts | None:
    """One level of the model, or None if it is not made of parts that each see every item."""
    take_apart = getattr(model, "_parts_on", None) if is_built_in(model) else None
    parts: Parts | None = None if take_apart is None else take_apart(xs)
    return parts
