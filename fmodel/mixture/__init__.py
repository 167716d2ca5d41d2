"""Mixtures of any family, by EM: over every item, over a kd-tree of statistics, or over shards.

A mixture can also classify, and can be the model of another learner.
"""

from fmodel._engine import Bell, Quadratic
from fmodel.mixture._classifier import Classifier, fit_classifier
from fmodel.mixture._em import (
    MixtureEm as MixtureEm,
    Parameters as Parameters,
    Run as Run,
    Stopping as Stopping,
    Update as Update,
    draws_of as draws_of,
    run_em as run_em,
)
from fmodel.mixture._fit import fit_mixture, fit_mixture_kd
from fmodel.mixture._learn import (
    require_estimator as require_estimator,
    require_room as require_room,
)
from fmodel.mixture._mixture import Mixture, hashable as hashable
from fmodel.mixture._mixture_of import MixtureFamily, MixtureTheta, mixture_of
from fmodel.mixture._shards import fit_mixture_shards

__all__ = [
    "Bell",
    "Classifier",
    "Mixture",
    "MixtureFamily",
    "MixtureTheta",
    "Quadratic",
    "fit_classifier",
    "fit_mixture",
    "fit_mixture_kd",
    "fit_mixture_shards",
    "mixture_of",
]
