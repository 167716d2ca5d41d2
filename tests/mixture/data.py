"""Data sets, and a wrapper that hides a family's fast paths."""

import numpy as np

from fmodel import run
from fmodel.mixture import fit_mixture
from fmodel.models import MultivariateGaussian

PLANE = MultivariateGaussian(2)


def blobs(n=100, *, dim=2, gap=8.0, k=2, seed=0):
    """k blobs of n points each, one after the other, along the diagonal."""
    noise = np.random.default_rng(seed).normal(size=(k * n, dim))
    return noise + gap * np.repeat(np.arange(k), n)[:, None]


def fit(data, family, **options):
    return run(fit_mixture(data, family, **{"restarts": 2, **options}))


class Bare:
    """The members of ``Family`` and no others, so that EM takes its plain form."""

    def __init__(self, family):
        statistic = "ss", "weighted_ss", "add_ss", "remove_ss", "merge_ss"
        for name in (*statistic, "dof", "lpr", "lprs", "ll", "mle"):
            setattr(self, name, getattr(family, name))
        self.present = getattr(family, "present", lambda xs: np.ones(len(xs), dtype=bool))


def agreement(labels, truth):
    """The share of items whose group is the commonest one of their true group."""
    truth = np.asarray(truth)
    groups = [np.bincount(labels[truth == t]) for t in np.unique(truth)]
    assert len({group.argmax() for group in groups}) == len(groups)
    return sum(group.max() for group in groups) / len(labels)
