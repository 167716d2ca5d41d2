"""``learn_rules`` as a classifier, for one table in which some of the positives are marked."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from fmodel.core import DataError, Floats, Ints, counted, require_aligned, run, show
from fmodel.pu import learn_rules
from fmodel.sklearn._base import Features, Labels, TableEstimator


class RuleClassifier(ClassifierMixin, TableEstimator):  # type: ignore[misc]
    """Who is positive, learned from rows of which only some positives are marked.

    ``y`` is 1 where a row is marked, and 0 where nothing is known of it. The predictions are of who
    is positive, whether marked or not. They come from ``RuleSet.score``, the average of all
    plausible lists of rules, or with ``average=False`` from the one list that ``rules_`` prints.
    The other options are those of ``learn_rules``.

    Attributes:
        rules_: The ``RuleSet``, which prints, plots, and gives SQL.
        classes_: The two values of ``y``. The greater is the mark.

    >>> ages = [[age] for age in range(100)] * 4
    >>> marked = [int(age >= 50 and i < 200) for i, (age,) in enumerate(ages)]
    >>> RuleClassifier().fit(ages, marked).predict([[20], [80]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        *,
        prior: float | None = None,
        share: float | None = None,
        max_conditions: int = 4,
        max_rules: int = 40,
        average: bool = True,
        seed: int = 0,
    ) -> None:
        self.prior = prior
        self.share = share
        self.max_conditions = max_conditions
        self.max_rules = max_rules
        self.average = average
        self.seed = seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Features, y: ArrayLike) -> Self:
        """Learn from the marked rows, with all the rows as the sample of everyone."""
        require_aligned(X=X, y=y)
        table = self._table(X, fitting=True)
        classes, codes = self._classes(y)
        if len(classes) != 2:
            raise DataError(
                "Only binary classification is supported. "
                f"y holds {counted(len(classes), 'class', 'classes')}, {show(classes.tolist())}; "
                "give 1 where a row is marked, and 0 elsewhere"
            )
        if len(codes) != len(table):
            raise DataError(f"X has {len(table):,} rows but y has {len(codes):,}; give one per row")
        self.rules_ = run(learn_rules(table[codes == 1], table, **self._options("average")))
        self.classes_ = classes
        return self

    def predict_proba(self, X: Features) -> Floats:
        """For each row, the probability that it is negative and that it is positive."""
        table = self._table(X)
        positive = self.rules_.score(table) if self.average else self.rules_.predict_proba(table)
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Features) -> Labels:
        """The mark for each row that is more likely positive than not, or is among ``share``."""
        if self.share is not None:
            table = self._table(X)
            return self.classes_[self.rules_.predict(table).astype(np.int64)]
        likelier: Ints = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]
