"""Trees beside scikit-learn's: how they hold on new rows, and the time to grow them."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks._report import Table, seconds
from benchmarks._uci import POSITIVE, Labelled, as_numbers, load, train_and_test
from fmodel import Bic, DataWarning, Evidence, Floats, Penalty, run
from fmodel.models import Categorical, Gaussian, GaussianMean, Poisson
from fmodel.tree import Tree, grow_tree

DESIGN, HELD_OUT = "shaped the defaults", "held out"
CLASSES = {
    DESIGN: ("letter", "segment", "credit-g", "ionosphere"),
    HELD_OUT: ("pendigits", "vehicle", "diabetes", "sonar", "credit-a"),
}
NUMBERS = {DESIGN: ("autompg", "cal-housing", "kin8nm"), HELD_OUT: ("abalone", "cpu-act")}
SKEWED: dict[str, Any] = {
    **dict.fromkeys(["ames", "wages", "card-spending"], Gaussian()),
    **dict.fromkeys(["boat-trips", "doctor-visits"], Poisson()),
}
COVERED = (*NUMBERS[DESIGN], *NUMBERS[HELD_OUT], "concrete", "energy", "yacht")
MOST_ROWS = 3000


class Split(NamedTuple):
    train: Labelled
    test: Labelled
    x: pd.DataFrame
    """The features as the peer takes them."""
    x_test: pd.DataFrame


def tables(data: Path) -> Iterator[Table]:
    warnings.simplefilter("ignore", DataWarning)  # a test set may hold a rare category
    for title, groups, score, header in (
        ("Classes", CLASSES, _classes, ["accuracy", "theirs", "log loss", "theirs"]),
        ("Numbers", NUMBERS, _numbers, ["R²", "theirs", "nats gained"]),
    ):
        rows: list[list[object]] = []
        every: list[Floats] = []
        for group, names in groups.items():
            found = [np.mean(list(map(score, _splits(data, name))), axis=0) for name in names]
            every += found
            rows += [[name, *row.tolist()] for name, row in zip(names, found, strict=True)]
            rows.append([f"**mean, {group}**", *np.mean(found, axis=0).tolist()])
        rows.append(["**mean of all**", *np.mean(every, axis=0).tolist()])
        title += ", beside a tree pruned by cross-validation"
        yield Table(title, ["table", *header, "leaves", "theirs"], rows)
    skewed = (
        np.mean([_skewed(s, model) for s in _splits(data, name)], axis=0)
        for name, model in SKEWED.items()
    )
    yield Table(
        "Skewed targets, beside a tree whose size is chosen by cross-validation",
        ["table", "R²", "theirs", "with Evidence()", "dispersion", "leaves", "with Evidence()"],
        [[name, *row.tolist()] for name, row in zip(SKEWED, skewed, strict=True)],
    )
    yield Table(
        "The share of new rows in 90% intervals",
        ["table", "covered", "standard error"],
        [[name, *_covered(data, name)] for name in COVERED],
    )
    yield _uci(data)
    everything = [name for groups in (CLASSES, NUMBERS) for own in groups.values() for name in own]
    yield Table(
        "The time to grow a tree on those tables, beside an unpruned one",
        ["table", "rows", "ms", "theirs", "ratio"],
        [_small(name, next(_splits(data, name))) for name in everything],
    )
    yield Table(
        "Large tables of 10 features (Friedman's first function, unit noise)",
        ["rows", "depth", "leaf model", "s", "theirs", "ratio", "test error", "theirs"],
        list(_large()),
    )


def _split(table: Labelled, seed: int, most: int | None) -> Split:
    train, test = train_and_test(table, seed, most)
    x, x_test = as_numbers(train, test)
    return Split(train, test, x, x_test)


def read(data: Path, name: str) -> Labelled:
    """A table whose last column is the target."""
    [path] = (own for folder in ("tables", "skewed") for own in (data / folder).glob(f"{name}.csv"))
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    targets = frame.pop(frame.columns[-1])
    return Labelled(frame, targets, np.zeros(len(frame), np.bool_))


def _splits(data: Path, name: str) -> Iterator[Split]:
    """A small table gives noisier scores, so it is split more often."""
    table = read(data, name)
    return (_split(table, seed, MOST_ROWS) for seed in range(2 if len(table) > 2000 else 8))


def _skewed(split: Split, model: Any) -> list[float]:
    train, test, x, x_test = split
    known, y = (np.asarray(part.classes, dtype=float) for part in (train, test))
    grid = {"max_leaf_nodes": [2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128]}
    peer = GridSearchCV(DecisionTreeRegressor(min_samples_leaf=5, random_state=0), grid, cv=3)
    trees = [run(grow_tree(train.features, known, model, criterion=c)) for c in (None, Evidence())]
    ours, trusting = (r2_score(y, tree.predict_mean(test.features)) for tree in trees)
    theirs = peer.fit(x, known).score(x_test, y)
    return [ours, theirs, trusting, trees[0].dispersion, *(len(tree.leaves) for tree in trees)]


def _pruned(kind: Any, split: Split) -> Any:
    """The peer, with ``ccp_alpha`` chosen by 3-fold cross-validation."""
    x, y = split.x.to_numpy(), split.train.classes
    alphas = kind(random_state=0).cost_complexity_pruning_path(x, y).ccp_alphas[:-1]
    least = max(alphas[alphas > 0].min(), alphas.max() / 3000)
    grid = {"ccp_alpha": [0, *np.geomspace(least, alphas.max(), 10)]}
    return GridSearchCV(kind(random_state=0), grid, cv=3).fit(x, y).best_estimator_


def _categorical(split: Split) -> Categorical[str]:
    return Categorical(sorted({*split.train.classes, *split.test.classes}))


def _classes(split: Split) -> list[float]:
    """For its log loss, each of the peer's leaves gets half a count of each class."""
    (train, test, _, x_test), peer = split, _pruned(DecisionTreeClassifier, split)
    tree = run(grow_tree(train.features, train.classes, _categorical(split)))
    counts = peer.tree_.value[:, 0] * peer.tree_.n_node_samples[:, None] + 0.5
    chances = (counts / counts.sum(axis=1, keepdims=True))[peer.apply(x_test.to_numpy())]
    theirs = chances[np.arange(len(test)), peer.classes_.searchsorted(test.classes)]
    return [
        float(np.mean(test.classes == tree.predict_label(test.features))),
        peer.score(x_test.to_numpy(), test.classes),
        -tree.log_predictive(test.features, test.classes).mean(),
        -np.log(theirs).mean(),
        len(tree.leaves),
        peer.get_n_leaves(),
    ]


