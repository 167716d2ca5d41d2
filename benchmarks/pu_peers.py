"""Other libraries' learners from positive and unlabeled rows, on the ten UCI tables.

These figures do not depend on fmodel, and take several minutes, so they stand apart from ``pu``.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._pu_tasks import SEEDS, Task, tasks
from benchmarks._report import Table
from benchmarks._uci import POSITIVE
from fmodel.core import Bools


@dataclass(frozen=True)
class Answer:
    predictions: Bools | None = None
    prior: float = np.nan
    rules: float = np.nan


def ripper(features: pd.DataFrame, labels: Bools, task: Task) -> Answer:
    import wittgenstein

    def filled(table: pd.DataFrame) -> pd.DataFrame:
        text = table.select_dtypes(exclude="number").columns
        table = table.astype(dict.fromkeys(text, object)).fillna(dict.fromkeys(text, "?"))
        return table.fillna(features.median(numeric_only=True)).reset_index(drop=True)

    model = wittgenstein.RIPPER(random_state=task.seed)
    model.fit(filled(features), labels.astype(int), pos_class=1)
    predictions = np.array(model.predict(filled(task.test.features)), dtype=np.bool_)
    return Answer(predictions, rules=len(model.ruleset_.rules))


def naive_ripper(task: Task) -> Answer:
    features = pd.concat([task.positives.features, task.unlabeled.features])
    return ripper(features, np.arange(len(features)) < len(task.positives), task)


def elkan_noto(task: Task) -> Answer:
    from pulearn import ElkanotoPuClassifier
    from sklearn.ensemble import RandomForestClassifier

    x, marks, test = task.pooled()
    forest = RandomForestClassifier(100, min_samples_leaf=5, random_state=task.seed)
    model = ElkanotoPuClassifier(forest, hold_out_ratio=0.2, random_state=task.seed).fit(x, marks)
    prior = marks.sum() / (1 - marks).sum() * (1 - model.c) / model.c
    return Answer(model.predict(test) == 1, min(prior, 1))


def bagging(task: Task) -> Answer:
    from pulearn import BaggingPuClassifier
    from sklearn.tree import DecisionTreeClassifier

    x, marks, test = task.pooled()
    model = BaggingPuClassifier(
        DecisionTreeClassifier(), 50, max_samples=len(task.positives), random_state=task.seed
    )
    return Answer(model.fit(x, marks).predict(test) == 1)


def km2(task: Task) -> Answer:
    from pu_toolbox.prior import KernelMeanPriorEstimator

    x, marks, _ = task.pooled()
    model = KernelMeanPriorEstimator(
        variant="km2", standardize=True, max_samples_per_group=200, random_state=task.seed
    )
    return Answer(prior=model.fit(x, marks).estimate())


METHODS: dict[str, Callable[[Task], Answer]] = {
    "RIPPER, unlabeled taken as negative": naive_ripper,
    "pulearn, Elkan and Noto's forest": elkan_noto,
    "pulearn, bagged trees": bagging,
    "pu-toolbox KM2, on 200 rows a sample": km2,
    "RIPPER with every label": lambda task: ripper(task.train.features, task.train.positive, task),
}


def scored(answer: Answer, task: Task) -> tuple[float, float, float]:
    right = np.nan if answer.predictions is None else answer.predictions == task.test.positive
    return float(np.mean(right)), abs(answer.prior - task.prior), answer.rules


def tables(data: Path) -> Iterator[Table]:
    every = list(tasks(data, POSITIVE))
    with warnings.catch_warnings(action="ignore"):
        means = {
            label: np.mean([scored(method(task), task) for task in every], axis=0).tolist()
            for label, method in METHODS.items()
        }
    yield Table(
        f"Other libraries on the ten UCI tables: means over {len(SEEDS)} splits",
        ["method", "accuracy", "prior error", "rules"],
        [[label, *("" if np.isnan(x) else x for x in row)] for label, row in means.items()],
    )
