"""``grow_tree`` as a classifier and as a regressor."""

from typing import Any, Never, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from fmodel.core import (
    CapabilityError,
    Criterion,
    Estimable,
    Floats,
    Ints,
    Rows,
    S,
    Theta,
    require_aligned,
    run,
)
from fmodel.core._batches import reals
from fmodel.models import Categorical, Gaussian
from fmodel.sklearn._base import Features, Labels, TableEstimator, keeps_units, sample_weights
from fmodel.tree import Tree, grow_tree


class _TreeEstimator(TableEstimator):
    tree_: Tree[Never, object, object]

    def __init__(
        self,
        *,
        criterion: Criterion | None = None,
        max_depth: int | None = None,
        min_size: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_size = min_size

    def _grow(self, table: Rows, targets: Any, model: Any, sample_weight: ArrayLike | None) -> Self:
        self.tree_ = run(
            grow_tree(
                table,
                targets,
                model,
                criterion=self.criterion,
                max_depth=self.max_depth,
                min_size=self.min_size,
                weights=sample_weights(sample_weight, len(table)),
            )
        )
        return self

    def apply(self, X: Features) -> Ints:
        """The number of each row's leaf."""
        table = self._table(X)
        return self.tree_.leaf_of(table)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the nats that the splits gained."""
        check_is_fitted(self)
        gains = self.tree_.gains
        own = np.array([max(gains.get(name, 0.0), 0.0) for name in self._names])
        shares: Floats = own / (own.sum() or 1.0)
        return shares


class TreeClassifier(ClassifierMixin, _TreeEstimator):  # type: ignore[misc]
    """A decision tree that chooses its own size. The options are those of ``grow_tree``.

    Attributes:
        tree_: The ``Tree``, which prints, plots, and gives SQL.
        classes_: The sorted classes, in the order of the columns of ``predict_proba``.

    >>> import pandas as pd
    >>> days = pd.DataFrame({"sky": ["sun", "rain", None] * 10})
    >>> TreeClassifier().fit(days, ["walk", "bus", "bus"] * 10).predict(days[:3]).tolist()
    ['walk', 'bus', 'bus']
    """

    classes_: Labels

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the tree. A whole-number weight counts as that many copies of its row."""
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        table = self._table(X, fitting=True)
        self.classes_, codes = self._classes(y)
        return self._grow(table, self.classes_[codes], Categorical(self.classes_), sample_weight)

    def predict_proba(self, X: Features) -> Floats:
        """A row for each row of ``X``, and a column for each of ``classes_``."""
        table = self._table(X)
        return self.tree_.predict_proba(table)

    def predict(self, X: Features) -> Labels:
        """The likeliest class of each row."""
        likeliest: Ints = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class TreeRegressor(RegressorMixin, _TreeEstimator):  # type: ignore[misc]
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
        self.model: object = model

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the tree. A whole-number weight counts as that many copies of its row."""
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        table, model = (
            self._table(X, fitting=True),
            Gaussian() if self.model is None else self.model,
        )
        self._in_units = keeps_units(model, targets := reals(self._target(y)))
        return self._grow(table, targets, model, sample_weight)

    def predict(self, X: Features) -> Floats:
        """The mean of each row's leaf."""
        table = self._table(X)
        if not self._in_units:
            raise CapabilityError(
                f"the mean under {self.model} is that of a function of y, and not of y; use a "
                "model of y itself, such as Gamma(), or scikit-learn's TransformedTargetRegressor"
            )
        return self.tree_.predict_mean(table)
