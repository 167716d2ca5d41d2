"""A grown tree: what it predicts, and how it reads."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from typing import Generic

import numpy as np

from fmodel._engine import Law, Predictive, chosen, interval_columns, law_at
from fmodel._table import Condition, Dialect, Schema, TableLike, check_dialect, read_like, sql_all
from fmodel.core import (
    Batch,
    Bayesian,
    CapabilityError,
    Fitted,
    Floats,
    Ints,
    ModelType,
    Names,
    S,
    Theta,
    X,
    counted,
    in_order,
    labels_of,
    lprs_of,
    means_of,
    present,
    probabilities_of,
    require_aligned,
)
from fmodel.core._batches import take
from fmodel.core._display import (
    html_table,
    named_brief,
    named_parameters,
    text_table,
    with_parameters,
)
from fmodel.core._support import FrozenMap, whole_number
from fmodel.tree._input import one_each
from fmodel.tree._nodes import Branch, Leaf, Node
from fmodel.tree._posterior import Posterior, discounted, lazy_laws

_HEADER = ("where", "n", "leaf", "theta")
_DEEPEST_INDENT = 24
_NOTEBOOK_LINES = 200


@dataclass(frozen=True, repr=False)
class Tree(Generic[X, Theta, S]):
    """What ``grow_tree`` returns.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> from fmodel.tree import grow_tree
    >>> days = {"sky": ["sun", "rain", "sun", "fog", "sun", "rain"]}
    >>> print(run(grow_tree(days, [12, 1, 9, 2, 12, 0], Poisson())))
    Tree of 2 leaves and depth 1, from 6 rows
    where                   n  leaf  theta
    sky in {fog, rain}      3     0      1
    sky not in {fog, rain}  3     1     11
    """

    nodes: tuple[Node[Theta, S], ...]
    """The root first, and each branch before all of its ``yes`` side and then its ``no`` side."""
    cost: float = field(compare=False)
    """The nats of the leaves and the splits. It can be compared between models of the same data."""
    model: Fitted[X, Theta, S]
    """The model, calibrated on the targets."""
    _schema: Schema = field(repr=False)
    skipped: int = field(default=0, compare=False)
    """How many rows the model skipped, because a target was missing."""
    _target_names: tuple[str, ...] = ()
    dispersion: float = field(default=1.0, metadata={"since": 3})
    """What the evidence was divided by, because the model does not fit. It is 1 if it does."""
    _stretches: bool = field(default=False, compare=False, metadata={"since": 3})
    """Whether predictions of real numbers take their spread from the leaves."""

    @cached_property
    def leaves(self) -> tuple[Leaf[Theta, S], ...]:
        """The leaves, in the order in which they print."""
        return tuple(node for node in self.nodes if isinstance(node, Leaf))

    @property
    def depth(self) -> int:
        """The most conditions on the way to a leaf."""
        return max(leaf.depth for leaf in self.leaves)

    @property
    def gains(self) -> Mapping[str, float]:
        """The nats gained by the splits on each column that the tree uses, the greatest first."""
        branches = (node for node in self.nodes if isinstance(node, Branch))
        return total_gains((node.condition.column, node.gain) for node in branches)

    @property
    def labels(self) -> tuple[Hashable, ...]:
        """The classes, in the model's order, which is that of the columns of ``predict_proba``."""
        return required_labels(self.model)

    def predict(self, features: TableLike) -> list[Theta]:
        """The theta of each row's leaf."""
        thetas = self._thetas
        return [thetas[leaf] for leaf in self.leaf_of(features).tolist()]

    def predict_proba(self, features: TableLike) -> Floats:
        """For each row, the posterior probability of each of ``labels``.

        >>> from fmodel import run
        >>> from fmodel.models import Categorical
        >>> from fmodel.tree import grow_tree
        >>> ages, pets = {"age": range(12)}, ["cat"] * 6 + ["dog"] * 6
        >>> tree = run(grow_tree(ages, pets, Categorical(["cat", "dog"])))
        >>> tree.labels, tree.predict_proba({"age": [2]}).round(3).tolist()
        (('cat', 'dog'), [[0.929, 0.071]])
        >>> tree.predict_label({"age": [2, 9]})
        ['cat', 'dog']
        """
        return self._probabilities[self.leaf_of(features)]

    def predict_label(self, features: TableLike) -> list[Hashable]:
        """The likeliest of ``labels`` for each row. Among equals it is the first."""
        labels = [self.labels[best] for best in self._probabilities.argmax(axis=1).tolist()]
        return [labels[leaf] for leaf in self.leaf_of(features).tolist()]

    def predict_mean(self, features: TableLike) -> Floats:
        """The mean target of each row under the posterior; a matrix, if a target is a row.

        Under ``on(f, family)``, the target is ``f(x)``.

        >>> from fmodel import run
        >>> from fmodel.models import Gaussian
        >>> from fmodel.tree import grow_tree
        >>> tree = run(grow_tree({"age": range(8)}, [1, 2, 1, 2, 21, 22, 21, 22], Gaussian()))
        >>> tree.predict_mean({"age": [1, 6]}).round(1).tolist()
        [2.6, 20.4]
        """
        thetas = self._posterior.means if self._posterior else self._thetas
        return means_of(self.model, thetas)[self.leaf_of(features)]

    def log_predictive(self, features: TableLike, targets: Batch[X]) -> Floats:
        """The log-probability, or log-density, of each target under its leaf's posterior.

        Unlike ``lprs``, it allows for the doubt in a leaf's theta, so it is the one for new rows.
        A model that is not ``Bayesian`` has no posterior, and gives ``lprs``.
        """
        law = self.predictive(features)._law
        return lprs_under(law, self.model, self._target_names, features, targets)

    def predictive(self, features: TableLike) -> Predictive[Floats]:
        """The distribution of each row's target, whose density is ``log_predictive``.

        >>> from fmodel import run
        >>> from fmodel.models import Poisson
        >>> from fmodel.tree import grow_tree
        >>> tree = run(grow_tree({"age": range(60)}, [1, 3] * 15 + [19, 21] * 15, Poisson()))
        >>> tree.predictive({"age": [5, 50]}).quantile(0.5)
        array([ 2., 20.])
        """
        law = self._posterior.law if self._posterior else self._law_at_thetas
        return Predictive(chosen([law], self.leaf_of(features)))

    def leaf_of(self, features: TableLike) -> Ints:
        """For each row, the position of its leaf in ``leaves``."""
        used = {node.condition.column for node in self.nodes if isinstance(node, Branch)}
        table = read_like(features, self._schema, used)
        columns = {column.name: column for column in table.columns}
        found, waiting, numbers = np.empty(len(table), np.int64), [np.arange(len(table))], count()
        for node in self.nodes:
            rows = waiting.pop()
            if isinstance(node, Leaf):
                found[rows] = next(numbers)
            elif not len(rows):
                waiting += rows, rows
            else:
                holds = node.condition.holds(columns[node.condition.column].take(rows))
                waiting += rows.compress(~holds), rows.compress(holds)
        return found

    def lprs(self, features: TableLike, targets: Batch[X]) -> Floats:
        """The log-probability, or log-density, of each target under the theta of its row's leaf."""
        law = chosen([self._law_at_thetas], self.leaf_of(features))
        return lprs_under(law, self.model, self._target_names, features, targets)

    def path(self, leaf: int) -> tuple[Condition, ...]:
        """The conditions, from the root down, that all hold for just the rows of this leaf."""
        way = self._way_to(whole_number("leaf", leaf, least=0, most=len(self.leaves) - 1))
        return tuple(branch.condition if yes else ~branch.condition for branch, yes in way)

    def to_table(self, level: float | None = None) -> list[dict[str, object]]:
        """One record a leaf, with a column for each parameter, as a data frame takes them.

        With ``level``, each number has its ``uncertainty`` too, which takes the splits as given.
        A row then counts ``1 / dispersion``, as it does in a prediction.

        >>> from fmodel import run
        >>> from fmodel.models import Poisson
        >>> from fmodel.tree import grow_tree
        >>> tree = run(grow_tree({"age": [1, 2, 3, 7, 8, 9]}, [1, 0, 2, 9, 12, 9], Poisson()))
        >>> tree.to_table()[1]
        {'leaf': 1, 'where': 'age >= 5', 'n': 3, 'depth': 1, 'theta': 10.0}
        >>> tree.to_sql()
        'CASE WHEN (`age` < 5 OR `age` IS NULL) THEN 0 ELSE 1 END'
        """
        return [self._record(leaf, level) for leaf in range(len(self.leaves))]

    def to_sql(self, *, dialect: Dialect = "sqlite") -> str:
        """An expression for the number of a row's leaf, as ``leaf_of`` gives it."""
        check_dialect(dialect)
        # It is flat, as databases limit nesting. Earlier leaves took the rows that fail a test.
        ways = map(self._way_to, range(len(self.leaves) - 1))
        tests = [sql_all((step.condition for step, yes in way if yes), dialect) for way in ways]
        cases = " ".join(f"WHEN {test} THEN {leaf}" for leaf, test in enumerate(tests))
        return f"CASE {cases} ELSE {len(tests)} END" if tests else "0"

    @cached_property
    def _posterior(self) -> Posterior[X, Theta, S] | None:
        if not isinstance(self.model, Bayesian):
            return None
        return Posterior(self.model, self.nodes, self.dispersion, self._stretches)

    @property
    def _law_at_thetas(self) -> Law:
        model, thetas = self.model, self._thetas
        return lazy_laws((partial(lprs_of, model, t), partial(law_at, model, [t])) for t in thetas)

    @property
    def _thetas(self) -> list[Theta]:
        return [leaf.theta for leaf in self.leaves]

    @property
    def _probabilities(self) -> Floats:
        """A row for each leaf."""
        shape, posterior = (len(self.leaves), len(self.labels)), self._posterior
        own = posterior.probabilities if posterior else probabilities_of(self.model, self._thetas)
        return own.reshape(shape)

    @cached_property
    def _leaf_places(self) -> list[int]:
        return [place for place, node in enumerate(self.nodes) if isinstance(node, Leaf)]

    def _way_to(self, leaf: int) -> Iterator[tuple[Branch, bool]]:
        """Each branch above a leaf, and whether the way goes on by its ``yes`` side."""
        node, goal = self.nodes[0], self._leaf_places[leaf]
        while isinstance(node, Branch):
            yield node, goal < node.no
            node = self.nodes[node.yes if goal < node.no else node.no]

    def _record(self, number: int, level: float | None) -> dict[str, object]:
        leaf, model, names = self.leaves[number], self.model, self._target_names
        way = [branch.labels[not yes] for branch, yes in self._way_to(number)]
        terms = (f"({s})" if s.endswith(" or missing") and len(way) > 1 else s for s in way)
        where = " and ".join(terms) or "all rows"
        record = {"leaf": number, "where": where, "n": leaf.n, "depth": leaf.depth}
        record = with_parameters(record, named_parameters(model, leaf.theta, names))
        s = discounted(model, leaf.ss, self.dispersion)
        return record | interval_columns(model, s, level, names)

    def _lines(self) -> Iterator[tuple[object, ...]]:
        """A line for each node, under the condition that leads to it."""
        labels, numbers = {0: "all rows"}, count()
        for place, node in enumerate(self.nodes):
            deep = f"[depth {node.depth}] " * (node.depth > _DEEPEST_INDENT)
            where = "| " * (min(node.depth, _DEEPEST_INDENT) - 1) + deep + labels.pop(place)
            if isinstance(node, Leaf):
                theta = named_brief(self.model, node.theta, self._target_names)
                yield where, node.n, next(numbers), theta
                continue
            labels[node.yes], labels[node.no] = node.labels
            if place:
                yield where, node.n, None, None

    def _title(self) -> str:
        leaves = counted(len(self.leaves), "leaf", "leaves")
        rows = counted(round(self.nodes[0].n, 1), "row")
        skipped = f" ({self.skipped:,} more skipped as missing)" if self.skipped else ""
        return f"Tree of {leaves} and depth {self.depth:,}, from {rows}{skipped}"

    def __repr__(self) -> str:
        return f"<{self._title()}>"

    def __str__(self) -> str:
        return f"{self._title()}\n{text_table(_HEADER, list(self._lines()))}"

    def _repr_html_(self) -> str:
        every = list(self._lines())
        more = len(every) - _NOTEBOOK_LINES
        notes = [f"{more:,} more lines; print the tree to see them all."] if more > 0 else []
        return html_table(_HEADER, every[:_NOTEBOOK_LINES], caption=self._title(), notes=notes)


def total_gains(gains: Iterable[tuple[str, float]]) -> Mapping[str, float]:
    """The total for each column, the greatest first."""
    totals = defaultdict[str, float](float)
    for column, gain in gains:
        totals[column] += gain
    return FrozenMap(sorted(totals.items(), key=lambda pair: -pair[1]))


def required_labels(model: ModelType[X, Theta, S]) -> tuple[Hashable, ...]:
    if (labels := labels_of(model)) is None:
        raise CapabilityError(
            f"{type(model).__name__} has no labels, as Categorical and Bernoulli have; "
            "use predict, predict_mean or log_predictive"
        )
    return labels


def lprs_under(
    law: Law, model: Fitted[X, Theta, S], names: Names, features: TableLike, targets: Batch[X]
) -> Floats:
    """Each row's target under its own distribution. One that the model skips gets 0."""
    require_aligned(features=features, targets=targets)
    items = in_order(one_each(range(law.size), targets), names)
    model.ss(items)  # so that a bad item is named by its place
    found, rows = np.zeros(law.size), np.flatnonzero(present(model, items))
    found[rows] = law.lprs(rows, take(items, rows))
    return found
