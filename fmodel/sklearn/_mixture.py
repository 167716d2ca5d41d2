"""``fit_mixture`` as a clusterer and a density."""

from typing import Any, Self

from sklearn.base import DensityMixin
from sklearn.utils import Tags

from fmodel._table import read_table
from fmodel.core import Bic, Criterion, Family, Floats, Ints, Rows, S, Theta, X, run, width_of
from fmodel.mixture import Mixture, fit_mixture, without_unseen
from fmodel.models import MultivariateGaussian, missing, model_for
from fmodel.sklearn._base import Features, TableEstimator


class MixtureModel(DensityMixin, TableEstimator):  # type: ignore[misc]
    """A mixture that chooses its number of components, unless ``n_components`` is given.

    Without a ``family``, a table of numbers gets a multivariate Gaussian, and any other gets
    ``model_for(X)``. Both allow missing cells, and a category that ``fit`` never saw counts as one.
    The other options are those of ``fit_mixture``.

    Attributes:
        mixture_: The ``Mixture``, which prints, plots, samples and imputes.
        n_components_: How many components it has.
        weights_: Their shares of the rows.

    >>> import pandas as pd
    >>> pets = pd.DataFrame({"kg": [4, 5, 30, 34, 3, None, 32, 28], "says": list("mmwwmmww")})
    >>> first, second, third, *_ = MixtureModel(2).fit_predict(pets)
    >>> bool(first == second != third)
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        family: Family[X, Theta, S] | None = None,
        criterion: Criterion | None = None,
        max_components: int = 20,
        max_iter: int = 1000,
        seed: int = 0,
    ) -> None:
        self.n_components = n_components
        self.family: object = family
        self.criterion = criterion
        self.max_components = max_components
        self.max_iter = max_iter
        self.seed = seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False  # scikit-learn's checks allow it only in a classifier
        return tags

    def fit(self, X: Features, y: object = None) -> Self:
        """Fit the mixture. ``y`` is not used."""
        table = self._table(X, fitting=True)
        family: Any = _family_for(table) if self.family is None else self.family
        options = self._options("family")
        options["criterion"] = Bic() if self.criterion is None else self.criterion
        found = fit_mixture(_items(table, family), family, **options)
        self.mixture_: Mixture[object, object, object] = run(found)
        self.weights_, self.n_components_ = self.mixture_.weights, len(self.mixture_.weights)
        self.n_iter_, self.converged_ = self.mixture_.iterations, self.mixture_.converged
        return self

    def _data(self, X: Features) -> Any:
        """A fold may hold a category that the others lack, so that is no cause for a warning."""
        table, family = self._table(X), self.mixture_.family
        return without_unseen(family, _items(table, family), (), lambda message: None)

    def predict(self, X: Features) -> Ints:
        """The likeliest component of each row."""
        data = self._data(X)
        return self.mixture_.predict(data)

    def fit_predict(self, X: Features, y: object = None) -> Ints:
        """Fit the mixture, and give the likeliest component of each row."""
        return self.fit(X).predict(X)

    def predict_proba(self, X: Features) -> Floats:
        """For each row, the probability of each component."""
        data = self._data(X)
        return self.mixture_.responsibilities(data)

    def score_samples(self, X: Features) -> Floats:
        """The log-density of each row."""
        data = self._data(X)
        return self.mixture_.log_predictive(data)

    def score(self, X: Features, y: object = None) -> float:
        """The mean log-density of the rows, which cross-validation maximises."""
        return float(self.score_samples(X).mean())


def _family_for(table: Rows) -> object:
    if all(column.kind == "number" for column in read_table(table).columns):
        return missing(MultivariateGaussian(len(table.columns)))
    return model_for(table)


def _items(table: Rows, family: object) -> Any:
    """A model of one number reads the only column, and not rows of one cell."""
    return table.columns[0] if len(table.columns) == 1 and not width_of(family) else table
