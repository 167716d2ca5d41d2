"""From a model to its stack, and from that to a path: the exact statistic, NumPy or compiled code.

Compiled code takes a second to load, and far longer to compile after an install, so it is kept
for large problems. The choice follows from the call's arguments alone. No clock, counter or cache
has a say in it, so the same call always takes the same path.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Generic, Protocol, runtime_checkable

import numpy as np

from fmodel._engine._float_form import FloatForm, PackedForm, rows_of, worth_compiling
from fmodel._engine._layouts import UNFIT, Flat, plain_items, side_by_side
from fmodel._engine._stack import Stack
from fmodel.core import (
    Batch,
    CapabilityError,
    Composite,
    Floats,
    LimitError,
    Mergeable,
    Merging,
    ModelType,
    S,
    Share,
    Theta,
    X,
    X_contra,
    bound,
    require_capability,
    show,
)
from fmodel.core._batches import as_items
from fmodel.core._support import ByInstance, offers

MOST_SKIPPED = 2**25
"""Each part of a stack has a place for every item, even for those that it does not see."""


@runtime_checkable
class Stackable(Protocol[X_contra, Theta, S], metaclass=ByInstance):
    """A model that makes its own stack, and so gets array and compiled speed in every learner.

    It returns the stack of a built-in family or of an ``exponential_family``, changed as needed by
    ``map``, ``contramap``, ``shifted`` and ``beside``.
    """

    def stack(self, xs: Batch[X_contra], /) -> Stack[Theta, S]:
        """One entry for each item."""
        ...


def stack(xs: Batch[X], model: Stackable[X, Theta, S] | Merging[X, Theta, S]) -> Stack[Theta, S]:
    """One statistic for each item. The model is taken as it is, and is not calibrated.

    A model that is not ``Stackable`` gets the same answers from ``ss`` and ``merge_ss``, slowly.

    >>> from fmodel.models import Gaussian
    >>> sales = stack([3.0, 5.0, 4.0, 12.0], Gaussian())
    >>> sales.grouped(["mon", "tue", "mon", "tue"]).to_columns()["mean"]
    array([3.5, 8.5])
    """
    items, names = bound(xs, model)
    if not isinstance(model, type) and offers(model, "stack"):
        made = _own_stack(model, items)
    else:
        require_capability(model, Mergeable, "stack")
        made = Stack(*plain_items(model, items))
    return replace(made, _model=model, _names=names, _rows=xs if hasattr(xs, "iloc") else None)


def _own_stack(model: Any, xs: Batch[X]) -> Stack[Any, Any]:
    """``model.stack(xs)``, without the short cuts that hold only for the family inside it."""
    made = model.stack(xs)
    if not isinstance(made, Stack) or len(made) != len(xs):
        raise CapabilityError(
            f"{type(model).__name__}.stack gave {show(made)} for {len(xs):,} items; it must return "
            "a Stack with one entry for each item"
        )
    if (form := made._form) is None:
        return made
    if made._model is not model:
        try:
            form.state(model.ss([]))
        except (*UNFIT, TypeError, AttributeError):
            form = replace(form, resumable=False)
    if form.source is not xs or not form.resumable:
        form = replace(form, runs=None, running=None)
    lprs = form.lprs or (lambda theta: model.lprs(theta, xs))
    return Stack(Flat(replace(form, lprs=lprs)))


def float_form(model: ModelType[X, Theta, S], xs: Batch[X]) -> FloatForm[Theta, S] | None:
    """The layout of the model's own stack, or None if a learner must use its statistic."""
    with suppress(LimitError):
        return _own_stack(model, xs)._form if offers(model, "stack") else None
    return None


def stack_of(form: FloatForm[Theta, S], family: object) -> Stack[Theta, S]:
    """The stack of a float form's items."""
    return Stack(Flat(form), _model=family)


def joined(
    model: Composite[X, Theta, S],
    parts: Sequence[tuple[Stack[Any, Any], Share]],
    xs: Batch[X],
    otherwise: Callable[[int, Callable[[], Stack[Any, Any]]], object],
) -> Stack[Theta, S]:
    """A combinator's stack, from each part's stack of its own share.

    A part with no items gets ``otherwise(j, pooled)``, where ``pooled()`` merges all the parts.
    """
    forms = [own._form for own, _ in parts if own._form is not None]
    if len(forms) < len(parts):
        return Stack(*plain_items(model, as_items(xs)), _model=model)

    def mle(states: Sequence[Floats]) -> Theta:
        def pooled() -> Stack[Any, Any]:
            layouts = (Flat(replace(rows_of(form, slice(0)), bases=None), True) for form in forms)
            entries = (np.append([state[0], 0.0], state)[:, None] for state in states)
            return reduce(add, map(Stack, layouts, entries))

        pairs = enumerate(zip(forms, states, strict=True))
        return model.join_theta(
            [f.mle(s) if s.any() else otherwise(j, pooled) for j, (f, s) in pairs]
        )

    if sum(len(xs) - len(form) for form in forms) > MOST_SKIPPED:
        raise LimitError(
            f"a stack of {len(xs):,} items under {len(forms):,} parts would hold over "
            f"{MOST_SKIPPED:,} empty states; use stack(xs, family).grouped(labels) in its place"
        )
    shares = [share for _, share in parts]
    form = side_by_side(forms, shares, len(xs), mle, model.join_theta, model.split_ss)
    return stack_of(form, model)


@dataclass(frozen=True, eq=False)
class Path(Generic[Theta, S]):
    """Kernels if there is ``packed``; else NumPy if there is ``form``; else the statistic."""

    form: FloatForm[Theta, S] | None
    packed: PackedForm | None


def choose_path(
    model: ModelType[X, Theta, S],
    xs: Batch[X],
    what: int,
    numpy_seconds: Callable[[FloatForm[Theta, S]], float],
) -> Path[Theta, S]:
    """The path for computing ``what`` of many parts of the data."""
    form = float_form(model, xs)
    if form is None or not form.has(what):
        return Path(None, None)
    return Path(form, form.packed(what) if worth_compiling(numpy_seconds(form)) else None)
