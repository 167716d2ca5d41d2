"""The border with scikit-learn: its conventions for tables, targets and tags."""

from collections.abc import Sized
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from fmodel.core import DataError, Ints, ItemError, Names, Rows, in_order, names_of, rows, show
from fmodel.core._batches import as_items, as_rows, gaps, is_frame, item_at, renamed

Features: TypeAlias = Sized | ArrayLike
"""A frame, an array, a sparse matrix or a list of rows."""

Labels: TypeAlias = NDArray[np.generic]


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose features may be text, categories or dates, and may be missing."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        takes = tags.input_tags
        takes.allow_nan = takes.string = takes.sparse = True
        return tags

    def _table(self, X: Any, *, fitting: bool = False) -> Rows:
        """The features, under the names that they had in ``fit``."""
        if not fitting:
            check_is_fitted(self)
        if isinstance(X, list | tuple) and (keys := names_of(X)):
            known = keys if fitting else self._known or keys
            X = renamed(as_rows(in_order(X, known), len(known)), known)
        if isinstance(X, Rows) or is_frame(X):
            table = rows(X)
            X = np.empty((0, len(table.names))) if isinstance(X, Rows) else X
        else:
            # As one array, the numbers of a list that also holds text would be turned into text.
            X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
            if not np.ma.isMaskedArray(X):
                sparse = self.__sklearn_tags__().input_tags.sparse and "csr"
                X = check_array(X, dtype=None, accept_sparse=sparse, ensure_all_finite=False)
            table = as_rows(X, X.shape[1])
        validate_data(self, X, reset=fitting, skip_check_array=True)
        if fitting:
            self._known: Names = names_of(table)
            self._names = self._known or tuple(f"x{j}" for j in range(len(table.names)))
        return renamed(as_rows(in_order(table, self._known), len(self._names)), self._names)

    def _options(self, *but: str) -> dict[str, Any]:
        """The estimator's parameters, which have the names of its learner's options."""
        return {name: x for name, x in self.get_params(deep=False).items() if name not in but}

    def _target(self, y: Any) -> Labels:
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        values: Labels = column_or_1d(with_gaps(y), warn=True)
        for index in np.flatnonzero(gaps(values))[:1].tolist():
            raise ItemError(index, f"of y is {show(item_at(values, index))}; drop that row")
        return values

    def _classes(self, y: Any) -> tuple[Labels, Ints]:
        """The sorted classes, and the position among them of each row's."""
        values = self._target(y)
        check_classification_targets(values)
        return np.unique(values, return_inverse=True)


def with_gaps(column: Any) -> Any:
    """A series or a masked array, in a form that keeps its missing cells when NumPy converts it."""
    return as_items(column) if hasattr(column, "to_numpy") or np.ma.isMA(column) else column
