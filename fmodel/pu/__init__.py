"""Readable rules and the class prior, from a table of positives and a table of everyone.

This is the finite-sample form of Denis (1998), whose algorithms are in ``fmodel.pac``::

    positives, everyone = run(split_marked(customers, "asked"))
    rules = run(learn_rules(positives, everyone))
"""

from fmodel._table import Condition, IsMissing, OneOf, Threshold
from fmodel.pu._counts import MonomialCounter, MonomialCounts, learn_dnf, table_oracles
from fmodel.pu._evaluate import Evaluation, evaluate
from fmodel.pu._learn import estimate_prior, learn_rules
from fmodel.pu._posterior import Ensemble as Ensemble
from fmodel.pu._rules import Prior, Rule, RuleSet
from fmodel.pu._samples import split_marked

__all__ = [
    "Condition",
    "Evaluation",
    "IsMissing",
    "MonomialCounter",
    "MonomialCounts",
    "OneOf",
    "Prior",
    "Rule",
    "RuleSet",
    "Threshold",
    "estimate_prior",
    "evaluate",
    "learn_dnf",
    "learn_rules",
    "split_marked",
    "table_oracles",
]