def _numbers(split: Split) -> list[float]:
    (train, test, _, x_test), peer = split, _pruned(DecisionTreeRegressor, split)
    known, y = (np.asarray(part.classes, dtype=float) for part in (train, test))
    tree = run(grow_tree(train.features, known, Gaussian()))
    one_gaussian = stats.norm.logpdf(y, known.mean(), known.std())
    return [
        1 - float(np.mean((tree.predict_mean(test.features) - y) ** 2) / y.var()),
        peer.score(x_test.to_numpy(), y),
        float(np.mean(tree.log_predictive(test.features, y) - one_gaussian)),
        len(tree.leaves),
        peer.get_n_leaves(),
    ]


def _covered(data: Path, name: str) -> list[float]:
    table, shares = read(data, name), []
    for seed in range(8 if len(table) > 2000 else 40):
        train, test = train_and_test(table, seed, MOST_ROWS)
        tree = run(grow_tree(train.features, train.classes, Gaussian()))
        shares.append(np.mean(abs(tree.predictive(test.features).cdf(test.classes) - 0.5) < 0.45))
    return [float(np.mean(shares)), float(stats.sem(shares))]


def _uci(data: Path) -> Table:
    def scores(split: Split) -> list[float]:
        train, test, x, x_test = split
        grow = partial(grow_tree, train.features, train.classes, _categorical(split))
        trees = run(grow()), run(grow(criterion=Bic()))
        peer = DecisionTreeClassifier(random_state=0).fit(x, train.classes)
        return [
            *(float(np.mean(test.classes == tree.predict_label(test.features))) for tree in trees),
            peer.score(x_test, test.classes),
            *(len(tree.leaves) for tree in trees),
            peer.get_n_leaves(),
        ]

    loaded = (load(data, name) for name in POSITIVE)
    found = [np.mean([scores(_split(t, seed, None)) for seed in range(5)], axis=0) for t in loaded]
    rows = zip([*POSITIVE, "**mean**"], [*found, np.mean(found, axis=0)], strict=True)
    return Table(
        "Ten more tables of classes, which shaped the look-ahead, beside an unpruned tree",
        ["table", "accuracy", "with Bic()", "theirs", "leaves", "with Bic()", "theirs"],
        [[name, *row.tolist()] for name, row in rows],
    )


def _small(name: str, split: Split) -> list[object]:
    numbers = any(name in names for names in NUMBERS.values())
    model: Any = Gaussian() if numbers else _categorical(split)
    peer = DecisionTreeRegressor() if numbers else DecisionTreeClassifier()
    features, y = split.train.features, split.train.classes
    ours, theirs = seconds(lambda: run(grow_tree(features, y, model)), lambda: peer.fit(split.x, y))
    return [name, f"{len(y):,}", 1000 * ours, 1000 * theirs, ours / theirs]


def _friedman(n: int, seed: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(seed)
    x = rng.random((n, 10))
    wave = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
    return x, wave + 10 * x[:, 3] + 5 * x[:, 4] + rng.normal(size=n)


def _large() -> Iterator[list[object]]:
    least_squares = {"model": GaussianMean(1), "criterion": Penalty(0)}
    yield _timed(10**5, None, "Gaussian()", model=Gaussian())
    yield _timed(10**5, None, "Categorical, two classes", model=Categorical([False, True]))
    yield _timed(10**5, 8, "Gaussian()", model=Gaussian())
    yield _timed(10**5, 8, "Gaussian(), Bic()", model=Gaussian(), criterion=Bic())
    yield _timed(10**5, 8, "GaussianMean(1), Penalty(0)", **least_squares)
    yield _timed(10**6, 8, "GaussianMean(1), Penalty(0)", **least_squares)


def _timed(n: int, depth: int | None, name: str, **options: Any) -> list[object]:
    """The error is the mean square for numbers, and the share of mistakes for classes."""
    (x, y), (x_test, y_test) = _friedman(n, 0), _friedman(10**5, 1)
    classes = isinstance(options["model"], Categorical)
    targets, truth = (own > 14 if classes else own for own in (y, y_test))
    peer = (DecisionTreeClassifier if classes else DecisionTreeRegressor)(max_depth=depth)
    trees: list[Tree[Any, Any, Any]] = []
    ours, theirs = seconds(
        lambda: trees.append(run(grow_tree(x, targets, max_depth=depth, **options))),
        lambda: peer.fit(x, targets),
        repeats=2 if n < 10**6 else 1,  # the first may compile, and then the second is the least
        warm=False,
    )
    guesses = (trees[0].predict_label if classes else trees[0].predict_mean)(x_test)
    errors = (np.array(own, dtype=float) - truth for own in (guesses, peer.predict(x_test)))
    times = ours, theirs, ours / theirs
    return [f"{n:,}", depth or "any", name, *times, *(float(np.mean(e**2)) for e in errors)]
