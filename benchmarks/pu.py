"""Rules and priors from positive and unlabeled rows: scores beside the peers', and scale."""

import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._report import Table, verdict
from benchmarks._uci import (
    POSITIVE,
    Labelled,
    as_numbers,
    load,
    positive_and_unlabeled,
    train_and_test,
)
from fmodel import run
from fmodel.core._types import Bools, Floats, Ints
from fmodel.pu import RuleSet, estimate_prior, learn_rules

SEEDS = range(3)
RARE = 0.05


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


@dataclass(frozen=True)
class Answer:
    predictions: Bools | None = None
    prior: float = np.nan
    upper: float = np.nan
    rules: float = np.nan


def tasks(data: Path) -> Iterator[Task]:
    for name in POSITIVE:
        table = load(data, name)
        for seed in SEEDS:
            train, test = train_and_test(table, seed, most=3000)
            samples = positive_and_unlabeled(train)
            yield Task(name, seed, train, *samples, test, float(table.positive.mean()))


def ours(task: Task) -> Answer:
    rules = run(learn_rules(task.positives.features, task.unlabeled.features))
    predictions = rules.predict(task.test.features)
    return Answer(predictions, rules.prior, rules.prior_upper, len(rules.rules))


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
    "fmodel": ours,
    "RIPPER, unlabeled taken as negative": naive_ripper,
    "pulearn, Elkan and Noto's forest": elkan_noto,
    "pulearn, bagged trees": bagging,
    "pu-toolbox KM2, on 200 rows a sample": km2,
    "RIPPER with every label": lambda task: ripper(task.train.features, task.train.positive, task),
}
MEASURES = ("accuracy", "prior error", "rules", "seconds")


def scored(method: Callable[[Task], Answer], task: Task) -> dict[str, float]:
    start = time.perf_counter()
    answer = method(task)
    right = np.nan if answer.predictions is None else answer.predictions == task.test.positive
    accuracy, error = float(np.mean(right)), abs(answer.prior - task.prior)
    values = accuracy, error, answer.rules, time.perf_counter() - start
    return {
        **dict(zip(MEASURES, values, strict=True)),
        "covered": answer.upper >= task.prior,
    }


def cells(values: "pd.Series[float]") -> list[object]:
    return ["" if np.isnan(values[measure]) else float(values[measure]) for measure in MEASURES]


def suite(all_tasks: Sequence[Task]) -> Iterator[Table]:
    names = [task.name for task in all_tasks]
    ours(all_tasks[0])  # compiles
    results = {
        label: pd.DataFrame([scored(method, task) for task in all_tasks], names)
        for label, method in METHODS.items()
    }
    yield Table(
        f"Ten UCI tables, not told the prior: means over {len(SEEDS)} splits of each",
        ["method", *MEASURES],
        [[label, *cells(result.mean())] for label, result in results.items()],
    )
    mean, by_table = results["fmodel"].mean(), results["fmodel"].groupby(level=0, sort=False).mean()
    yield Table(
        "fmodel, table by table",
        ["table", *MEASURES],
        [[name, *cells(row)] for name, row in by_table.iterrows()],
    )
    slowest = by_table["seconds"].max()
    yield Table(
        "Targets on those tables",
        ["measure", "fmodel", "target"],
        [
            ["accuracy", mean["accuracy"], verdict("at least 0.885", mean["accuracy"] >= 0.885)],
            ["prior error", mean["prior error"], verdict("0.065", mean["prior error"] <= 0.065)],
            ["rules", mean["rules"], verdict("at most 12", mean["rules"] <= 12)],
            ["upper bound holds", mean["covered"], verdict("0.95", mean["covered"] >= 0.95)],
            ["seconds, slowest table", slowest, verdict("about 1, taken as 1.5", slowest <= 1.5)],
        ],
    )


def thinned(task: Task) -> Task:
    """The same positives, and unlabeled rows of which one in twenty is positive."""
    positive = task.unlabeled.positive
    kept = ~positive | (positive.cumsum() <= round((~positive).sum() * RARE / (1 - RARE)))
    rare = task.unlabeled[kept]
    return Task(task.name, task.seed, task.train, task.positives, rare, task.test, RARE)


