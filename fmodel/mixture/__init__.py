"""Mixtures of any family, by EM: over every item, over a kd-tree of statistics, or over shards.

A mixture can also classify, and can be the model of another learner.
"""

from fmodel._engine import Bell, Quadratic
from fmodel.mixture._classifier import Classifier, fit_classifier
from fmodel.mixture._components import Components as Components, items_of as items_of
from fmodel.mixture._em import (
    BLUR as BLUR,
    Em as Em,
    Parameters as Parameters,
    Update as Update,
    normalised as normalised,
    require_bounded as require_bounded,
    require_thetas as require_thetas,
    run_em as run_em,
)
from fmodel.mixture._fit import fit_mixture, fit_mixture_kd
from fmodel.mixture._fitted import (
    Data as Data,
    Earlier as Earlier,
    EarlierS as EarlierS,
    EmResult as EmResult,
    FamilyFor as FamilyFor,
    Given as Given,
    as_fitted as as_fitted,
    distributions as distributions,
    draws_of as draws_of,
)
from fmodel.mixture._learn import (
    Learner as Learner,
    Options as Options,
    require_items as require_items,
)
from fmodel.mixture._mixture import Mixture
from fmodel.mixture._mixture_of import MixtureFamily, MixtureTheta, mixture_of
from fmodel.mixture._search import Candidate as Candidate, Search as Search
from fmodel.mixture._shards import fit_mixture_shards
from fmodel.mixture._starts import Geometry as Geometry
from fmodel.mixture._unseen import without_unseen as without_unseen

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
