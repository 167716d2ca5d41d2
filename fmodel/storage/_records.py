"""The library's own types that can be stored. Nothing else of the library can be built by loading.

A record is stored under its class's name, with its dataclass fields. To add one, list it here; the
records that its fields mention come with it. tests/storage/format.txt pins every name and field,
so that renaming a class or a field cannot change the format unnoticed.

A field that a released record gains is declared with ``metadata={"since": 3}``, and its default
must mean what the record meant without it. A file leaves it out while it has that default.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from fractions import Fraction

from fmodel import changepoint, core, hmm, mixture, models, pu, tree
from fmodel._table import Feature, Schema
from fmodel.models import combinators, estimators, families
from fmodel.storage._fields import builder, classes_in, defaults, field_types
from fmodel.storage._plain import Recipe

_EXACT = {"numerators": tuple[int, ...], "scale": int, "weighted": bool}
_VECTOR = tuple[float, ...]
_LEVELS = tuple[str | bool | int | float, ...]

# The records of format 1, with the fields that they had then. This table never changes.
FORMAT_1: Mapping[str, tuple[type, Mapping[str, object]]] = {
    "Moments": (models.Moments, {**_EXACT, "diagonal": bool}),
    "Sums": (models.Sums, _EXACT),
    "BernoulliSums": (models.BernoulliSums, _EXACT),
    "ExponentialSums": (models.ExponentialSums, _EXACT),
    "GammaSums": (models.GammaSums, _EXACT),
    "GeometricSums": (models.GeometricSums, _EXACT),
    "PoissonSums": (models.PoissonSums, _EXACT),
    "PoissonRateSums": (models.PoissonRateSums, _EXACT),
    "Tally": (models.Tally, {**_EXACT, "categories": tuple}),
    "Multiset": (models.Multiset, {"counts": Mapping[object, int | Fraction]}),
    "GaussianTheta": (models.GaussianTheta, {"mean": float, "sd": float}),
    "GammaTheta": (models.GammaTheta, {"shape": float, "rate": float}),
    "MultivariateGaussianTheta": (
        models.MultivariateGaussianTheta,
        {"mean": _VECTOR, "covariance": tuple[tuple[float, ...], ...]},
    ),
    "RegressionTheta": (
        models.RegressionTheta,
        {"intercept": float, "coefficients": _VECTOR, "sd": float},
    ),
    "Beta": (estimators.Beta, {"ones": float, "zeros": float}),
    "Dirichlet": (estimators.Dirichlet, {"counts": Mapping[object, float]}),
    "NormalGamma": (
        estimators.NormalGamma,
        {"mean": float, "n": float, "shape": float, "rate": float},
    ),
    "MonomialCounts": (
        pu.MonomialCounts,
        {"n": int, "k": int, "positive": tuple[int, ...], "unlabeled": tuple[int, ...]},
    ),
    "RuleSet": (
        pu.RuleSet,
        {
            "rules": tuple[pu.Rule, ...],
            "otherwise": pu.Rule,
            "prior": float,
            "prior_upper": float,
            "schema": Schema,
            "notes": tuple[str, ...],
        },
    ),
    "Rule": (pu.Rule, {"conditions": tuple, "coverage": float, "probability": float}),
    "Threshold": (
        pu.Threshold,
        {"column": str, "value": int | float, "above": bool, "or_missing": bool, "scale": str},
    ),
    "OneOf": (pu.OneOf, {"column": str, "values": _LEVELS, "negated": bool, "or_missing": bool}),
    "IsMissing": (pu.IsMissing, {"column": str, "negated": bool}),
    "Schema": (Schema, {"features": tuple[Feature, ...], "named": bool}),
    "Feature": (Feature, {"name": str, "kind": str, "levels": _LEVELS}),
}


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

_OLD: Mapping[type, str] = {kind: name for name, (kind, _) in FORMAT_1.items()}
_RENAMED: Mapping[type, str] = {pu.Prior: "ClassPrior"}  # a family's prior is a Prior too

NAMES: Mapping[type, str] = {
    kind: {**_OLD, **_RENAMED}.get(kind, kind.__name__)
    for kind in (*classes_in([*_SINCE_2, *_SINCE_3, *_OLD], ours=True), *_OLD)
}

LATER_DEFAULTS: Mapping[str, Mapping[str, object]] = {
    name: {key: x for key, x in defaults(kind).items() if key not in first}
    for name, (kind, first) in FORMAT_1.items()
}
"""The fields that each record of format 1 has gained since. An old file leaves them out."""


NEW_DEFAULTS: Mapping[str, Mapping[str, object]] = {
    name: {
        own.name: defaults(kind)[own.name] for own in fields(kind) if own.metadata.get("since") == 3
    }
    for kind, name in NAMES.items()
    if is_dataclass(kind)
}
"""The fields that each record gained in format 3."""

NEW_RECORDS = frozenset(NAMES[kind] for kind in _SINCE_3)


def _recipe(kind: type, name: str) -> Recipe:
    types = field_types(kind)
    if kind not in _OLD:
        return Recipe(types, builder(kind), frozenset(NEW_DEFAULTS.get(name, ())))
    later = {key: types[key] for key in LATER_DEFAULTS[name]}
    return Recipe({**FORMAT_1[name][1], **later}, builder(kind), frozenset(later))


RECORDS: Mapping[str, Recipe] = {name: _recipe(kind, name) for kind, name in NAMES.items()}
