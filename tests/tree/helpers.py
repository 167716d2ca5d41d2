"""What the tests of trees share."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from fmodel import run
from fmodel.tree import Branch, grow_tree


def grown(*args, **options):
    return run(grow_tree(*args, **options))


def conditions(tree):
    return [str(node.condition) for node in tree.nodes if isinstance(node, Branch)]


def cost_of(model, xs):
    s = model.ss(xs)
    return -model.ll(s, model.mle(s))


def mixed_table(rng, n):
    return {
        "real": rng.normal(size=n),
        "tied": np.where(rng.random(n) < 0.2, np.nan, rng.integers(5, size=n)),
        "few": rng.choice(["a", "b", "c", None], n).tolist(),
        "flag": rng.random(n) < 0.5,
    }


def structured(case, rng, n):
    """Targets, and a table whose first column tells something about them."""
    table, ys = mixed_table(rng, n), case.draw(rng, n)
    table["real"][np.argsort([repr(y) for y in ys], kind="stable")] += np.arange(n) / 6
    return table, ys


@dataclass(frozen=True)
class Aic:
    """A user's criterion."""

    def penalty(self, *, dof, n, cut):
        return dof + cut / 2


class Plain:
    """A model without its form, which counts the calls that it gets and the items in them."""

    def __init__(self, model, calls=None, items=None):
        self.model, self.dof = model, model.dof
        self.calls = Counter() if calls is None else calls
        self.items = Counter() if items is None else items
        for name in ("lpr", "ll", "mle", "ss", "add_ss", "remove_ss", "message_length", "present"):
            if hasattr(model, name):
                setattr(self, name, self._counted(name))

    def _counted(self, name):
        function = getattr(self.model, name)

        def counted(*args):
            self.calls[name] += 1
            self.items[name] += len(args[-1]) if name.endswith("ss") else 0
            return function(*args)

        return counted

    def calibrated(self, xs):
        calibrated = getattr(self.model, "calibrated", lambda xs: self.model)(xs)
        return Plain(calibrated, self.calls, self.items)
