"""What a tree expects of a new row. It follows from the statistics of the leaves alone.

    p(x) = (1 - stray) * (the leaf's posterior predictive) + stray * (that of all the rows)

A leaf's prior is centred on each of its ancestors in turn. A row counts ``1 / dispersion``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic

import numpy as np

from fmodel._engine import Law, chosen, law_after, log_predictive, mixed, objective_of
from fmodel.core import (
    Batch,
    Estimable,
    Floats,
    Ints,
    Mergeable,
    S,
    Scalable,
    Theta,
    X,
    posterior_estimate,
    probabilities_of,
)
from fmodel.core._batches import Items
from fmodel.tree._nodes import Branch, Leaf, Node
from fmodel.tree._plain import node_costs

STRAYS = 0.5
"""A new row in a leaf of n rows is taken to be like any row of the table, and not like the leaf's,
with a probability of ``STRAYS / (n + 1)``. It is Jeffreys' estimate of what n rows never showed.
Without it, one stray row in a leaf of tied values can outweigh all that the tree gains."""


@dataclass(frozen=True, eq=False)
class Posterior(Generic[X, Theta, S]):
    leaves: Sequence[tuple[Estimable[X, Theta, S], S]]
    """For each leaf, the model that holds its prior, and its statistic."""
    root: tuple[Estimable[X, Theta, S], S]
    strays: Floats
    """For each leaf, the probability that a new row is not like its rows."""

    @cached_property
    def means(self) -> list[Theta]:
        """The posterior mean of each leaf's theta."""
        return [posterior_estimate(model, s) for model, s in self.leaves]

    @cached_property
    def probabilities(self) -> Floats:
        """For a model of labels, a row for each leaf."""
        model, s = self.root
        own = probabilities_of(model, self.means)
        anywhere = probabilities_of(model, [posterior_estimate(model, s)])
        return own + self.strays[:, None] * (anywhere - own)

    @cached_property
    def law(self) -> Law:
        """``p`` of each leaf."""
        laws = [law_after(*own) for own in (*self.leaves, self.root)]
        return law_with_strays(chosen(laws, np.arange(len(laws))), self.strays)

    def in_leaf(self, leaf: int, xs: Items[X]) -> Floats:
        """The log of the leaf's own predictive."""
        return log_predictive(*self.leaves[leaf], xs)

    def with_strays(self, xs: Batch[X], leaves: Ints, own: Floats) -> Floats:
        """``ln p(x)``, given each item's leaf and ``in_leaf``."""
        anywhere, stray = log_predictive(*self.root, xs), self.strays[leaves]
        with np.errstate(divide="ignore"):
            both = np.logaddexp(np.log1p(-stray) + own, np.log(stray) + anywhere)
        return np.where(own == anywhere, own, both)


def law_with_strays(law: Law, strays: Floats) -> Law:
    """Each of the distributions but the last, mixed with the last, which is that of all rows."""
    parts = np.column_stack([np.arange(len(strays)), np.full(len(strays), len(strays))])
    return mixed(law, parts, np.column_stack([1 - strays, strays]))


def discounted(model: Estimable[X, Theta, S], s: S, dispersion: float) -> S:
    """The statistic in which each row counts ``1 / dispersion``, if the model can scale it."""
    if dispersion > 1 and isinstance(model, Scalable):
        s = model.scale_ss(s, 1 / dispersion)
    return s


def posterior_of(
    model: Estimable[X, Theta, S], nodes: Sequence[Node[Theta, S]], dispersion: float
) -> Posterior[X, Theta, S]:
    """The posterior of a tree whose model is ``Bayesian``."""
    leaves = [node for node in nodes if isinstance(node, Leaf)]
    if not isinstance(model, Mergeable):  # the statistics of the branches cannot be known
        own = [(model, leaf.ss) for leaf in leaves]
        return Posterior(own, own[0], np.zeros(len(own)))
    statistics: dict[int, S] = {}
    for i, node in reversed(list(enumerate(nodes))):
        if isinstance(node, Branch):
            statistics[i] = model.merge_ss(statistics[node.yes], statistics[node.no])
        else:
            statistics[i] = discounted(model, node.ss, dispersion)
    inherited, found = {0: objective_of(model, None)}, []
    for i, node in enumerate(nodes):
        alike = isinstance(node, Leaf) and node._alike
        _, objective, below = node_costs(inherited.pop(i), statistics[i], alike)
        if isinstance(node, Branch):
            inherited[node.yes] = inherited[node.no] = below
        else:
            found.append((objective.model, statistics[i]))
    strays = np.array([STRAYS / (leaf.n + 1) for leaf in leaves])
    return Posterior(found, (model, statistics[0]), strays)
