"""Trees beside scikit-learn's: the time to grow one, and accuracy on real tables."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks._report import Table, seconds, verdict
from benchmarks._uci import POSITIVE, Labelled, as_numbers, load, train_and_test
from fmodel import Bic, Criterion, Estimable, Floats, Penalty, run
from fmodel.models import Categorical, Gaussian, GaussianMean
from fmodel.tree import grow_tree

SETTINGS: dict[str, tuple[Estimable[Any, Any, Any], Criterion]] = {
    "GaussianMean(1), Penalty(0)": (GaussianMean(1), Penalty(0)),
    "GaussianMean(1), Bic()": (GaussianMean(1), Bic()),
    "Gaussian(), Bic()": (Gaussian(), Bic()),
}
SPLITS = 5


def tables(data: Path) -> Iterator[Table]:
    yield Table(
        "A regression tree of depth 8 on 10 features (Friedman's first function, unit noise)",
        ["n", "leaf model", "s", "scikit-learn s", "ratio", "test MSE", "theirs", "target"],
        [row for n in (10**5, 10**6) for row in _regression(n)],
    )
    scores = {name: _classification(load(data, name)) for name in POSITIVE}
    mean = np.mean(list(scores.values()), axis=0)
    met = mean[0] >= mean[1] - 0.01 and mean[2] < mean[3]
    yield Table(
        f"Classification trees at default settings, means over {SPLITS} splits of 70% to 30%",
        ["table", "accuracy", "theirs", "leaves", "theirs", "s", "theirs", "target"],
        [
            *([name, *row.tolist(), ""] for name, row in scores.items()),
            ["mean", *mean.tolist(), verdict("within a point, fewer leaves", met)],
        ],
    )


def _friedman(n: int, seed: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(seed)
    x = rng.random((n, 10))
    wave = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
    return x, wave + 10 * x[:, 3] + 5 * x[:, 4] + rng.normal(size=n)


def _regression(n: int) -> Iterator[list[object]]:
    (x, y), (x_test, y_test) = _friedman(n, 0), _friedman(10**5, 1)
    peer, trees = DecisionTreeRegressor(max_depth=8, random_state=0), {}

    def grow(name: str) -> None:
        model, criterion = SETTINGS[name]
        trees[name] = run(grow_tree(x, y, model, criterion=criterion, max_depth=8))

    small = n < 10**6  # the small size comes first, and compiles for both
    works = [partial(grow, name) for name in SETTINGS]
    theirs, *ours = seconds(lambda: peer.fit(x, y), *works, repeats=5 if small else 2, warm=small)
    their_error = float(np.mean((peer.predict(x_test) - y_test) ** 2))
    for name, time in zip(SETTINGS, ours, strict=True):
        means = [getattr(theta, "mean", theta) for theta in trees[name].predict(x_test)]
        error = float(np.mean((np.array(means) - y_test) ** 2))
        met = time <= theirs / 2 and error <= 1.01 * their_error
        target = verdict("half the time, error within 1%", met)
        yield [f"{n:,}", name, time, theirs, time / theirs, error, their_error, target]


def _classification(table: Labelled) -> Floats:
    model = Categorical(sorted(set(table.classes)))
    grow_tree(table.features[:200], table.classes[:200], model)  # to leave compilation out
    splits = (train_and_test(table, seed) for seed in range(SPLITS))
    means: Floats = np.mean([_scores(*split, model) for split in splits], axis=0)
    return means


def _scores(train: Labelled, test: Labelled, model: Categorical[str]) -> list[float]:
    """Accuracy, leaves and seconds: ours, then theirs. They get a column for each category."""
    x, x_test = as_numbers(train, test)
    peer, grown = DecisionTreeClassifier(random_state=0), []
    times = seconds(
        lambda: grown.append(run(grow_tree(train.features, train.classes, model))),
        lambda: peer.fit(x, train.classes),
        repeats=1,
        warm=False,
    )
    guesses = [max(theta, key=theta.__getitem__) for theta in grown[0].predict(test.features)]
    accuracy = float(np.mean(test.classes.to_numpy() == np.array(guesses)))
    theirs = peer.score(x_test, test.classes)
    return [accuracy, theirs, len(grown[0].leaves), peer.get_n_leaves(), *times]
