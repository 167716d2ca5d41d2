"""The library's own types that can be stored. Nothing else of the library can be built by loading.

A record is stored under its class's name, with its dataclass fields. To add one, list it here; the
records that its fields mention come with it. tests/storage/format.txt pins every name and field,
so that renaming a class or a field cannot change the format unnoticed.

A field that a released record gains is declared with ``metadata={"since": 3}``, and its default
must mean what the record meant without it. A file leaves it out while it has that default.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from itertools import pairwise
from typing import Any

from fmodel import changepoint, core, hmm, mixture, models, pu, tree
from fmodel._table import Feature, Schema
from fmodel.models import combinators, estimators, families
from fmodel.models.statistics import Statistic
from fmodel.storage._fields import builder, classes_in, defaults, field_types, is_ours
from fmodel.storage._plain import MOST_DIGITS, Recipe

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


# What a loaded value must satisfy beyond its constructor, which may be on a hot path.

_LARGEST_SIZE = 10**6  # of a model's row, or of its mixture; a damaged size must not fill memory


def check(value: Any) -> None:
    """Raise an error if no learner could have made this value."""
    if not is_ours(type(value)):
        return
    if hasattr(type(value), "_check"):
        value._check()
    match value:
        case Statistic():
            _require(
                0 <= value.scale <= 4 * MOST_DIGITS and value._well_formed(),
                "its numerators are too many or too few, or its scale is impossible",
            )
            _require(value._possible(), "no data could have these sums")
        case models.Multiset():
            _require(min(value.counts.values(), default=1) >= 0, "a count is negative")
        case tree.Tree():
            _check_nodes(value)
            _check_parts(value.model, value.leaves)
        case changepoint.Segmentation():
            _check_segments(value)
            _check_parts(value.model, value.segments)
        case mixture.Mixture():
            _check_thetas(value.family, value.components)
        case core.Lifted():
            _require(hasattr(value.model, "ss"), "it holds no model")
        case hmm.Hmm():
            _check_thetas(value.family, value.states)
        case _ if callable(getattr(value, "ss", None)):
            _check_model(value)


def _require(fine: bool, fault: str) -> None:
    if not fine:
        raise ValueError(fault)


def _check_nodes(grown: tree.Tree[Any, Any, Any]) -> None:
    """Each branch must be followed by all of its ``yes`` side, and then by its ``no`` side."""
    expected = [(0, 0)]
    for position, node in enumerate(grown.nodes):
        _require(expected[-1:] == [(position, node.depth)], "its nodes do not form a tree")
        expected.pop()
        if isinstance(node, tree.Branch):
            _require(grown._schema.admits(node.condition), "a condition fits none of its columns")
            expected += (node.no, node.depth + 1), (node.yes, node.depth + 1)
    _require(not expected, "some of its nodes are absent")


def _check_segments(found: changepoint.Segmentation[Any, Any]) -> None:
    ends = [0, *(part.stop for part in found.segments)]
    spans = [(part.start, part.stop) for part in found.segments]
    in_order = spans == list(pairwise(ends)) and all(start < stop for start, stop in spans)
    sizes = {len(found.index), len(getattr(found, "_items", found.index))}
    _require(in_order and sizes == {ends[-1]}, "its segments do not cover its series")


def _check_model(model: Any) -> None:
    """Its parts must fit together, and what calibration kept must be its own statistics."""
    for name in ("width", "n_components"):
        size = getattr(model, name, None)
        _require(size is None or 0 < size <= _LARGEST_SIZE, f"its {name} is impossible")
    if (prior := getattr(model, "_prior", None)) is not None:
        _check_statistics(model, (prior.imagined, prior.root))
    for part in model.parts if isinstance(model, core.Composite) else ():
        _require(hasattr(part, "merge_ss"), "a part of it is not a family")
        if (overall := getattr(model, "_overall", None)) is not None:
            _check_statistics(part, [overall])
    model.ss([])


def _check_statistics(model: Any, statistics: Iterable[object]) -> None:
    if is_ours(type(model)) and hasattr(model, "merge_ss"):
        empty = model.ss([])
        for s in statistics:
            model.merge_ss(empty, s)


def _check_thetas(model: Any, thetas: Iterable[object]) -> None:
    """A model checks a theta whenever it uses one, even on no items."""
    if is_ours(type(model)):
        for theta in thetas:
            model.lprs(theta, [])


def _check_parts(
    model: Any, parts: Sequence[tree.Leaf[Any, Any] | changepoint.Segment[Any, Any]]
) -> None:
    """An ``estimator=`` need not have given thetas, but if one is a theta then all must be."""
    _check_statistics(model, (part.ss for part in parts))
    faults = []
    for part in parts:
        try:
            _check_thetas(model, [part.theta])
        except Exception as fault:
            faults.append(fault)
    if 0 < len(faults) < len(parts):
        raise faults[0]
