"""A grown tree: what it predicts, and how it reads."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import or_
from typing import Generic

import numpy as np

from fmodel._engine import Predictive, chosen, interval_columns, law_at
from fmodel._table import Condition, Dialect, Schema, Table, TableLike, read_like
from fmodel.core import (
    Batch,
    Bayesian,
    CapabilityError,
    Fitted,
    Floats,
    Ints,
    ItemError,
    ModelType,
    S,
    Theta,
    X,
    in_order,
    labels_of,
    lprs_of,
    means_of,
    probabilities_of,
    require_aligned,
)
from fmodel.core._batches import Items, take
from fmodel.core._display import html_table, text_table
from fmodel.core._support import FrozenMap, whole_number
from fmodel.tree._input import one_each
from fmodel.tree._nodes import HEADER, Branch, Leaf, Node, lines, records, sql
from fmodel.tree._posterior import Posterior, discounted, posterior_of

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
        if (posterior := self._for_new_rows) is None:
            return self.lprs(features, targets)
        items = self._targets(features, targets)
        return posterior.with_strays(items, *self._scores(features, items, posterior.in_leaf))

    def predictive(self, features: TableLike) -> Predictive[Floats]:
        """The distribution of each row's target, whose density is ``log_predictive``.

        >>> from fmodel import run
        >>> from fmodel.models import Poisson
        >>> from fmodel.tree import grow_tree
        >>> tree = run(grow_tree({"age": range(60)}, [1, 3] * 15 + [19, 21] * 15, Poisson()))
        >>> tree.predictive({"age": [5, 50]}).quantile(0.5)
        array([ 2., 20.])
        """
        law = self._for_new_rows.law if self._for_new_rows else law_at(self.model, self._thetas)
        return Predictive(chosen([law], self.leaf_of(features)))

    def leaf_of(self, features: TableLike) -> Ints:
        """For each row, the position of its leaf in ``leaves``."""
        table = self._read(features)
        found = np.empty(len(table), np.int64)
        for leaf, rows in enumerate(self._routed(table)):
            found[rows] = leaf
        return found

    def lprs(self, features: TableLike, targets: Batch[X]) -> Floats:
        """The log-probability, or log-density, of each target under the theta of its row's leaf."""
        thetas, items = self._thetas, self._targets(features, targets)
        return self._scores(features, items, lambda i, xs: lprs_of(self.model, thetas[i], xs))[1]

    def path(self, leaf: int) -> tuple[Condition, ...]:
        """The conditions, from the root down, that all hold for just the rows of this leaf."""
        number = whole_number("leaf", leaf, least=0, most=len(self.leaves) - 1)
        goal = [i for i, node in enumerate(self.nodes) if isinstance(node, Leaf)][number]
        node, conditions = self.nodes[0], []
        while isinstance(node, Branch):
            conditions.append(node.condition if goal < node.no else ~node.condition)
            node = self.nodes[node.yes if goal < node.no else node.no]
        return tuple(conditions)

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
        model, names = self.model, self._target_names
        statistics = (discounted(model, leaf.ss, self.dispersion) for leaf in self.leaves)
        intervals = (interval_columns(model, s, level, names) for s in statistics)
        return list(map(or_, records(self.nodes, model, names), intervals))

    def to_sql(self, *, dialect: Dialect = "sqlite") -> str:
        """An expression for the number of a row's leaf, as ``leaf_of`` gives it."""
        return sql(self.nodes, dialect)

    @cached_property
    def _posterior(self) -> Posterior[X, Theta, S] | None:
        bayesian = isinstance(self.model, Bayesian)
        return posterior_of(self.model, self.nodes, self.dispersion) if bayesian else None

    @cached_property
    def _for_new_rows(self) -> Posterior[X, Theta, S] | None:
        own = self._posterior
        return own.stretched(self.leaves) if own and self._stretches else own

    @property
    def _thetas(self) -> list[Theta]:
        return [leaf.theta for leaf in self.leaves]

    @property
    def _probabilities(self) -> Floats:
        """A row for each leaf."""
        shape, posterior = (len(self.leaves), len(self.labels)), self._posterior
        own = posterior.probabilities if posterior else probabilities_of(self.model, self._thetas)
        return own.reshape(shape)

    def _targets(self, features: TableLike, targets: Batch[X]) -> Batch[X]:
        require_aligned(features=features, targets=targets)
        return targets if isinstance(targets, str) else in_order(targets, self._target_names)

    def _scores(
        self, features: TableLike, targets: Batch[X], score: Callable[[int, Items[X]], Floats]
    ) -> tuple[Ints, Floats]:
        """For each row its leaf, and its entry in ``score(leaf, the leaf's targets)``."""
        table = self._read(features)
        items = one_each(table, targets)
        leaves, found = np.empty(len(table), np.int64), np.empty(len(table))
        for leaf, rows in enumerate(self._routed(table)):
            leaves[rows] = leaf
            try:
                found[rows] = score(leaf, take(items, rows)) if len(rows) else 0.0
            except ItemError as error:
                raise error.at(int(rows[error.index])) from None
        return leaves, found

    def _read(self, features: TableLike) -> Table:
        used = {node.condition.column for node in self.nodes if isinstance(node, Branch)}
        return read_like(features, self._schema, used)

    def _routed(self, table: Table) -> Iterator[Ints]:
        """The rows of each leaf in turn."""
        columns = {column.name: column for column in table.columns}
        waiting = [np.arange(len(table))]
        for node in self.nodes:
            rows = waiting.pop()
            if isinstance(node, Leaf):
                yield rows
            elif not len(rows):
                waiting += rows, rows
            else:
                holds = node.condition.holds(columns[node.condition.column].take(rows))
                waiting += rows.compress(~holds), rows.compress(holds)

    def _title(self) -> str:
        leaves = "1 leaf" if len(self.leaves) == 1 else f"{len(self.leaves):,} leaves"
        rows = "1 row" if self.nodes[0].n == 1 else f"{round(self.nodes[0].n, 1):,} rows"
        skipped = f" ({self.skipped:,} more skipped as missing)" if self.skipped else ""
        return f"Tree of {leaves} and depth {self.depth:,}, from {rows}{skipped}"

    def __repr__(self) -> str:
        return f"<{self._title()}>"

    def __str__(self) -> str:
        outline = text_table(HEADER, lines(self.nodes, self.model, self._target_names))
        return f"{self._title()}\n{outline}"

    def _repr_html_(self) -> str:
        every = lines(self.nodes, self.model, self._target_names)
        more = len(every) - _NOTEBOOK_LINES
        notes = [f"{more:,} more lines; print the tree to see them all."] if more > 0 else []
        return html_table(HEADER, every[:_NOTEBOOK_LINES], caption=self._title(), notes=notes)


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
