"""One value of each stored type. tests/storage/v1 holds each as version 1 wrote it."""

import datetime as dt
import math

from fmodel import models as m, pu
from fmodel._table._reader import Feature, Schema
from fmodel.models import estimators

ROWS = [(0.1, 2.0), (3.0, -1e-300), (1e150, 7.0)]
RULES = pu.RuleSet(
    rules=(
        pu.Rule((pu.Threshold("age", 50), pu.OneOf("it's", ('a"b', "é"), negated=True)), 0.25, 0.9),
        pu.Rule(
            (pu.IsMissing("age"), pu.Threshold("since", 10**15, False, True, "date")), 0.25, 0.1
        ),
    ),
    otherwise=pu.Rule((), 0.5, 0.2),
    prior=0.35,
    prior_upper=0.5,
    schema=Schema(
        (
            Feature("age", "number"),
            Feature("it's", "category", ('a"b', "é", "z")),
            Feature("since", "date"),
        )
    ),
    notes=("a note",),
)

VALUES = {
    "moments": m.Gaussian().ss([0.1, 5e-324, -1e308]),
    "moments_empty": m.Gaussian().ss([]),
    "moments_weighted": m.MultivariateGaussian(2).weighted_ss(ROWS, [0.5, 0.25, 0.25]),
    "moments_diagonal": m.MultivariateGaussian(2, "diagonal").ss(ROWS),
    "bernoulli": m.Bernoulli().ss([1, 0, 1]),
    "exponential": m.Exponential().ss([0.1, 0.2]),
    "gamma": m.Gamma().ss([1, 2]),
    "geometric": m.Geometric().ss([0, 7]),
    "poisson": m.Poisson().ss([0, 1, 2]),
    "poisson_rate": m.PoissonRate().ss([(2, 1), (0, 0.1)]),
    "tally": m.Categorical(["1", 1, 2.5, (1, "a"), dt.date(2020, 2, 29)]).ss(["1", 1, 1, (1, "a")]),
    "multiset": m.from_lpr(max).weighted_ss(["a", (1, 2), dt.datetime(2020, 1, 2, 3)], [0.5, 2, 1]),
    "product": m.product(m.missing(m.Gaussian()), m.Bernoulli()).ss([(None, 1), (2, 0)]),
    "transformed": m.transformed(m.Gaussian(), lambda x: 2 * x, lambda x: 0.75).ss([1, 2]),
    "gaussian_theta": m.GaussianTheta(0.1, 0),
    "gamma_theta": m.GammaTheta(2, 0.1),
    "multivariate_theta": m.MultivariateGaussianTheta([0.1, 2], [[2, 0.1], [0.1, 1]]),
    "regression_theta": m.RegressionTheta(1, [0.1, -2], 3),
    "product_theta": (math.inf, m.Categorical("ab").mle(m.Categorical("ab").ss(["a", "b", "b"]))),
    "beliefs": (
        estimators.Beta(1, 2),
        estimators.Dirichlet({"a": 1}),
        estimators.NormalGamma(0, 1, 2, 3),
    ),
    "monomial_counts": pu.MonomialCounter(2, 2, one_table=True).ss([(1, 1, 1), (0, 1, 0)]),
    "rule_set": RULES,
}
