"""The prior of each leaf, which follows from the statistics of the leaves alone."""

from collections.abc import Sequence

from fmodel._engine import objective_of
from fmodel.core import Estimable, Mergeable, S, Theta, X
from fmodel.tree._nodes import Branch, Leaf, Node
from fmodel.tree._plain import judged


def leaf_models(
    model: Estimable[X, Theta, S], nodes: Sequence[Node[Theta, S]]
) -> list[Estimable[X, Theta, S]]:
    """A ``Bayesian`` model for each leaf, with its prior centred on each ancestor in turn."""
    if not isinstance(model, Mergeable):  # the statistics of the branches are not known
        return [model for node in nodes if isinstance(node, Leaf)]
    statistics: dict[int, S] = {}
    for i, node in reversed(list(enumerate(nodes))):
        statistics[i] = (
            model.merge_ss(statistics[node.yes], statistics[node.no])
            if isinstance(node, Branch)
            else node.ss
        )
    inherited, models = {0: objective_of(model, None)}, []
    for i, node in enumerate(nodes):
        alike = isinstance(node, Leaf) and node._alike
        _, own, below = judged(inherited.pop(i), statistics[i], alike)
        if isinstance(node, Branch):
            inherited[node.yes] = inherited[node.no] = below
        else:
            models.append(own.model)
    return models
