"""Forests beside scikit-learn's, and their densities beside those published for NGBoost."""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import log_loss

from benchmarks._report import Table
from benchmarks._uci import as_numbers, train_and_test
from benchmarks.tree import DESIGN, HELD_OUT, Split, read
from fmodel import DataWarning, run
from fmodel.models import Categorical, Gaussian
from fmodel.tree import grow_forest

CLASSES = {
    DESIGN: ("letter", "segment", "credit-g", "ionosphere", "loans"),
    HELD_OUT: ("pendigits", "vehicle", "diabetes", "sonar", "credit-a", "attrition", "caravan"),
}
NUMBERS = {
    DESIGN: ("autompg", "cal-housing", "kin8nm", "concrete", "yacht", "wages", "card-spending"),
    HELD_OUT: ("abalone", "cpu-act", "energy", "ames", "boat-trips", "doctor-visits"),
}
NGBOOST = {"concrete": 3.04, "energy": 0.60, "yacht": 0.20}  # Duan and others (2020)
MOST_ROWS = 8000


def tables(data: Path) -> Iterator[Table]:
    warnings.simplefilter("ignore", DataWarning)  # a test set may hold a rare category
    warm = np.random.default_rng(0).random((2000, 4))
    run(grow_forest(warm, warm[:, 0], Gaussian()))
    run(grow_forest(warm, warm[:, 0] > 0.5, Categorical([False, True])))
    for title, groups, score, header in (
        ("Classes", CLASSES, _classes, ["accuracy", "theirs", "log loss", "theirs"]),
        ("Numbers", NUMBERS, _numbers, ["RMSE over theirs", "90% intervals cover"]),
    ):
        rows: list[list[object]] = []
        for group, names in groups.items():
            found = [np.mean(list(map(score, _splits(data, name))), axis=0) for name in names]
            rows += [[name, *row.tolist()] for name, row in zip(names, found, strict=True)]
            rows.append([f"**mean, {group}**", "", *np.mean(found, axis=0)[1:].tolist()])
        yield Table(title, ["table", "rows", *header, "time over theirs"], rows)
    yield Table(
        "The negative log-density of a new row, over 20 splits of 90% to 10%",
        ["table", "nats", "standard error", "NGBoost"],
        [[name, *_density(data, name), theirs] for name, theirs in NGBOOST.items()],
    )


def _splits(data: Path, name: str) -> Iterator[Split]:
    table = read(data, name)
    for seed in range(1 if len(table) > 2500 else 10):
        train, test = train_and_test(table, seed, MOST_ROWS)
        yield Split(train, test, *as_numbers(train, test))


def _both(split: Split, model: Any, peer: Any) -> tuple[Any, float]:
    """Our forest, and its time over the peer's, which is fitted too."""
    start = time.process_time()
    forest = run(grow_forest(split.train.features, split.train.classes, model))
    middle = time.process_time()
    peer.fit(split.x, split.train.classes)
    return forest, (middle - start) / (time.process_time() - middle)


def _classes(split: Split) -> list[float]:
    labels, truth = sorted(set(split.train.classes)), split.test.classes
    forest, ratio = _both(
        split, Categorical(labels), peer := RandomForestClassifier(random_state=0)
    )
    both = forest.predict_proba(split.test.features), peer.predict_proba(split.x_test)
    right = (float(np.mean(np.take(labels, own.argmax(axis=1)) == truth)) for own in both)
    return [len(split.x), *right, *(log_loss(truth, own, labels=labels) for own in both), ratio]


def _numbers(split: Split) -> list[float]:
    forest, ratio = _both(split, Gaussian(), peer := RandomForestRegressor(random_state=0))
    features, y = split.test.features, np.asarray(split.test.classes, dtype=float)
    guesses = forest.predict_mean(features), peer.predict(split.x_test)
    ours, theirs = (float(np.linalg.norm(own - y)) for own in guesses)
    covered = abs(forest.predictive(features).cdf(y) - 0.5) < 0.45
    return [len(split.x), ours / theirs, float(covered.mean()), ratio]


def _density(data: Path, name: str) -> list[float]:
    table, found = read(data, name), []
    y = np.asarray(table.classes, dtype=float)
    for seed in range(20):
        test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 10])
        forest = run(grow_forest(table.features.iloc[train], y[train], Gaussian()))
        found.append(-forest.log_predictive(table.features.iloc[test], y[test]).mean())
    return [float(np.mean(found)), float(np.std(found, ddof=1) / np.sqrt(len(found)))]
