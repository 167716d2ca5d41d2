"""What a tree expects of a new row. It follows from the statistics of the leaves alone.

    p(x) = (1 - stray) * (the leaf's posterior predictive) + stray * (that of all the rows)

A leaf's prior is centred on each of its ancestors in turn. A row counts ``1 / dispersion``.
For real numbers, the leaf's predictive is then stretched to the spread that the leaves show.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, Generic

import numpy as np

from fmodel._engine import Law, chosen, law_after, log_predictive, objective_of
from fmodel.core import (
    Bools,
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
    """That of a tree whose model is ``Bayesian``."""

    model: Estimable[X, Theta, S]
    nodes: Sequence[Node[Theta, S]]
    dispersion: float
    stretches: bool

    @cached_property
    def _leaves(self) -> list[Leaf[Theta, S]]:
        return [node for node in self.nodes if isinstance(node, Leaf)]

    @cached_property
    def _parts(self) -> list[tuple[Estimable[X, Theta, S], S]]:
        """For each leaf and then for all the rows: the model with its prior, and a statistic."""
        model, statistics = self.model, dict[int, S]()
        if not isinstance(model, Mergeable):  # the statistics of the branches cannot be known
            return [(model, leaf.ss) for leaf in (*self._leaves, self._leaves[0])]
        for i, node in reversed(list(enumerate(self.nodes))):
            if isinstance(node, Branch):
                statistics[i] = model.merge_ss(statistics[node.yes], statistics[node.no])
            else:
                statistics[i] = discounted(model, node.ss, self.dispersion)
        inherited, found = {0: objective_of(model, None)}, []
        for i, node in enumerate(self.nodes):
            alike = isinstance(node, Leaf) and node._alike
            _, objective, below = node_costs(inherited.pop(i), statistics[i], alike)
            if isinstance(node, Branch):
                inherited[node.yes] = inherited[node.no] = below
            else:
                found.append((objective.model, statistics[i]))
        return [*found, (model, statistics[0])]

    @property
    def _strays(self) -> Floats:
        """For each leaf, the probability that a new row is not like its rows."""
        known = isinstance(self.model, Mergeable)
        return np.array([known * STRAYS / (leaf.n + 1) for leaf in self._leaves])

    @cached_property
    def means(self) -> list[Theta]:
        """The posterior mean of each leaf's theta."""
        return [posterior_estimate(model, s) for model, s in self._parts[:-1]]

    @cached_property
    def probabilities(self) -> Floats:
        """For a model of labels, a row for each leaf."""
        own = probabilities_of(self.model, self.means)
        anywhere = probabilities_of(self.model, [posterior_estimate(*self._parts[-1])])
        return own + self._strays[:, None] * (anywhere - own)

    @cached_property
    def law(self) -> Law:
        """``p`` of each leaf. A leaf of tied targets shows no spread, and is not stretched."""
        law = lazy_laws((partial(log_predictive, *p), partial(law_after, *p)) for p in self._parts)
        shown = np.array([self.stretches and not leaf._alike for leaf in self._leaves])
        if len(shown) == 1 or not shown.any() or kinds(self.model, self.means[0]) != ["t"]:
            return law_with_strays(law, self._strays)
        return self._with_own_spreads(law, shown)

    def _with_own_spreads(self, law: Law, shown: Bools) -> Law:
        """``p`` with the spread within the leaves. A prior's also holds the spread between them."""
        model, n = self.model, np.array([leaf.n for leaf in self._leaves])
        centres, expected = moments(model, self.means)
        means, sds = moments(model, [model.mle(leaf.ss) for leaf in self._leaves])
        variances = sds**2 * (n + 1) / np.maximum(n - 1, 1) + (means - centres) ** 2
        logs = np.log(variances / expected**2 / (1 + 1 / n)) / 2
        logs[~(shown := shown & np.isfinite(logs))] = 0.0
        usual, own = logs.clip(-1, 1) @ n / max(n @ shown, 1), n / (n + _OWN_SPREAD)
        optimism = 1 + min(_OPTIMISM * (len(n) - 1) / n.sum(), _MOST_OPTIMISM)
        factors = np.where(shown, optimism * np.exp(own * logs + (1 - own) * usual), 1.0)
        law = _stretched(law, np.append(centres * shown, 0.0), np.append(factors, 1.0))
        return law_with_strays(law, self._strays.clip(max=np.where(shown, _MOST_STRAYS, 1)))


def _stretched(law: Law, centres: Floats, factors: Floats) -> Law:
    """Each distribution, with the distances from its centre multiplied by its factor."""

    def moved(rows: Ints, xs: Items[Any], power: int) -> Floats:
        return centres[rows] + (np.asarray(xs, np.float64) - centres[rows]) * factors[rows] ** power

    def lprs(rows: Ints, xs: Items[Any]) -> Floats:
        before = moved(rows, xs, -1)
        return np.asarray(law.lprs(rows, before) - np.log(factors[rows]) * ~np.isnan(before))

    return law._replace(
        lprs=lprs,
        cdf=lambda rows, xs: law.cdf(rows, moved(rows, xs, -1)),
        quantile=lambda rows, qs: moved(rows, law.quantile(rows, qs), 1),
        draw=lambda rows, rng: moved(rows, law.draw(rows, rng), 1),
        variance=lambda rows: law.variance(rows) * factors[rows] ** 2,
    )


def lazy_laws(parts: Iterable[tuple[Callable[[Items[X]], Floats], Callable[[], Law]]]) -> Law:
    """A distribution for each density. Its whole law is slow to make, and waits to be needed."""

    def lazy(lprs: Callable[[Items[X]], Floats], whole: Callable[[], Law]) -> Law:
        def later(name: str) -> Callable[..., Any]:
            return lambda *given: getattr(whole(), name)(*given)

        return Law(1, lambda _, xs: lprs(xs), *map(later, Law._fields[2:]))

    laws = [lazy(lprs, cache(whole)) for lprs, whole in parts]
    return chosen(laws, np.arange(len(laws)))


def discounted(model: Estimable[X, Theta, S], s: S, dispersion: float) -> S:
    """The statistic in which each row counts ``1 / dispersion``, if the model can scale it."""
    if dispersion > 1 and isinstance(model, Scalable):
        s = model.scale_ss(s, 1 / dispersion)
    return s
