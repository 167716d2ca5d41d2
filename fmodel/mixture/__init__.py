"""Mixtures of any family, by EM: over every item, over a kd-tree of statistics, or over shards.

A mixture can also classify, and can be the model of another learner.
"""

from fmodel._engine import Bell, Quadratic
from fmodel.mixture._classifier import Classifier, fit_classifier
from fmodel.mixture._em import Update as Update, draws_of as draws_of, run_em as run_em
from fmodel.mixture._fit import fit_mixture, fit_mixture_kd
from fmodel.mixture._fitted import (
    Data as Data,
    EmResult as EmResult,
    FamilyFor as FamilyFor,
    Given as Given,
    as_fitted as as_fitted,
    in_chunks as in_chunks,
    named as named,
    with_thetas as with_thetas,
)
from fmodel.mixture._informative import Informative as Informative, informative as informative
from fmodel.mixture._learn import (
    Earlier as Earlier,
    EarlierS as EarlierS,
    EmOptions as EmOptions,
    size_of as size_of,
)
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
