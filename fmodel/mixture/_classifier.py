"""Generative classifiers: a mixture whose components are the classes, which are known."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from returns.result import Result

from fmodel._engine import fit_prior
from fmodel.core import (
    Batch,
    DataError,
    Estimator,
    Family,
    Floats,
    FmodelError,
    Ints,
    Real,
    S,
    Theta,
    X,
    bound,
    fallible,
    prepared,
    require_aligned,
    require_capability,
    show,
)
from fmodel.core._batches import as_items, each, is_gap, take
from fmodel.core._display import html_table, text_table
from fmodel.core._support import FrozenMap
from fmodel.mixture._constants import CLASS_RUN
from fmodel.mixture._em import MixtureEm, Parameters, Stopping, run_em
from fmodel.mixture._learn import require_estimator
from fmodel.mixture._mixture import Mixture
from fmodel.mixture._observations import Observations, calibrated_on, checked, observe

Label = TypeVar("Label", bound=Hashable)

_HEADER = ("label", "weight", "theta")


@dataclass(frozen=True, repr=False)
class Classifier(Generic[Label, Theta, S]):
    """A model of the items of each class, turned round by Bayes' rule. Made by ``fit_classifier``.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> classifier = run(fit_classifier([0, 1, 2, 9, 11], list("aaabb"), Poisson()))
    >>> classifier.thetas, classifier.predict([1, 8])
    ({'a': 1.0, 'b': 10.0}, ['a', 'b'])
    """

    labels: tuple[Label, ...]
    """The classes, sorted if they can be. They are the columns of ``predict_proba``."""
    mixture: Mixture[Any, Theta, S]
    """The density of an item of unknown class, with a component for each label."""
    predictive: bool = True
    """Whether a ``Bayesian`` family predicts from its posterior, and not from the thetas."""

    def __post_init__(self) -> None:
        if len(self.labels) != len(self.mixture.components):
            raise DataError("a classifier needs one label for each component of its mixture")

    @property
    def thetas(self) -> Mapping[Label, Theta]:
        """The estimate for each class."""
        return FrozenMap(zip(self.labels, self.mixture.components, strict=True))

    def predict_proba(self, data: Batch[object]) -> Floats:
        """The probability that each item (a row) has each label (a column)."""
        return self.mixture._shares(data, predictive=self.predictive).T

    def predict(self, data: Batch[object]) -> list[Label]:
        """The likeliest label of each item."""
        return [self.labels[j] for j in self.predict_proba(data).argmax(axis=1).tolist()]

    def _title(self) -> str:
        k, n = len(self.labels), self.mixture.n
        return f"{k} class{'es' * (k != 1)} over {n:,} item{'s' * (n != 1)}"

    def __repr__(self) -> str:
        return f"<Classifier of {self._title()}>"

    def __str__(self) -> str:
        table = text_table(*self.mixture._table(_HEADER, self.labels))
        return "\n".join([self._title(), table, *self.mixture._notes()])

    def _repr_html_(self) -> str:
        table, notes = self.mixture._table(_HEADER, self.labels), self.mixture._notes()
        return html_table(*table, caption=self._title(), notes=notes)


def fit_classifier(
    data: Batch[X],
    labels: Batch[Label],
    family: Family[X, Theta, S],
    *,
    estimator: Estimator[Theta, S] | None = None,
    weights: Batch[Real] | None = None,
) -> Result[Classifier[Label, Theta, S], FmodelError]:
    """A classifier that models the items of each class by the family.

    With ``model_for(table)`` it is naive Bayes, and with ``MultivariateGaussian`` it is quadratic
    discriminant analysis. A ``Bayesian`` family predicts from its posterior, so that a value that a
    class never showed does not rule the class out.

    Args:
        data: The items.
        labels: The class of each item.
        family: The model type of each class.
        estimator: From a class's statistic to its theta, which is then used to predict.
        weights: How often each item counts.

    >>> import pandas as pd
    >>> from fmodel import run
    >>> from fmodel.models import model_for
    >>> pets = pd.DataFrame({"kg": [4, 5, None, 30, 25], "purrs": [True, True, True, False, None]})
    >>> kinds = ["cat", "cat", "cat", "dog", "dog"]
    >>> run(fit_classifier(pets, kinds, model_for(pets))).predict([(28, None), (None, True)])
    ['dog', 'cat']
    """

    @fallible
    def fitted() -> Classifier[Label, Theta, S]:
        require_capability(family, Family, "fit_classifier")
        require_estimator(estimator)
        require_aligned(data=data, labels=labels, weights=weights)
        table, columns = bound(data, family)
        items = prepared(family, table)
        own, read = checked(family, items, weights)
        counts = np.ones(len(items)) if own is None else own
        classes = _classes(labels, counts)
        if not read.n:
            raise DataError("there are no items, or only missing values and weights of 0")
        read.warn_of_lost_cells()
        model = calibrated_on(family, items, own)
        whole = observe(model, items, counts, once=True)
        start = whole.estimates(np.ones((1, len(items)))) if whole.has_partial_rows else None
        fits = []
        for label, rows in classes.items():
            part = observe(model, take(items, rows), counts[rows], estimator, once=True)
            try:
                fits.append(_fit_class(part, start))
            except DataError as error:
                raise DataError(f"the class {show(label)} has no estimate: {error}") from error
        thetas, statistics = zip(*fits, strict=True)
        sizes = np.array([counts[rows].sum() for rows in classes.values()])
        at = Parameters(sizes / sizes.sum(), thetas)
        densities = MixtureEm(whole).expect(at)[0]
        mixture = Mixture(
            fit_prior(model, statistics),
            at.weights,
            thetas,
            log_likelihood=float(densities[counts > 0] @ counts[counts > 0]),
            n=round(read.n),
            iterations=0,
            converged=True,
            columns=columns,
            statistics=statistics,
            skipped=round(sizes.sum() - read.n),
        )
        return Classifier(tuple(classes), mixture, estimator is None)

    return fitted()


def _classes(labels: Batch[Label], counts: Floats) -> dict[Label, Ints]:
    """The positions of each label's items, leaving out those of no weight."""
    cells, classes = list(each(as_items(labels))), dict[Any, list[int]]()
    if len(cells) != len(counts):
        raise DataError(f"there are {len(cells)} labels for {len(counts)} items; give one for each")
    for index in np.flatnonzero(counts).tolist():
        if is_gap(label := cells[index]):
            raise DataError(f"the label at index {index} is missing; drop the unlabeled items")
        try:
            classes.setdefault(label, []).append(index)
        except TypeError:
            raise DataError(
                f"the label at index {index} is {show(label)}, which is not hashable; "
                "give one column of labels"
            ) from None
    order = list(classes)
    with suppress(TypeError):
        order = sorted(order)
    return {label: np.array(classes[label]) for label in order}


def _fit_class(data: Observations[X, Theta, S], start: Sequence[Theta] | None) -> tuple[Theta, S]:
    """The theta and the statistic of one class. Only rows with missing cells need EM."""
    if not (data.has_partial_rows and data.n and start):
        (s,) = data.statistics(np.ones((1, len(data.items))))
        return (data.estimator or data.model.mle)(s), s
    stopping = Stopping(*CLASS_RUN, may_lose=CLASS_RUN[0])
    run = run_em(MixtureEm(data).step, Parameters(np.ones(1), start), stopping)
    return run.end.components[0], run.update.statistics()[0]
