"""Growing a tree past its criterion, and pruning it back."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fmodel._engine import (
    Objective,
    choose_path,
    objective_of,
    require_criterion,
)
from fmodel._table import Table, TableLike, doubts, empty_column, never_repeats, read_table
from fmodel.core import (
    Batch,
    Bic,
    Criterion,
    DataError,
    Estimable,
    Ints,
    ParameterError,
    Progress,
    S,
    Theta,
    X,
    calibrate,
    fallible,
    present,
    reporter,
    require_capability,
    show,
    warn,
)
from fmodel.core._batches import Items, take
from fmodel.core._support import whole_number
from fmodel.tree._costs import Costs, PlainCosts, checked
from fmodel.tree._features import Orders, presort
from fmodel.tree._nodes import Branch, Leaf, Node
from fmodel.tree._search import Search, Split
from fmodel.tree._splits import Splitter
from fmodel.tree._tree import Tree, one_each

_FEW_CUTS = math.log(8)
_FEW_ROWS = 256
_SECONDS = 4e-6  # roughly, for a plain sweep to carry one field of one item across
_FINEST = 1e-6  # nats; smaller gains can drown in the constant of ll, which a float form leaves out

Sketch = list[Split | None]
"""A tree in prefix order: a split, its first side, then its second. None is a leaf."""


@fallible
def grow_tree(
    features: TableLike,
    targets: Batch[X],
    model: Estimable[X, Theta, S],
    *,
    criterion: Criterion = Bic(),
    max_depth: int | None = None,
    min_size: int | None = None,
    lookahead: int = 6,
    progress: Progress | None = None,
) -> Tree[X, Theta, S]:
    """A decision tree on the features, with the model fitted to the targets in each leaf.

    ``features`` is a frame, an array or a list of rows: numbers, categories, dates and gaps.
    ``criterion`` says what a split must gain, and ``min_size`` how many rows a leaf must hold.
    Growth goes on through as many as ``lookahead`` splits in a row that do not pay, and the tree
    is then pruned; 0 is plain greedy growth. ``progress`` is told how many rows have found a leaf.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> hours = {"hour": [1, 3, 5, 7, 9, 11, 13, 15]}
    >>> tree = run(grow_tree(hours, [0, 1, 0, 1, 9, 12, 8, 11], Poisson()))
    >>> tree.nodes[0].labels
    ('hour < 8', 'hour >= 8')
    >>> tree.predict({"hour": [2, 12]})
    [0.5, 10.0]
    """
    require_capability(model, Estimable, "grow_tree")
    require_criterion(criterion)
    deepest = math.inf if max_depth is None else whole_number("max_depth", max_depth, least=0)
    lookahead = whole_number("lookahead", lookahead, least=0)

    table = read_table(features)
    items = one_each(table, targets)
    model = calibrate(model, items)
    objective = objective_of(model, criterion)
    least = whole_number("min_size", objective.min_size if min_size is None else min_size)
    everything, kept = model.ss(items), present(model, items)
    if not kept.any() or not table.columns:
        lack = "features" if kept.any() else "targets but gaps" if len(items) else "rows"
        raise DataError(f"there are no {lack}; a tree needs a feature, and a row with a target")
    if not kept.all():
        table, items = table.take(kept), take(items, np.flatnonzero(kept))
    if min_size is not None and least > len(items):
        raise ParameterError(f"min_size is {least}, but there are only {len(items)} rows; lower it")
    # A row with a target is no blank line, even if all its features are empty.
    blank = np.logical_and.reduce([column.missing for column in table.columns])
    for doubt in doubts((table.take(~blank) if blank.any() else table).columns):
        warn(doubt)

    def cost(s: S) -> float:
        return checked(objective.cost(s))

    cost(everything)  # a model that cannot be costed fails here, whichever path it would take
    sweeps = len(table.columns) * min(deepest, math.log2(len(items)))
    plain = PlainCosts(items, model, model.ss([]), cost)
    costs = _compiled(objective, items, sweeps, plain) or plain
    columns, orders = presort(_without_identifiers(table))
    search = Search(columns, Splitter(costs, least), objective)
    sketch = prune(list(grow(search, orders, deepest, lookahead, reporter(progress))))

    def leaf(depth: int, rows: Ints) -> Leaf[Theta, S]:
        s = model.ss(take(items, rows))
        return Leaf(depth, len(rows), model.mle(s), s)

    nodes = _nodes(sketch, len(items), leaf)
    total = math.fsum(cost(node.ss) for node in nodes if isinstance(node, Leaf))
    total += math.fsum(split.price for split in sketch if split)
    used = {node.condition.column for node in nodes if isinstance(node, Branch)}
    return Tree(nodes, total, model, table.schema.keeping(used))


def _without_identifiers(table: Table) -> Table:
    """Empty the columns whose categories never repeat: a set of them could fit any targets."""
    names = [c.name for c in table.columns if c.kind == "category" and never_repeats(c)]
    if names:
        warn(
            f"left out as identifiers, since their values never repeat: {show(names)[1:-1]}; "
            "drop them from the features, or convert them if they are numbers or dates"
        )
    columns = (empty_column(c.name, len(table)) if c.name in names else c for c in table.columns)
    return replace(table, columns=tuple(columns))


def _compiled(
    objective: Objective[X, Theta, S], items: Items[X], sweeps: float, plain: Costs
) -> Costs | None:
    """None if the model has no float form, or if so many plain sweeps cost less than compiling."""
    seconds = sweeps * len(items) * _SECONDS
    path = choose_path(objective.model, items, objective.what, lambda f: seconds * (f.width + 4))
    if path.packed is None:
        return None
    from fmodel.tree._kernels import CompiledCosts

    return CompiledCosts(path.packed, objective.what, plain)


class _Bud(NamedTuple):
    orders: Orders
    depth: int
    losses: int
    """How many splits in a row, just above, did not pay."""


def grow(
    search: Search, orders: Orders, max_depth: float, lookahead: int, progress: Progress
) -> Iterator[Split | None]:
    """The sketch of a tree that is too large."""
    buds, done, total = [_Bud(orders, 0, 0)], 0, orders.shape[1]
    while buds:
        orders, depth, losses = buds.pop()
        may_lose = losses < lookahead and depth + 1 < max_depth
        if may_lose:
            split = search.farsighted(orders, depth)
        else:
            split = search.greedy(orders) if depth < max_depth else None
        if split is None or not (split.profit > 0 or may_lose):
            yield None
            done += orders.shape[1]
        elif depth + 1 == max_depth:
            yield from (split, None, None)
            done += orders.shape[1]
        else:
            yield split
            losses = 0 if split.profit > 0 else losses + _weight(split, orders.shape[1])
            yes, no = search.sides(orders, split.test)
            buds += _Bud(no, depth + 1, losses), _Bud(yes, depth + 1, losses)
        progress(done, total)


def _weight(loss: Split, n: int) -> int:
    """The look-ahead that a loss uses up. Few rows cannot repay many cuts that are dear."""
    return 3 if n < _FEW_ROWS and loss.choice > _FEW_CUTS else 1


def prune(sketch: Sequence[Split | None]) -> Sketch:
    """The most profitable tree that cutting branches from this one can leave."""
    backwards: Sketch = []
    subtrees: list[tuple[float, int]] = []  # the profit of each, and where it starts in backwards
    for split in reversed(sketch):
        profit, start = 0.0, len(backwards)
        if split is not None:
            (first, _), (second, start) = subtrees.pop(), subtrees.pop()
            profit = max(0.0, split.profit + first + second)
        if not profit:
            del backwards[start:]
        backwards.append(split if profit else None)
        subtrees.append((profit, start))
    return backwards[::-1]


def _nodes(
    sketch: Sketch, n: int, leaf: Callable[[int, Ints], Leaf[Theta, S]]
) -> tuple[Node[Theta, S], ...]:
    nodes: list[Node[Theta, S]] = []
    waiting: list[tuple[Ints, int, int | None]] = [(np.arange(n), 0, None)]
    for here, split in enumerate(sketch):
        rows, depth, no_of = waiting.pop()
        if no_of is not None and isinstance(parent := nodes[no_of], Branch):
            nodes[no_of] = replace(parent, no=here)
        if split is None:
            nodes.append(leaf(depth, rows))
            continue
        holds, gaps = split.test.holds(rows), int(split.test.feature.column.missing[rows].sum())
        condition = split.test.condition()
        nodes.append(Branch(depth, len(rows), condition, here + 1, here + 1, gaps, split.gain))
        waiting += (rows.compress(~holds), depth + 1, here), (rows.compress(holds), depth + 1, None)
    return tuple(nodes)
