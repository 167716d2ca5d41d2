"""The records of format 1, with the fields that they had then. This table never changes."""

from collections.abc import Mapping
from fractions import Fraction

from fmodel import models, pu
from fmodel._table import Feature, Schema
from fmodel.models import estimators

_EXACT = {"numerators": tuple[int, ...], "scale": int, "weighted": bool}
_VECTOR = tuple[float, ...]
_LEVELS = tuple[str | bool | int | float, ...]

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
