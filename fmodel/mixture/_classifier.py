"""Generative classifiers: a mixture whose components are the classes, which are known."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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
    counted,
    fallible,
    require_aligned,
    require_capability,
    show,
    warn,
)
from fmodel.core._batches import Items, as_items, as_weights, each, is_gap, take
from fmodel.core._display import Lines, Report
from fmodel.core._support import FrozenMap, require_functions
from fmodel.mixture._components import in_chunks, items_of
from fmodel.mixture._em import Em, Stopping, run_em
from fmodel.mixture._fitted import as_fitted
from fmodel.mixture._learn import require_items
from fmodel.mixture._mixture import Mixture
from fmodel.mixture._unseen import without_unseen

_CLASS_RUN = Stopping(200, 1e-8, may_lose=200)
"""For a class whose rows lack cells."""

Label = TypeVar("Label", bound=Hashable)

_CELLS, _FEWEST_ROWS = 2**20, 128  # of the probabilities that `predict` holds at a time


@dataclass(frozen=True, repr=False)
class Classifier(Report, Generic[Label, Theta, S]):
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
    """The density of an item of unknown class, with a component for each label. Its
    ``log_likelihood`` is that of the items together with their labels."""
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
        """The probability that each item (a row) has each label (a column).

        Under ``model_for``, a category that it does not know counts as missing, with a warning.
        """
        return self.mixture._shares(self._items(data), predictive=self.predictive).T

    def predict(self, data: Batch[object]) -> list[Label]:
        """The likeliest label of each item."""

        def likeliest(some: Items[object]) -> Ints:
            return np.asarray(self.mixture._shares(some, predictive=self.predictive).argmax(axis=0))

        size = max(_CELLS // len(self.labels), _FEWEST_ROWS)
        chunks = in_chunks(likeliest, self._items(data), size)
        return [self.labels[j] for chunk in chunks for j in chunk.tolist()]

    def _items(self, data: Batch[object]) -> Items[object]:
        return without_unseen(self.mixture.family, data, self.mixture.columns, warn)

    def _title(self) -> str:
        k, n = len(self.labels), self.mixture.n
        return f"{counted(k, 'class', 'classes')} over {counted(n, 'item')}"

    def __repr__(self) -> str:
        return f"<Classifier of {self._title()}>"

    def _table(self) -> tuple[Sequence[str], Lines]:
        return self.mixture._table(("label", "weight", "theta"), self.labels)

    def _notes(self) -> Iterator[str]:
        return self.mixture._notes()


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
        require_functions(estimator=estimator)
        require_aligned(data=data, labels=labels, weights=weights)
        items, columns = items_of(data, family, ())
        counts = np.ones(len(items)) if weights is None else as_weights(weights, len(items))
        classes = _classes(labels, counts)
        require_items(read := Em(family, items, counts, once=True))
        em = replace(read, model=read.calibrated(counts), estimator=estimator)
        thetas, statistics, lls = zip(*_class_fits(em, classes), strict=True)
        sizes = np.array([counts[rows].sum() for rows in classes.values()])
        mixture = Mixture(
            as_fitted(fit_prior(em.model, statistics)),
            sizes / sizes.sum(),
            thetas,
            log_likelihood=float(sum(lls) + sizes @ np.log(sizes / sizes.sum())),
            n=round(read.n),
            iterations=0,
            converged=True,
            columns=columns,
            statistics=statistics,
            skipped=round(sizes.sum() - read.n),
        )
        classifier = Classifier(tuple(classes), mixture, estimator is None)
        classifier.predict(items[:1])  # so that its posteriors are ready for the first real call
        return classifier

    return fitted()


def _classes(labels: Batch[Label], counts: Floats) -> dict[Label, Ints]:
    """The positions of each label's items, leaving out those of no weight."""
    if len(items := as_items(labels)) != len(counts):
        raise DataError(f"there are {len(items)} labels for {len(counts)} items; give one for each")
    cells = list(each(take(items, counted := np.flatnonzero(counts))))
    try:
        order = list(dict.fromkeys(unread := iter(cells)))
    except TypeError:
        bad = -1 - len(list(unread))
        raise DataError(
            f"the label at index {counted[bad]} is {show(cells[bad])}, which is not hashable; "
            "give one column of labels"
        ) from None
    for gap in filter(is_gap, order):
        index = counted[cells.index(gap)]
        raise DataError(f"the label at index {index} is missing; drop unlabeled items")
    with suppress(TypeError):
        order = sorted(order, key=lambda label: [label])
    codes = np.fromiter(map({x: j for j, x in enumerate(order)}.get, cells), np.int32, len(cells))
    rows = np.split(counted[codes.argsort(kind="stable")], np.bincount(codes).cumsum())
    return dict(zip(order, rows, strict=False))


def _class_fits(
    em: Em[X, Theta, S], classes: Mapping[Label, Ints]
) -> Iterator[tuple[Theta, S, float]]:
    """Each class's theta, statistic and log-likelihood. Only rows with missing cells need EM."""
    model, estimate = em.model, em.estimator or em.model.mle
    start = em.maximise(np.ones((1, len(em.items)))) if em.has_partial_rows else None
    for label, rows in classes.items():
        try:
            if start and (own := em.some(rows)).has_partial_rows and own.n:
                run = run_em(own.step, start, _CLASS_RUN)
                (theta,), (s,) = run.end.components, run.update.statistics()
                yield theta, s, run.update.log_likelihood
            else:
                s = model.weighted_ss(take(em.items, rows), em.weights[rows])
                yield (theta := estimate(s)), s, model.ll(s, theta)
        except DataError as error:
            model.ss(em.items)  # so that a bad item is named by its place in all the data
            raise DataError(f"the class {show(label)} has no estimate: {error}") from error
