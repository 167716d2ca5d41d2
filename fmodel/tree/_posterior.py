"""What a tree expects of a new row. It follows from the statistics of the leaves alone.

    p(x) = (1 - stray) * (the leaf's posterior predictive) + stray * (that of all the rows)

A leaf's prior is centred on each of its ancestors in turn. A row counts ``1 / dispersion``.
For real numbers, the leaf's predictive is then stretched to the spread that the leaves show.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic

import numpy as np

from fmodel._engine import Law, chosen, law_after, log_predictive, objective_of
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
    means_of,
    posterior_estimate,
    probabilities_of,
)
from fmodel.core._batches import Items
from fmodel.tree._correction import kinds, law_with_strays, moments
from fmodel.tree._nodes import Branch, Leaf, Node
from fmodel.tree._plain import node_costs

STRAYS = 0.5
"""A new row in a leaf of n rows is taken to be like any row of the table, and not like the leaf's,
with a probability of ``STRAYS / (n + 1)``. It is Jeffreys' estimate of what n rows never showed.
Without it, one stray row in a leaf of tied values can outweigh all that the tree gains."""
_MOST_STRAYS = 0.01  # in a stretched leaf, whose own tails cover the others
_OWN_SPREAD = 50  # a leaf of so many rows is stretched half by its own spread, and half by all
_OPTIMISM, _MOST_OPTIMISM = 8, 0.15
"""Splits fit some noise, so new rows lie further out than a leaf's own: by this share for each
split per row, up to the second."""


@dataclass(frozen=True, eq=False)
class Posterior(Generic[X, Theta, S]):
    leaves: Sequence[tuple[Estimable[X, Theta, S], S]]
    """For each leaf, the model that holds its prior, and its statistic."""
    root: tuple[Estimable[X, Theta, S], S]
    strays: Floats
    """For each leaf, the probability that a new row is not like its rows."""
    stretches: Floats
    """For each leaf, the factor on the distances from its mean."""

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
        laws = [self._law_in(leaf) for leaf in range(len(self.leaves))] + [law_after(*self.root)]
        return law_with_strays(chosen(laws, np.arange(len(laws))), self.strays)

    def _law_in(self, leaf: int) -> Law:
        law, factor = law_after(*self.leaves[leaf]), self.stretches[leaf]
        if factor == 1:
            return law
        return law._replace(
            lprs=lambda _, xs: self.in_leaf(leaf, xs),
            cdf=lambda rows, xs: law.cdf(rows, self._moved(leaf, xs, 1 / factor)),
            quantile=lambda rows, qs: self._moved(leaf, law.quantile(rows, qs), factor),
            draw=lambda rows, rng: self._moved(leaf, law.draw(rows, rng), factor),
            variance=lambda rows: law.variance(rows) * factor**2,
        )

    @cached_property
    def _centres(self) -> Floats:
        return means_of(self.root[0], self.means)

    def _moved(self, leaf: int, xs: Any, factor: float) -> Any:
        return self._centres[leaf] + (np.asarray(xs, np.float64) - self._centres[leaf]) * factor

    def in_leaf(self, leaf: int, xs: Items[X]) -> Floats:
        """The log of the leaf's own predictive."""
        if (factor := self.stretches[leaf]) == 1:
            return log_predictive(*self.leaves[leaf], xs)
        self.root[0].ss(xs)  # so that a bad item is named
        moved = self._moved(leaf, xs, 1 / factor)
        jacobian: Floats = np.log(factor) * ~np.isnan(moved)
        return log_predictive(*self.leaves[leaf], moved) - jacobian

    def stretched(self, leaves: Sequence[Leaf[Theta, S]]) -> "Posterior[X, Theta, S]":
        """With the spread within the leaves. A prior's also holds the spread between them.

        A leaf of tied targets shows none, and stays as it is.
        """
        model, shown = self.root[0], np.array([not leaf._alike for leaf in leaves])
        if len(leaves) == 1 or not shown.any() or kinds(model, self.means[0]) != ["t"]:
            return self
        n, thetas = np.array([leaf.n for leaf in leaves]), [model.mle(own.ss) for own in leaves]
        (centres, expected), (means, sds) = moments(model, self.means), moments(model, thetas)
        variances = sds**2 * (n + 1) / np.maximum(n - 1, 1) + (means - centres) ** 2
        logs = np.log(variances / expected**2 / (1 + 1 / n)) / 2
        logs[~(shown := shown & np.isfinite(logs))] = 0.0
        usual, own = logs.clip(-1, 1) @ n / max(n @ shown, 1), n / (n + _OWN_SPREAD)
        optimism = 1 + min(_OPTIMISM * (len(n) - 1) / n.sum(), _MOST_OPTIMISM)
        stretches = np.where(shown, optimism * np.exp(own * logs + (1 - own) * usual), 1.0)
        strays = np.where(shown, np.minimum(self.strays, _MOST_STRAYS), self.strays)
        return replace(self, strays=strays, stretches=stretches)

    def with_strays(self, xs: Batch[X], leaves: Ints, own: Floats) -> Floats:
        """``ln p(x)``, given each item's leaf and ``in_leaf``."""
        anywhere, stray = log_predictive(*self.root, xs), self.strays[leaves]
        with np.errstate(divide="ignore"):
            both = np.logaddexp(np.log1p(-stray) + own, np.log(stray) + anywhere)
        return np.where(own == anywhere, own, both)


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
        return Posterior(own, own[0], np.zeros(len(own)), np.ones(len(own)))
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
    return Posterior(found, (model, statistics[0]), strays, np.ones(len(leaves)))
