"""Trees and forests, as classifiers and as regressors."""

from typing import Any, Never, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from fmodel.core import (
    CapabilityError,
    Criterion,
    DataError,
    Estimable,
    Floats,
    Ints,
    Rows,
    S,
    Theta,
    composite,
    require_aligned,
    run,
)
from fmodel.core._batches import as_weights, reals
from fmodel.models import Categorical, Gaussian
from fmodel.sklearn._base import Features, Labels, TableEstimator, with_gaps
from fmodel.tree import Forest, Tree, grow_forest, grow_tree


class _Estimator(TableEstimator):
    """What trees and forests share."""

    def _grow(self, table: Rows, targets: Any, model: Any, weights: Floats | None) -> Self:
        raise NotImplementedError

    @property
    def _grown(self) -> Tree[Never, object, object] | Forest[Never, object, object]:
        raise NotImplementedError

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the nats that the splits gained."""
        check_is_fitted(self)
        gains = self._grown.gains
        own = np.array([max(gains.get(name, 0.0), 0.0) for name in self._names])
        shares: Floats = own / (own.sum() or 1.0)
        return shares


class _Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    classes_: Labels

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the classes. A whole-number weight counts as that many copies of its row."""
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        table = self._table(X, fitting=True)
        self.classes_, codes = self._classes(y)
        weights = _weights(sample_weight, len(table))
        return self._grow(table, self.classes_[codes], Categorical(self.classes_), weights)

    def predict_proba(self, X: Features) -> Floats:
        """A row for each row of ``X``, and a column for each of ``classes_``."""
        table = self._table(X)
        return self._grown.predict_proba(table)

    def predict(self, X: Features) -> Labels:
        """The likeliest class of each row."""
        likeliest: Ints = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class _Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    model: object

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the numbers. A whole-number weight counts as that many copies of its row."""
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        table = self._table(X, fitting=True)
        model = Gaussian() if self.model is None else self.model
        self._in_units = _keeps_units(model, targets := reals(self._target(y)))
        return self._grow(table, targets, model, _weights(sample_weight, len(table)))

    def predict(self, X: Features) -> Floats:
        """The expected target of each row."""
        table = self._table(X)
        if not self._in_units:
            raise CapabilityError(
                f"the mean under {self.model} is that of a function of y, and not of y; use a "
                "model of y itself, such as Gamma(), or scikit-learn's TransformedTargetRegressor"
            )
        return self._grown.predict_mean(table)


class _TreeEstimator(_Estimator):
    tree_: Tree[Never, object, object]

    def __init__(
        self,
        *,
        criterion: Criterion | None = None,
        max_depth: int | None = None,
        min_size: int | None = None,
    ) -> None:
        self.criterion, self.max_depth, self.min_size = criterion, max_depth, min_size

    def _grow(self, table: Rows, targets: Any, model: Any, weights: Floats | None) -> Self:
        self.tree_ = run(
            grow_tree(table, targets, model, weights=weights, **self._options("model"))
        )
        return self

    @property
    def _grown(self) -> Tree[Never, object, object]:
        return self.tree_

    def apply(self, X: Features) -> Ints:
        """The number of each row's leaf."""
        table = self._table(X)
        return self.tree_.leaf_of(table)


class _ForestEstimator(_Estimator):
    forest_: Forest[Never, object, object]

    def __init__(
        self,
        *,
        n_trees: int = 100,
        max_depth: int | None = None,
        min_size: int | None = None,
        seed: int = 0,
    ) -> None:
        self.n_trees, self.max_depth, self.min_size, self.seed = n_trees, max_depth, min_size, seed

    def _grow(self, table: Rows, targets: Any, model: Any, weights: Floats | None) -> Self:
        options = self._options("model")
        self.forest_ = run(grow_forest(table, targets, model, weights=weights, **options))
        scores = self.forest_.out_of_bag
        self.oob_score_ = scores.get("accuracy", scores.get("r2", np.nan))
        return self

    @property
    def _grown(self) -> Forest[Never, object, object]:
        return self.forest_