def thinned_first(data: Path) -> tuple[float, float]:
    """The mean error and how often the bound holds, if whole tables are thinned and then split."""
    found = []
    for name in POSITIVE:
        table = load(data, name)
        negatives, positives = np.flatnonzero(~table.positive), np.flatnonzero(table.positive)
        for seed in SEEDS:
            size = round(len(negatives) * RARE / (1 - RARE))
            kept = np.random.default_rng(seed).choice(positives, size, replace=False)
            rare = table[np.union1d(negatives, kept)]
            marked, everyone = positive_and_unlabeled(train_and_test(rare, seed, most=3000)[0])
            if len(marked):
                prior = run(estimate_prior(marked.features, everyone.features))
                truth = rare.positive.mean()
                found.append((abs(prior.estimate - truth), prior.upper >= truth))
    error, covered = np.mean(found, axis=0)
    return error, covered


def rare_positives(data: Path, all_tasks: Sequence[Task]) -> Table:
    def measured(task: Task) -> dict[str, float]:
        prior = run(estimate_prior(task.positives.features, task.unlabeled.features))
        errors = {"fmodel": prior.estimate, "KM2": km2(task).prior if task.seed == 0 else np.nan}
        return {k: abs(x - RARE) for k, x in errors.items()} | {"covered": prior.upper >= RARE}

    found = pd.DataFrame(map(measured, map(thinned, all_tasks)), [task.name for task in all_tasks])
    error, peer, covered = found.mean()
    few_error, few_covered = thinned_first(data)
    return Table(
        f"Positives thinned to a prior of {RARE} among the unlabeled rows",
        ["table", "fmodel's error", "KM2's, first split", "upper bound holds", "targets"],
        [
            *(
                [name, *row, ""]
                for name, row in found.groupby(level=0, sort=False).mean().iterrows()
            ),
            [
                "mean",
                error,
                peer,
                covered,
                verdict("0.03, 0.95", error <= 0.03 and covered >= 0.95),
            ],
            [
                "mean, if the whole table is thinned, which leaves few known positives",
                few_error,
                "",
                few_covered,
                verdict("0.03, 0.95", few_error <= 0.03 and few_covered >= 0.95),
            ],
        ],
    )


def tic_tac_toe(data: Path, runs: int = 10) -> Table:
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
        ["runs", "that give exactly the eight lines", "target"],
        [[runs, exact, verdict("all", exact == runs)]],
    )


def customers(size: int, seed: int) -> tuple[pd.DataFrame, Bools]:
    """Twenty columns of numbers and ten of text, and a target of two rules."""
    rng = np.random.default_rng(seed)
    letters = np.array([*"abcdefgh"], dtype=object)
    table = pd.DataFrame(
        {f"n{j}": rng.normal(size=size) for j in range(20)}
        | {f"t{j}": rng.choice(letters, size) for j in range(10)}
    )
    first = (table.n0 >= 0.5) & table.t0.isin(["a", "b"])
    return table, (first | (table.n1 < -1) & (table.n2 >= 0.3) & (table.t1 != "c")).to_numpy()


def at_scale(size: int) -> tuple[float, float, int, float]:
    """Seconds, peak gigabytes with the tables, reports of progress, and accuracy."""
    everyone, _ = customers(size, 0)
    pool, positive = customers(size // 2, 1)
    positives, reports = pool[positive], []

    def learn() -> RuleSet:
        return run(learn_rules(positives, everyone, progress=lambda done, _: reports.append(done)))

    start = time.perf_counter()
    rules = learn()
    seconds, count = time.perf_counter() - start, len(reports)
    tracemalloc.start()
    learn()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    held = sum(table.memory_usage(deep=True).sum() for table in (everyone, positives))
    test, truth = customers(100_000, 2)
    return seconds, (peak + held) / 1e9, count, float(np.mean(rules.predict(test) == truth))


def scale() -> Table:
    small, large = at_scale(10**5), at_scale(10**6)
    met = large[0] < 60 and large[1] < 2 and large[0] <= 10 * small[0]
    return Table(
        "Large tables of 30 columns",
        ["unlabeled rows", "seconds", "GB", "reports of progress", "accuracy", "target"],
        [["1e5", *small, ""], ["1e6", *large, verdict("60 s, 2 GB, 10 times 1e5's time", met)]],
    )


def tables(data: Path) -> Iterator[Table]:
    all_tasks = list(tasks(data))
    with warnings.catch_warnings(action="ignore"):
        found = [*suite(all_tasks), rare_positives(data, all_tasks), tic_tac_toe(data), scale()]
    yield from found
