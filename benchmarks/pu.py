"""Rules, scores and priors from positive and unlabeled rows, beside bagged trees; and scale.

Other libraries' learners are in ``pu_peers``, which is slower.
"""

import time
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from benchmarks._pu_tasks import HELD_OUT, SEEDS, SKEWED, TUNED_ON, Task, load_table, tasks
from benchmarks._report import Table
from benchmarks._uci import POSITIVE, Labelled, load, positive_and_unlabeled, train_and_test
from fmodel import run
from fmodel.core import Bools, Floats
from fmodel.pu import RuleSet, estimate_prior, learn_rules
from fmodel.storage import dumps

RARE = 0.05
SHARES = (0.02, 0.06, 0.15, 0.35, 0.6)
COLUMNS = ["AUC", "trees' AUC", "accuracy", "trees' accuracy", "rules", "prior error", "time ratio"]


def bagged_trees(task: Task) -> Floats:
    """The mean vote of 100 trees, each of the positives against as many unlabeled rows."""
    x, marks, test = task.pooled()
    size, rng = int(marks.sum()), np.random.default_rng(task.seed)

    def vote() -> Floats:
        rows = np.concatenate([np.arange(size), rng.integers(size, len(x), size)])
        tree = DecisionTreeClassifier(random_state=task.seed).fit(x[rows], marks[rows])
        return np.asarray(tree.predict_proba(test)[:, 1])

    return np.asarray(np.mean([vote() for _ in range(100)], axis=0))


def ranges_hold(rules: RuleSet, task: Task) -> float:
    """Whether every range holds its rule's precision, where 10 test rows or more can show it."""
    if rules.prior_lower is None:
        return np.nan
    owners = rules.rule_of(task.test.features)
    right = rules.predict(task.test.features) == task.test.positive
    return all(
        rule.precision_range[0] <= right[owners == k].mean() <= rule.precision_range[1]
        for k, rule in enumerate([*rules.rules, rules.otherwise])
        if rule.precision_range and (owners == k).sum() >= 10
    )


def measured(task: Task) -> dict[str, float]:
    test, truth = task.test.features, task.test.positive
    start = time.process_time()
    rules = run(learn_rules(task.positives.features, task.unlabeled.features))
    scores, middle = rules.score(test), time.process_time()
    votes, end = bagged_trees(task), time.process_time()
    values = (
        roc_auc_score(truth, scores),
        roc_auc_score(truth, votes),
        np.mean(rules.predict(test) == truth),
        np.mean((votes > 0.5) == truth),
        len(rules.rules),
        abs(rules.prior - task.prior),
        (middle - start) / (end - middle),
    )
    return dict(zip(COLUMNS, values, strict=True)) | {
        "bound holds": float(rules.prior_upper >= task.prior),
        "ranges hold": float(ranges_hold(rules, task)),
        "kB": len(dumps(rules)) / 1000,
    }


def results(data: Path, names: Iterable[str]) -> pd.DataFrame:
    every = list(tasks(data, names))
    return pd.DataFrame(map(measured, every), [task.name for task in every])


def by_table(title: str, found: pd.DataFrame) -> Table:
    means = found[COLUMNS].groupby(level=0, sort=False).mean()
    rows = [[name, *row] for name, row in means.iterrows()]
    title = f"{title}: means over {len(SEEDS)} splits"
    return Table(title, ["table", *COLUMNS], [*rows, ["mean", *means.mean()]])


def doubts(groups: dict[str, pd.DataFrame]) -> Table:
    return Table(
        "Bounds, ranges and stored size",
        ["tables", "runs", "the prior's bound holds", "print ranges", "all ranges hold", "most kB"],
        [
            [
                title,
                len(found),
                int(found["bound holds"].sum()),
                int(found["ranges hold"].count()),
                int(found["ranges hold"].sum()),
                float(found["kB"].max()),
            ]
            for title, found in groups.items()
        ],
    )


def many_known(task: Task) -> Task:
    """The same positives, and unlabeled rows of which one in twenty is positive."""
    positive = task.unlabeled.positive
    kept = ~positive | (positive.cumsum() <= round((~positive).sum() * RARE / (1 - RARE)))
    return replace(task, unlabeled=task.unlabeled[kept], prior=RARE)


def few_known(data: Path, task: Task) -> Task:
    """The whole table is thinned before it is split, which leaves few known positives."""
    table = load(data, task.name)
    negatives, positives = np.flatnonzero(~table.positive), np.flatnonzero(table.positive)
    size = round(len(negatives) * RARE / (1 - RARE))
    kept = np.random.default_rng(task.seed).choice(positives, size, replace=False)
    train, _ = train_and_test(table[np.union1d(negatives, kept)], task.seed, most=3000)
    marked, everyone = positive_and_unlabeled(train)
    return replace(task, positives=marked, unlabeled=everyone, prior=RARE)


def rare_positives(data: Path) -> Table:
    def row(title: str, thinned: list[Task]) -> list[object]:
        priors = [run(estimate_prior(t.positives.features, t.unlabeled.features)) for t in thinned]
        errors = [abs(prior.estimate - RARE) for prior in priors]
        known = float(np.median([len(task.positives) for task in thinned]))
        bounded = sum(prior.upper >= RARE for prior in priors)
        return [
            title,
            len(priors),
            known,
            float(np.mean(errors)),
            float(np.median(errors)),
            bounded,
        ]

    every = [task for task in tasks(data, POSITIVE) if task.seed < 2]
    few = [few_known(data, task) for task in every]
    return Table(
        f"The UCI tables, with positives thinned to a prior of {RARE}",
        ["thinned", "runs", "known positives", "mean error", "median error", "the bound holds"],
        [
            row("the unlabeled rows", list(map(many_known, every))),
            row("the whole table", [task for task in few if len(task.positives)]),
        ],
    )


