"""Denis (1998), "PAC learning from positive statistical queries", as typed functions.

A learner touches the world only through its oracles, and a reduction is a function from learner
to learner. So a k-DNF is learned without negative examples by::

    sq_to_posq(dnf_learner(n, k), dnf_weight(n, k))
"""

from fmodel.pac._concepts import (
    Affine,
    Bits,
    Clause,
    Cnf,
    Concept,
    DecisionList,
    Dnf,
    Monomial,
    Parity,
    as_points as as_points,
)
from fmodel.pac._consult import (
    Usage,
    as_tolerance as as_tolerance,
    budgeted,
    effectful as effectful,
    recorded,
)
from fmodel.pac._distribution import (
    Distribution,
    random_cnf,
    random_decision_list,
    random_distribution,
    random_dnf,
    random_parity,
)
from fmodel.pac._greedy import decision_list_learner, dnf_learner
from fmodel.pac._noise import sq_to_cpcn
from fmodel.pac._oracles import (
    Ask as Ask,
    CpcnLearner,
    Examples,
    NoisyExamples,
    OracleError,
    OutsideClassError,
    PacLearner,
    PosexLearner,
    PositiveExamples,
    PositiveLearner,
    PositiveQueryLearner,
    PositiveStat,
    PosqLearner,
    SqLearner,
    Stat,
    UnlabeledExamples,
    UnlabeledStat,
    WeightEstimator,
)
from fmodel.pac._positive_only import (
    cnf_learner,
    parity_learner,
    posex_with_known,
    positive_to_posex,
    posq_with_known,
)
from fmodel.pac._queries import (
    MonomialQueries as MonomialQueries,
    Monomials as Monomials,
    Queries,
    all_monomials as all_monomials,
)
from fmodel.pac._reductions import (
    cpcn_to_posex,
    posex_to_pac,
    posq_to_posex,
    posq_to_sq,
    sq_to_posq,
)
from fmodel.pac._sampling import sample_size, sampled
from fmodel.pac._sources import (
    exact_positive_stat,
    exact_stat,
    exact_unlabeled_stat,
    examples,
    examples_from,
    fair_coins,
    noisy_examples,
    points_from,
    positive_examples,
    unlabeled_examples,
    worst_case,
)
from fmodel.pac._weights import decision_list_weight, dnf_weight

__all__ = [
    "Affine",
    "Bits",
    "Clause",
    "Cnf",
    "Concept",
    "CpcnLearner",
    "DecisionList",
    "Distribution",
    "Dnf",
    "Examples",
    "Monomial",
    "NoisyExamples",
    "OracleError",
    "OutsideClassError",
    "PacLearner",
    "Parity",
    "PosexLearner",
    "PositiveExamples",
    "PositiveLearner",
    "PositiveQueryLearner",
    "PositiveStat",
    "PosqLearner",
    "Queries",
    "SqLearner",
    "Stat",
    "UnlabeledExamples",
    "UnlabeledStat",
    "Usage",
    "WeightEstimator",
    "budgeted",
    "cnf_learner",
    "cpcn_to_posex",
    "decision_list_learner",
    "decision_list_weight",
    "dnf_learner",
    "dnf_weight",
    "exact_positive_stat",
    "exact_stat",
    "exact_unlabeled_stat",
    "examples",
    "examples_from",
    "fair_coins",
    "noisy_examples",
    "parity_learner",
    "points_from",
    "posex_to_pac",
    "posex_with_known",
    "positive_examples",
    "positive_to_posex",
    "posq_to_posex",
    "posq_to_sq",
    "posq_with_known",
    "random_cnf",
    "random_decision_list",
    "random_distribution",
    "random_dnf",
    "random_parity",
    "recorded",
    "sample_size",
    "sampled",
    "sq_to_cpcn",
    "sq_to_posq",
    "unlabeled_examples",
    "worst_case",
]
