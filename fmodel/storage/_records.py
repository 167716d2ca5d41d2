"""The library's own types that can be stored. Nothing else of the library can be built by loading.

A record is stored under its class's name, with its dataclass fields. To add one, list it here; the
records that its fields mention come with it. tests/storage/format.txt pins every name and field,
so that renaming a class or a field cannot change the format unnoticed.

A field that a released record gains is declared with ``metadata={"since": 3}``, and its default
must mean what the record meant without it. A file leaves it out while it has that default.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass

from fmodel import changepoint, core, hmm, mixture, models, pu, tree
from fmodel._table import Feature, Schema
from fmodel.models import combinators, estimators, families
from fmodel.storage._fields import builder, classes_in, defaults, field_types
from fmodel.storage._plain import Recipe

_SINCE_1: tuple[type, ...] = (
    models.BernoulliSums,
    models.ExponentialSums,
    models.GammaSums,
    models.GammaTheta,
    models.GaussianTheta,
    models.GeometricSums,
    models.Moments,
    models.Multiset,
    models.MultivariateGaussianTheta,
    models.PoissonRateSums,
    models.PoissonSums,
    models.RegressionTheta,
    models.Sums,
    models.Tally,
    estimators.Beta,
    estimators.Dirichlet,
    estimators.NormalGamma,
    pu.IsMissing,
    pu.MonomialCounts,
    pu.OneOf,
    pu.Rule,
    pu.RuleSet,
    pu.Threshold,
    Feature,
    Schema,
)

_SINCE_2: tuple[type, ...] = (
    models.Bernoulli,
    models.Binomial,
    models.BinomialSums,
    models.Categorical,
    models.Exponential,
    models.Gamma,
    models.Gaussian,
    models.GaussianMean,
    models.GaussianVariance,
    models.Geometric,
    models.LinearRegression,
    models.Multinomial,
    models.MultinomialSums,
    models.MultivariateGaussian,
    models.NegativeBinomial,
    models.NegativeBinomialSums,
    models.Poisson,
    models.PoissonRate,
    models.VonMises,
    models.VonMisesSums,
    models.VonMisesTheta,
    families.ExponentialFamily,
    families.LprFamily,
    families.LprModel,
    combinators.Both,
    combinators.Given,
    combinators.Missing,
    combinators.On,
    combinators.Product,
    combinators.TableModel,
    combinators.Transformed,
    core.Lifted,
    changepoint.Alarm,
    changepoint.AutoSegmentation,
    changepoint.Monitor,
    changepoint.PathStep,
    changepoint.Segmentation,
    hmm.Hmm,
    mixture.Classifier,
    mixture.Mixture,
    mixture.MixtureFamily,
    mixture.MixtureTheta,
    pu.Evaluation,
    pu.Prior,
    tree.Tree,
)

_SINCE_3: tuple[type, ...] = (
    models.GlmTheta,
    models.LogisticRegression,
    models.PoissonRegression,
    models.StudentT,
    models.StudentTTheta,
    models.Weibull,
    models.WeibullTheta,
    combinators.Blank,
    combinators.LogNormal,
    tree.Forest,
    models.ZeroInflated,
    models.ZeroInflatedTheta,
    combinators.ZeroTruncated,
)

_GAINED_IN_2: Mapping[type, tuple[str, ...]] = {
    pu.Rule: ("probability_range",),
    pu.RuleSet: ("prior_lower", "ensemble"),
    pu.Threshold: ("unit", "levels"),
}
_VECTOR = tuple[float, ...]
_WRITTEN_AS_TUPLES: Mapping[type, Mapping[str, object]] = {  # format 1 had no arrays
    models.MultivariateGaussianTheta: {"mean": _VECTOR, "covariance": tuple[_VECTOR, ...]},
    models.RegressionTheta: {"coefficients": _VECTOR},
}
_RENAMED: Mapping[type, str] = {pu.Prior: "ClassPrior"}  # a family's prior is a Prior too


def _recipe(kind: type) -> Recipe:
    since = 1 if kind in _SINCE_1 else 3 if kind in _SINCE_3 else 2
    declared = fields(kind) if is_dataclass(kind) else ()
    gained = dict.fromkeys(_GAINED_IN_2.get(kind, ()), 2)
    gained |= {own.name: own.metadata["since"] for own in declared if "since" in own.metadata}
    types = {**field_types(kind), **_WRITTEN_AS_TUPLES.get(kind, {})}
    order = sorted(types, key=lambda name: since == 1 and name in gained)
    optional = {name: (version, defaults(kind)[name]) for name, version in gained.items()}
    return Recipe({name: types[name] for name in order}, builder(kind), since, optional)


NAMES: Mapping[type, str] = {
    kind: _RENAMED.get(kind, kind.__name__)
    for kind in classes_in([*_SINCE_1, *_SINCE_2, *_SINCE_3], ours=True)
}
RECORDS: Mapping[str, Recipe] = {name: _recipe(kind) for kind, name in NAMES.items()}