def simulated(shift: float, size: int = 6000) -> Labelled:
    """Two equal classes of normal rows, whose centres are ``shift`` apart."""
    positive = np.arange(size) % 2 == 0
    x = np.random.default_rng(0).normal(size=(size, 4)) + shift * np.outer(
        positive, [0.8, 0.6, 0, 0]
    )
    return Labelled(pd.DataFrame(x), pd.Series(positive.astype(str)), positive)


def range_at(table: Labelled, share: float, one_table: bool) -> tuple[bool, bool, float]:
    """Whether the range holds this share, whether it has a low end, and the estimate's error."""
    rng = np.random.default_rng([round(100 * share), one_table])
    yes, no = (rng.permutation(np.flatnonzero(table.positive == y)) for y in (True, False))
    known, yes = (yes[:0], yes) if one_table else np.split(yes, [min(len(yes) // 3, 200)])
    size = min(3000, len(yes) / share, len(no) / (1 - share))
    yes, no = yes[: int(size * share)], no[: int(size * (1 - share))]
    known = yes[::2] if one_table else known
    prior = run(estimate_prior(table[known].features, table[np.union1d(yes, no)].features))
    holds = (prior.lower or 0) <= share <= prior.upper
    return holds, prior.lower is not None, abs(prior.estimate - share)


def ranges(data: Path) -> Table:
    def row(name: str, table: Labelled) -> list[object]:
        runs = [range_at(table, share, one) for share in SHARES for one in (True, False)]
        held, ranged, errors = zip(*runs, strict=True)
        return [name, len(runs), sum(held), sum(ranged), float(np.mean(errors))]

    real = [row(name, load_table(data, name)) for name in SKEWED]
    return Table(
        f"The prior's range, at true shares of {', '.join(map(str, SHARES))}",
        ["table", "runs", "it holds the truth", "it has a low end", "mean error"],
        real + [row(f"normal classes {d} sd apart", simulated(d)) for d in (1, 2, 4)],
    )


def tic_tac_toe(data: Path, runs: int = 5) -> Table:
    table = load(data, "tic-tac-toe")
    grid = np.array(table.features.columns).reshape(3, 3)
    lines = [*grid, *grid.T, grid.diagonal(), np.fliplr(grid).diagonal()]
    wanted = sorted(" and ".join(f"{square} = x" for square in line) for line in lines)

    def is_exact(seed: int) -> bool:
        rng = np.random.default_rng(seed)
        won = table[rng.choice(np.flatnonzero(table.positive), 2000)]
        rules = run(learn_rules(won.features, table[rng.choice(len(table), 5000)].features))
        return rules.is_dnf and sorted(map(str, rules.rules)) == wanted

    exact = sum(map(is_exact, range(runs)))
    return Table(
        "Tic-tac-toe, from 2,000 positive and 5,000 unlabeled draws",
        ["runs", "that give exactly the eight lines"],
        [[runs, exact]],
    )


def customers(size: int, seed: int) -> tuple[pd.DataFrame, Bools]:
    """Twenty columns of numbers and ten of text, and a concept of two rules."""
    rng = np.random.default_rng(seed)
    letters = np.array([*"abcdefgh"], dtype=object)
    table = pd.DataFrame(
        {f"n{j}": rng.normal(size=size) for j in range(20)}
        | {f"t{j}": rng.choice(letters, size) for j in range(10)}
    )
    first = (table.n0 >= 0.5) & table.t0.isin(["a", "b"])
    return table, (first | (table.n1 < -1) & (table.n2 >= 0.3) & (table.t1 != "c")).to_numpy()


def scale(size: int = 10**6) -> Table:
    everyone, truth = customers(size, 0)
    pool, positive = customers(size // 2, 1)
    start = time.process_time()
    rules = run(learn_rules(pool[positive], everyone))
    middle = time.process_time()
    rules.score(everyone)
    learning, scoring = middle - start, time.process_time() - middle
    accuracy = float(np.mean(rules.predict(everyone) == truth))
    return Table(
        f"{size:,} unlabeled rows of 30 columns",
        ["seconds to learn", "seconds to score them", "ratio", "accuracy", "stored kB"],
        [[learning, scoring, scoring / learning, accuracy, len(dumps(rules)) / 1000]],
    )


def tables(data: Path) -> Iterator[Table]:
    names = {
        "Tables that did not shape the defaults": HELD_OUT,
        "Tables that shaped the defaults": TUNED_ON,
        "Ten UCI tables, which shaped them too": POSITIVE,
    }
    with warnings.catch_warnings(action="ignore"):
        run(learn_rules([[1]] * 9, [[0], [1]] * 9))  # compiles
        groups = {title: results(data, group) for title, group in names.items()}
        found = [by_table(*group) for group in groups.items()]
        found += [doubts(groups), ranges(data), rare_positives(data), tic_tac_toe(data), scale()]
    yield from found
