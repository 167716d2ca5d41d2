"""Mixtures of any family, by EM: over every item, over a kd-tree of statistics, or over shards.

A mixture can also classify, and can be the model of another learner.
"""

from fmodel._engine import Bell, Quadratic
from fmodel.mixture._classifier import Classifier, fit_classifier
from fmodel.mixture._em import Run as Run, Update as Update, draws_of as draws_of, run_em as run_em
from fmodel.mixture._fit import fit_mixture, fit_mixture_kd
from fmodel.mixture._fitted import (
    Data as Data,
    FamilyFor as FamilyFor,
    Fitted as Fitted,
    Given as Given,
    named as named,
    with_thetas as with_thetas,
)
from fmodel.mixture._informative import Informative as Informative, informative as informative
from fmodel.mixture._learn import Earlier as Earlier, EarlierS as EarlierS, Effort as Effort
from fmodel.mixture._mixture import Mixture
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
