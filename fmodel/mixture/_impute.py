"""A mixture's guess at each missing cell of a table."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from fmodel._engine import Quadratic
from fmodel.core import (
    CapabilityError,
    Composite,
    Floats,
    Rows,
    describe,
    labels_of,
    means_of,
    probabilities_of,
)
from fmodel.core._batches import Cells, gaps, object_column, reals_with_gaps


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
    elif not describe(model).atoms and isinstance(model, Composite):
        if not model.spans:
            raise CapabilityError(f"{model} models a function of the cells, so it cannot fill them")
        entries = zip(*map(model.split_theta, thetas), strict=True)
        for part, span, own in zip(model.parts, model.spans, entries, strict=True):
            yield from _filled(part, own, shares, columns[span])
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
        if describe(model).support == "angles":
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
