"""Ten labelled UCI tables, and seeded splits of them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fmodel.core._types import Bools, Ints

POSITIVE = {
    "mushroom": {"p"},
    "tic-tac-toe": {"positive"},
    "house-votes": {"republican"},
    "monks-1": {"1"},
    "monks-2": {"1"},
    "monks-3": {"1"},
    "car": {"acc", "good", "vgood"},
    "breast-cancer-wisconsin": {"malignant"},
    "adult": {">50K"},
    "banknote": {"1"},
}
"""The name of each table, and the classes that count as positive."""


@dataclass(frozen=True)
class Labelled:
    features: pd.DataFrame
    classes: "pd.Series[str]"
    positive: Bools

    def __len__(self) -> int:
        return len(self.positive)

    def __getitem__(self, rows: Ints | Bools) -> "Labelled":
        return Labelled(self.features.iloc[rows], self.classes.iloc[rows], self.positive[rows])


def load(data: Path, name: str) -> Labelled:
    """Only an empty cell is a gap. The digits of the MONK's problems name categories."""
    table = pd.read_csv(
        data / "uci" / f"{name}.csv",
        dtype=str if name.startswith("monks") else {"class": str},
        keep_default_na=False,
        na_values=[""],
    )
    classes = table.pop("class")
    return Labelled(table, classes, classes.isin(POSITIVE[name]).to_numpy())


def train_and_test(
    table: Labelled, seed: int, most: int | None = None
) -> tuple[Labelled, Labelled]:
    """30% of the rows are for testing, and at most ``most`` of the others for training."""
    shuffled, held = np.random.default_rng(seed).permutation(len(table)), round(0.3 * len(table))
    return table[shuffled[held:][:most]], table[shuffled[:held]]


def positive_and_unlabeled(train: Labelled) -> tuple[Labelled, Labelled]:
    """Two thirds of the rows are the unlabeled sample; the positives come from the last third."""
    late = np.arange(len(train)) >= round(2 / 3 * len(train))
    return train[late & train.positive], train[~late]


def as_numbers(*tables: Labelled) -> list[pd.DataFrame]:
    """For peers that take only numbers: a column for each category, and medians in the gaps."""
    together = pd.get_dummies(pd.concat([table.features for table in tables]), dtype=float)
    together = together.fillna(together.median()).astype(float)
    ends = np.cumsum([len(table) for table in tables])
    return [together.iloc[end - len(table) : end] for table, end in zip(tables, ends, strict=True)]
