"""The Turing Change Point Dataset, and its two scores (van den Burg and Williams, 2020)."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from fmodel import Floats

MARGIN = 5
"""How far from a marked change a found one may be, and still count."""


class Marked(NamedTuple):
    name: str
    values: Floats
    """A row for each position, with NaN for a missing value."""
    marks: list[list[int]]
    """The changes that each of the data set's annotators saw."""


def real_series(folder: Path) -> Iterator[Marked]:
    """Those that are not synthetic, in the order of their names."""
    for name, marks in sorted(json.loads((folder / "annotations.json").read_text()).items()):
        if not name.startswith("quality_control"):
            columns = json.loads((folder / f"{name}.json").read_text())["series"]
            values = np.array([column["raw"] for column in columns], dtype=float).T
            yield Marked(name, values, list(marks.values()))


def covering(series: Marked, changes: Sequence[int]) -> float:
    """The Jaccard index of each point's marked segment with its best match, on average."""
    positions = np.arange(len(series.values))
    found = np.searchsorted(sorted(changes), positions, "right")

    def against(marks: list[int]) -> float:
        marked = np.searchsorted(sorted(marks), positions, "right")
        shared = np.zeros((marked[-1] + 1, found[-1] + 1))
        np.add.at(shared, (marked, found), 1)
        either = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
        return float((shared / np.maximum(either, 1)).max(axis=1)[marked].mean())

    return fmean(map(against, series.marks))


def _matched(marks: set[int], found: set[int]) -> int:
    """Each mark in turn takes the nearest change within the margin that is still free."""
    free = sorted(found)
    for mark in sorted(marks):
        if near := [change for change in free if abs(change - mark) <= MARGIN]:
            free.remove(near[int(np.abs(np.subtract(near, mark)).argmin())])
    return len(found) - len(free)


def f1(series: Marked, changes: Sequence[int]) -> float:
    """Of precision against all the marks, and the mean recall. Position 0 counts as a change."""
    found, each = {0, *changes}, [{0, *marks} for marks in series.marks]
    precision = _matched(set().union(*each), found) / len(found)
    recall = fmean(_matched(marks, found) / len(marks) for marks in each)
    return 2 / (1 / precision + 1 / recall)
