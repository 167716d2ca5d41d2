"""Labelled tables, split into positives, unlabeled rows and a test set."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._uci import (
    POSITIVE,
    Labelled,
    as_numbers,
    load,
    positive_and_unlabeled,
    train_and_test,
)
from fmodel.core import Floats, Ints

SEEDS = range(3)
TUNED_ON = {
    "credit-g": {"bad"},
    "ionosphere": {"b"},
    "letter": set("AEIOU"),
    "segment": {"window", "cement"},
}
HELD_OUT = {
    "credit-a": {"+"},
    "diabetes": {"tested_positive"},
    "pendigits": set("13579"),
    "sonar": {"Mine"},
    "vehicle": {"bus"},
}
"""Tables of the folder ``tables``, with the classes that count as positive."""
SKEWED = {"attrition": {"Yes"}, "caravan": {"Yes"}, "loans": {"bad"}}
"""The same for the folder ``skewed``."""


@dataclass(frozen=True)
class Task:
    name: str
    seed: int
    train: Labelled
    positives: Labelled
    unlabeled: Labelled
    test: Labelled
    prior: float

    def pooled(self) -> tuple[Floats, Ints, Floats]:
        """Both samples as one matrix, the marks of its rows, and the test matrix."""
        p, u, test = as_numbers(self.positives, self.unlabeled, self.test)
        return np.vstack([p, u]), np.repeat([1, 0], [len(p), len(u)]), test.to_numpy()


def tasks(data: Path, names: Iterable[str]) -> Iterator[Task]:
    for name in names:
        table = load(data, name) if name in POSITIVE else load_table(data, name)
        for seed in SEEDS:
            train, test = train_and_test(table, seed, most=3000)
            samples = positive_and_unlabeled(train)
            yield Task(name, seed, train, *samples, test, float(table.positive.mean()))


def load_table(data: Path, name: str) -> Labelled:
    path = data / ("skewed" if name in SKEWED else "tables") / f"{name}.csv"
    table = pd.read_csv(path, dtype={"class": str}, keep_default_na=False, na_values=[""])
    classes = table.pop("class")
    return Labelled(table, classes, classes.isin((TUNED_ON | HELD_OUT | SKEWED)[name]).to_numpy())
