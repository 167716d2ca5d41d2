"""The statistics of consecutive runs of a batch, such as its segments or a tree's leaves."""

from collections.abc import Sequence

from fmodel.core import S, Summary, X
from fmodel.core._batches import Items
from fmodel.core._support import is_built_in


def statistics_of(model: Summary[X, S], xs: Items[X], spans: Sequence[Sequence[int]]) -> list[S]:
    """One for each start and stop, in order. A built-in family takes one pass over them all."""
    in_runs = getattr(type(model), "_ss_of_runs", None)
    if in_runs and is_built_in(model) and sum(b - a for a, b in spans) == len(xs):
        found: list[S] = in_runs(model, xs, [b for _, b in spans])
        return found
    return [model.ss(xs[a:b]) for a, b in spans]
