"""Version 1 of the format: each type that can be stored, with its stored name and its fields.

Nothing outside this table can be built by loading. The names are spelled out, and not read off the
classes, so that renaming a class or a field cannot change the format unnoticed.
"""

from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from fmodel import models, pu
from fmodel._table import Feature, Schema
from fmodel.models import estimators


class Record(NamedTuple):
    kind: type
    fields: Mapping[str, object]
    """The type of each field, which is also an argument of the constructor."""


_EXACT = {"numerators": tuple[int, ...], "scale": int, "weighted": bool}
_VECTOR = tuple[float, ...]
_LEVELS = tuple[str | bool | float, ...]

RECORDS: Mapping[str, Record] = {
    "Moments": Record(models.Moments, {**_EXACT, "diagonal": bool}),
    "Sums": Record(models.Sums, _EXACT),
    "BernoulliSums": Record(models.BernoulliSums, _EXACT),
    "ExponentialSums": Record(models.ExponentialSums, _EXACT),
    "GammaSums": Record(models.GammaSums, _EXACT),
    "GeometricSums": Record(models.GeometricSums, _EXACT),
    "PoissonSums": Record(models.PoissonSums, _EXACT),
    "PoissonRateSums": Record(models.PoissonRateSums, _EXACT),
    "Tally": Record(models.Tally, {**_EXACT, "categories": tuple}),
    "Multiset": Record(models.Multiset, {"counts": Mapping[object, int | Fraction]}),
    "Fraction": Record(Fraction, {"numerator": int, "denominator": int}),
    "GaussianTheta": Record(models.GaussianTheta, {"mean": float, "sd": float}),
    "GammaTheta": Record(models.GammaTheta, {"shape": float, "rate": float}),
    "MultivariateGaussianTheta": Record(
        models.MultivariateGaussianTheta,
        {"mean": _VECTOR, "covariance": tuple[tuple[float, ...], ...]},
    ),
    "RegressionTheta": Record(
        models.RegressionTheta, {"intercept": float, "coefficients": _VECTOR, "sd": float}
    ),
    "Beta": Record(estimators.Beta, {"ones": float, "zeros": float}),
    "Dirichlet": Record(estimators.Dirichlet, {"counts": Mapping[object, float]}),
    "NormalGamma": Record(
        estimators.NormalGamma, {"mean": float, "n": float, "shape": float, "rate": float}
    ),
    "MonomialCounts": Record(
        pu.MonomialCounts,
        {"n": int, "k": int, "positive": tuple[int, ...], "unlabeled": tuple[int, ...]},
    ),
    "RuleSet": Record(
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
    "Rule": Record(pu.Rule, {"conditions": tuple, "coverage": float, "probability": float}),
    "Threshold": Record(
        pu.Threshold,
        {"column": str, "value": float, "above": bool, "or_missing": bool, "scale": str},
    ),
    "OneOf": Record(
        pu.OneOf, {"column": str, "values": _LEVELS, "negated": bool, "or_missing": bool}
    ),
    "IsMissing": Record(pu.IsMissing, {"column": str, "negated": bool}),
    "Schema": Record(Schema, {"features": tuple[Feature, ...], "named": bool}),
    "Feature": Record(Feature, {"name": str, "kind": str, "levels": _LEVELS}),
}

NAMES: Mapping[type, str] = {record.kind: name for name, record in RECORDS.items()}
