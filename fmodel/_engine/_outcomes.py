"""What a fitted model expects to see: its labels, its mean, and its guess at a missing cell.

Learners ask these of any model. A built-in family answers through ``_labels`` or ``_means``. A
combinator that only deals out columns, as ``product`` and ``missing`` do, answers through
``_column_parts``.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from fmodel._engine._quadratic import Quadratic
from fmodel.core import CapabilityError, Floats, Rows
from fmodel.core._batches import Cells, gaps, object_column, reals_with_gaps


def _inner(model: object) -> Any:
    """The model without the wrappers that keep its theta, such as ``missing`` and ``on``."""
    while (inner := getattr(model, "_wrapped", None)) is not None:
        model = inner
    return model


def labels_of(model: object) -> tuple[Hashable, ...] | None:
    """The outcomes of a model of labels, or None for any other model."""
    labels: tuple[Hashable, ...] | None = getattr(_inner(model), "_labels", None)
    return labels


def probabilities_of(model: object, thetas: Sequence[object]) -> Floats:
    """For a model of labels: a row for each theta, and a column for each of ``labels_of``."""
    family, labels = _inner(model), list(labels_of(model) or ())
    return np.exp([family.lprs(theta, labels) for theta in thetas]).reshape(-1, len(labels))


def means_of(model: object, thetas: Sequence[object]) -> Floats:
    """The mean item under each theta: a vector, or for a model of rows a matrix."""
    family = _inner(model)
    if (parts := getattr(family, "_column_parts", None)) is not None:
        return np.column_stack([means_of(part, own) for part, _, own in parts(thetas)])
    if (means := getattr(family, "_means", None)) is not None:
        return np.asarray(means(thetas), dtype=np.float64)
    if all(isinstance(getattr(theta, "mean", None), Real) for theta in thetas):
        return np.array([getattr(theta, "mean", None) for theta in thetas], dtype=np.float64)
    raise CapabilityError(
        f"the mean item of {type(family).__name__} is not known; work it out from the thetas"
    )


def imputed(model: object, thetas: Sequence[object], shares: Floats, table: Rows) -> Rows:
    """The table with its missing cells filled. ``shares`` has a row of weights for each theta.

    A label becomes the likeliest one, and a number its mean given the row's other cells.
    """
    return Rows(table.names, tuple(_filled(model, thetas, shares, table.columns)))


def _filled(
    model: Any, thetas: Sequence[object], shares: Floats, columns: Sequence[Cells]
) -> Iterator[Cells]:
    absent = np.array([gaps(column) for column in columns])
    if not absent.any():
        yield from columns
    elif (parts := getattr(model, "_column_parts", None)) is not None:
        for part, span, own in parts(thetas):
            yield from _filled(part, own, shares, columns[span])
    elif _inner(model) is not model:
        raise CapabilityError(f"{model} models a function of the cells, so it cannot fill them")
    elif (labels := labels_of(model)) is not None:
        chances = shares[:, absent[0]].T @ probabilities_of(model, thetas)
        floats = columns[0].dtype.kind == "f" and all(isinstance(x, Real) for x in labels)
        column = columns[0].copy() if floats else columns[0].astype(object)
        column[absent[0]] = object_column(_alike(labels, column[~absent[0]]))[chances.argmax(1)]
        yield column
    else:
        values = np.array([reals_with_gaps(column) for column in columns])
        guesses = _expected(model, thetas, shares, values)
        for j, column in enumerate(columns):
            yield np.where(absent[j], guesses[j], values[j]) if absent[j].any() else column


def _alike(labels: Sequence[Hashable], known: Cells) -> list[object]:
    """The labels as the column spells them, where ``True`` and ``1`` are the same label."""
    spelling: Mapping[object, object] = {x: x for x in known[:1000].tolist()}
    return [spelling.get(label, label) for label in labels]


def _expected(model: Any, thetas: Sequence[object], shares: Floats, values: Floats) -> Floats:
    """The mean of each cell, given the others. ``values`` has a row for each column."""
    if len(values) == 1 or not isinstance(model, Quadratic):
        means = means_of(model, thetas).reshape(len(thetas), -1).T
        if getattr(model, "_circular", False):
            return np.arctan2(np.sin(means) @ shares, np.cos(means) @ shares)
        return means @ shares
    guesses = np.zeros_like(values)
    patterns, kinds = np.unique(np.isnan(values), axis=1, return_inverse=True)
    for theta, share in zip(thetas, shares, strict=True):
        _, centre, axes = model.bell(theta)
        for kind, absent in enumerate(patterns.T):
            some = np.flatnonzero(kinds.ravel() == kind)
            known = axes[:, ~absent] @ (values[~absent][:, some] - centre[~absent, None])
            scales = np.linalg.norm(axes[:, absent], axis=0)
            shift = np.linalg.lstsq(axes[:, absent] / scales, known)[0] / scales[:, None]
            guesses[np.ix_(absent, some)] += share[some] * (centre[absent, None] - shift)
    return guesses
