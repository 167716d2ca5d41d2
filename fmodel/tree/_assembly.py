"""From the rows of each node, as the search leaves them, to nodes with conditions."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from fmodel._table import Column, Condition, IsMissing, OneOf, threshold_between
from fmodel.core import Estimator, Floats, Ints, S, Theta
from fmodel.tree._levels import Sketch, as_count
from fmodel.tree._nodes import Branch, Leaf, Node


def nodes_of(
    sketch: Sketch,
    columns: Sequence[Column],
    weights: Floats | None,
    statistics: Callable[[Ints, list[list[int]]], list[S]],
    estimator: Estimator[Theta, S],
) -> tuple[Node[Theta, S], ...]:
    """The nodes, in the order in which they print. ``statistics`` takes rows and spans of them."""
    incomplete = [bool(column.missing.any()) for column in columns]

    def size(rows: Ints) -> float:
        return len(rows) if weights is None else as_count(math.fsum(weights[rows].tolist()))

    def rows_of(node: int) -> Ints:
        start, stop = sketch.spans[node]
        return sketch.rows[start:stop]

    def branch(node: int, depth: int, condition: Condition, no: int, absent: float) -> Branch:
        """It can be made only once its ``no`` side has a place."""
        n, ways = size(rows_of(node)), (places[node] + 1, places[no])
        return Branch(depth, n, condition, *ways, as_count(absent), sketch.gains[node])

    def leaf(node: int, depth: int) -> Leaf[Theta, S]:
        """It can be made only once all the leaves are summarised, which is quicker together."""
        s = summaries[sketch.spans[node][0]]
        return Leaf(depth, size(rows_of(node)), estimator(s), s, sketch.alike[node])

    places: dict[int, int] = {}
    made: list[Callable[[], Node[Theta, S]]] = []
    waiting = [(0, 0)]
    while waiting:
        node, depth = waiting.pop()
        places[node], (yes, no) = len(made), sketch.children[node]
        if not yes:
            made.append(partial(leaf, node, depth))
            continue
        column, sides = columns[sketch.columns[node]], [rows_of(yes), rows_of(no)]
        sizes, absent = list(map(size, sides)), [0.0, 0.0]
        if incomplete[sketch.columns[node]]:
            absent = [size(own[column.missing[own]]) for own in sides]
            sides = [own[~column.missing[own]] for own in sides]
        if not column.ordered and sizes[0] > sizes[1]:  # so that the lesser side is named
            yes, no, sides, absent = no, yes, sides[::-1], absent[::-1]
        with_missing = absent[0] > 0 if any(absent) else column.ordered and sizes[0] >= sizes[1]
        condition = _condition(column, sides[0], sides[1], with_missing)
        made.append(partial(branch, node, depth, condition, no, sum(absent)))
        waiting += (no, depth + 1), (yes, depth + 1)

    spans = sorted(sketch.spans[node] for node in places if not sketch.children[node][0])
    summaries = {a: s for (a, _), s in zip(spans, statistics(sketch.rows, spans), strict=True)}
    return tuple(make() for make in made)


def _condition(column: Column, yes: Ints, no: Ints, with_missing: bool) -> Condition:
    """The condition that holds for the ``yes`` rows and not for ``no``. Both have values."""
    values = column.values.take(yes)
    if not len(values):
        return IsMissing(column.name)
    if column.ordered:
        low, high = values.max(), column.values.take(no).min()
        return threshold_between(column, low, high, above=False, or_missing=with_missing)
    levels = tuple(column.levels[code] for code in sorted(set(values.tolist())))
    return OneOf(column.name, levels, or_missing=with_missing)
