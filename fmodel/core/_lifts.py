"""Lifting a bare model to the capability that a learner asks for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic

from fmodel.core._capabilities import Estimable, Mergeable
from fmodel.core._requirements import present, require_capability
from fmodel.core._support import whole_number
from fmodel.core._types import (
    AddSs,
    Batch,
    Bools,
    Estimator,
    Model,
    ModelType,
    RemoveSs,
    S,
    Summary,
    Theta,
    X,
)


@dataclass(frozen=True)
class EstimableModel(Model[X, Theta, S]):
    mle: Estimator[Theta, S]
    dof: int
    present: Callable[[Batch[X]], Bools]


@dataclass(frozen=True)
class MergeableSummary(Generic[X, S]):
    ss: Callable[[Batch[X]], S]
    add_ss: AddSs[X, S]
    remove_ss: RemoveSs[X, S]
    merge_ss: Callable[[S, S], S]


def with_mle(
    model: ModelType[X, Theta, S], mle: Estimator[Theta, S], *, dof: int
) -> Estimable[X, Theta, S]:
    """The model type with an estimator, as change-point searches and trees need it.

    >>> from fmodel.models import from_lpr
    >>> laplace = from_lpr(lambda centre, x: -abs(x - centre))
    >>> model = with_mle(laplace, lambda s: sorted(s)[len(s) // 2], dof=1)
    >>> model.mle(model.ss([9, 1, 2]))
    2
    """
    require_capability(model, ModelType, "with_mle")
    five = model.lpr, model.ss, model.ll, model.add_ss, model.remove_ss
    return EstimableModel(*five, mle, whole_number("dof", dof, least=0), partial(present, model))


def with_merge(summary: Summary[X, S], merge_ss: Callable[[S, S], S]) -> Mergeable[X, S]:
    """The summary with a merge, as ``parallel_ss`` needs it.

    >>> from operator import add
    >>> count = Model(
    ...     lpr=lambda theta, x: 0.0,
    ...     ss=len,
    ...     ll=lambda s, theta: 0.0,
    ...     add_ss=lambda s, xs: s + len(xs),
    ...     remove_ss=lambda s, xs: s - len(xs),
    ... )
    >>> with_merge(count, add).merge_ss(count.ss([1, 2]), count.ss([3]))
    3
    """
    require_capability(summary, Summary, "with_merge")
    return MergeableSummary(summary.ss, summary.add_ss, summary.remove_ss, merge_ss)