class TreeClassifier(_Classifier, _TreeEstimator):
    """A decision tree that chooses its own size. The options are those of ``grow_tree``.

    Attributes:
        tree_: The ``Tree``, which prints, plots, and gives SQL.
        classes_: The sorted classes, in the order of the columns of ``predict_proba``.

    >>> import pandas as pd
    >>> days = pd.DataFrame({"sky": ["sun", "rain", None] * 10})
    >>> TreeClassifier().fit(days, ["walk", "bus", "bus"] * 10).predict(days[:3]).tolist()
    ['walk', 'bus', 'bus']
    """


class TreeRegressor(_Regressor, _TreeEstimator):
    """A regression tree that chooses its own size. The options are those of ``grow_tree``.

    ``model`` is the model of the targets in a leaf: ``Gaussian()`` unless you give another, such as
    ``Poisson()`` for counts.

    Attributes:
        tree_: The ``Tree``, whose leaves also hold the spread of their targets.

    >>> ages = [[age] for age in range(40)]
    >>> TreeRegressor().fit(ages, [1, 3] * 10 + [21, 23] * 10).predict([[5], [35]]).round(-1)
    array([ 0., 20.])
    """

    def __init__(
        self,
        model: Estimable[float, Theta, S] | None = None,
        *,
        criterion: Criterion | None = None,
        max_depth: int | None = None,
        min_size: int | None = None,
    ) -> None:
        super().__init__(criterion=criterion, max_depth=max_depth, min_size=min_size)
        self.model = model


class ForestClassifier(_Classifier, _ForestEstimator):
    """A random forest with calibrated probabilities. The options are those of ``grow_forest``.

    Attributes:
        forest_: The ``Forest``.
        classes_: The sorted classes, in the order of the columns of ``predict_proba``.
        oob_score_: The accuracy on out-of-bag rows.

    >>> ages = [[age] for age in range(40)]
    >>> ForestClassifier().fit(ages, ["cat"] * 20 + ["dog"] * 20).predict([[5], [35]]).tolist()
    ['cat', 'dog']
    """


class ForestRegressor(_Regressor, _ForestEstimator):
    """A random forest of numbers. The options are those of ``grow_forest``.

    ``model`` is the model of the targets: ``Gaussian()`` unless you give another.

    Attributes:
        forest_: The ``Forest``, whose ``predictive`` gives quantiles and intervals.
        oob_score_: The R² on out-of-bag rows.

    >>> ages = [[age] for age in range(40)]
    >>> ForestRegressor().fit(ages, [1, 3] * 10 + [21, 23] * 10).predict([[5], [35]]).round(-1)
    array([ 0., 20.])
    """

    def __init__(
        self,
        model: Estimable[float, Theta, S] | None = None,
        *,
        n_trees: int = 100,
        max_depth: int | None = None,
        min_size: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(n_trees=n_trees, max_depth=max_depth, min_size=min_size, seed=seed)
        self.model = model


def _keeps_units(model: object, targets: Floats) -> bool:
    """Whether the model's mean is that of the targets, and not of a function of them."""
    whole = composite(model)
    if whole is None or len(whole.parts) > 1:
        return True
    (share,) = whole.shares(targets)
    same = np.array_equal(np.asarray(share.items), targets[share.where])
    return same and _keeps_units(whole.parts[0], targets[share.where])


def _weights(sample_weight: object, size: int) -> Floats | None:
    """In scikit-learn weights are relative, so small ones are scaled up to a mean of 1."""
    if sample_weight is None:
        return None
    given = np.asarray(with_gaps(sample_weight))
    weights = as_weights(given if given.ndim else np.full(size, given), size)
    if not weights.any():
        raise DataError("every sample weight is zero; at least one row must count")
    return weights / min(float(weights[weights > 0].mean()), 1.0)
