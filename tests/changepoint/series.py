"""Series with changes for every model, and the exact optimum to hold searches to."""

import math
from dataclasses import dataclass

import numpy as np

from fmodel import Evidence, Mml, Penalty, run
from fmodel.changepoint import optimal_partition
from fmodel.core import calibrate
from tests.paths import PATHS, forced

X = np.r_[np.zeros(22), np.full(18, 5.0)] + 0.5 * (-1.0) ** np.arange(40)


@dataclass(frozen=True)
class Uncompiled:
    """The same model without its form, so that searches go through its statistic."""

    model: object

    def __post_init__(self):
        for name in dir(self.model):
            hidden = name[0] == "_" or name in ("calibrated", "model", "stack", "shares")
            if not hidden and hasattr(self.model, name):
                object.__setattr__(self, name, getattr(self.model, name))

    def calibrated(self, xs):
        return Uncompiled(calibrate(self.model, xs))


def with_changes(case, rng, n, parts=4):
    """Draws that are roughly sorted and then dealt in runs, so that the runs differ."""
    xs = case.draw(rng, n)
    keys = [x[-1] if isinstance(x, list | tuple) else x or 0 for x in xs]
    ranks = np.argsort(np.argsort(keys, kind="stable")) / n + rng.normal(0, 0.15, n)
    runs = np.array_split(np.argsort(ranks), parts)
    return [xs[i] for k in rng.permutation(parts) for i in rng.permutation(runs[k])]


def cost_of(model, criterion):
    if isinstance(criterion, Mml):
        return model.message_length
    if isinstance(criterion, Evidence):
        return lambda s: -model.log_evidence(s)
    return lambda s: -model.ll(s, model.mle(s))


def optimum(xs, model, criterion, min_size):
    """By the plain dynamic programme, for ``Mml``, ``Evidence`` or a ``Penalty``."""
    model = calibrate(model, xs)
    cost = cost_of(model, criterion)
    n = model.present(xs).sum() if hasattr(model, "present") else len(xs)
    penalty = criterion.nats if isinstance(criterion, Penalty) else math.log(n)
    found = run(optimal_partition(xs, model, lambda s: cost(s) + penalty, min_size=min_size))
    return found.cost - penalty


def on_every_path(search, *arguments, paths=PATHS, **options):
    found = []
    for path in paths:
        with forced(path):
            found.append(run(search(*arguments, **options)))
    return found


def failure(result):
    return str(result.failure())
