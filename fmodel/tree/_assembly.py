"""From the rows of each node, as the search leaves them, to nodes with conditions."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from fmodel._table import Column, Condition, IsMissing, OneOf, threshold_between
from fmodel.core import Floats, Ints, S, Theta
from fmodel.tree._levels import Sketch, as_count
from fmodel.tree._nodes import Branch, Leaf, Node


def nodes_of(
    sketch: Sketch,
    columns: Sequence[Column],
    weights: Floats | None,
    fit: Callable[[Ints], tuple[Theta, S]],
) -> tuple[Node[Theta, S], ...]:
    """The nodes, in the order in which they print."""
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

    places: dict[int, int] = {}
    made: list[Leaf[Theta, S] | Callable[[], Branch]] = []
    waiting = [(0, 0)]
    while waiting:
        node, depth = waiting.pop()
        places[node], (yes, no) = len(made), sketch.children[node]
        if not yes:
            rows = rows_of(node)
            made.append(Leaf(depth, size(rows), *fit(rows), sketch.alike[node]))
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

    return tuple(node if isinstance(node, Leaf) else node() for node in made)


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
