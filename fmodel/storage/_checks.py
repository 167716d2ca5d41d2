"""What a loaded value must satisfy beyond its constructor, which may be on a hot path."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from fmodel import changepoint, core, hmm, mixture, models, tree
from fmodel.models.statistics import Statistic
from fmodel.storage._fields import is_ours
from fmodel.storage._plain import MOST_DIGITS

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
