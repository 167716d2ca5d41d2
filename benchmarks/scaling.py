"""Each learner's time and peak memory at ten times the usual rows, columns, labels and states."""

import tracemalloc
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks._report import Table, seconds
from fmodel import changepoint, hmm, mixture, models as m, pu, rolling, run, stack, tree


@dataclass(frozen=True)
class Size:
    rows: int = 3000
    columns: int = 3
    labels: int = 3
    """Classes, groups, components or states."""

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows in runs of 100, each run from one of some Gaussian clusters; and their labels."""
        rng = np.random.default_rng(0)
        labels = np.arange(self.rows) // 100 % self.labels
        centres = 4 * rng.normal(size=(self.labels, self.columns))
        return centres[labels] + rng.normal(size=(self.rows, self.columns)), labels

    @property
    def model(self) -> m.MultivariateGaussian:
        return m.MultivariateGaussian(self.columns, "diagonal")


Learner = Callable[[np.ndarray, np.ndarray, Size], object]

LEARNERS: dict[str, Learner] = {
    "`stack`, in windows": lambda x, y, n: stack(x, n.model).windows(50).costs(),
    "`rolling`, under `given`": lambda x, y, n: deque(
        rolling(
            list(zip(y.tolist(), x[:, 0].tolist(), strict=True)),
            m.given(range(n.labels), m.Gaussian()),
            len,
            window=50,
        ),
        0,
    ),
    "`segment`": lambda x, y, n: run(changepoint.segment(x, n.model)),
    "`binary_segment`": lambda x, y, n: run(changepoint.binary_segment(x, n.model)),
    "`change_posterior`": lambda x, y, n: run(changepoint.change_posterior(x, n.model)),
    "`auto_segment`": lambda x, y, n: run(changepoint.auto_segment(x)),
    "`monitor`": lambda x, y, n: run(changepoint.monitor(n.model)).step(x),
    "`grow_tree`": lambda x, y, n: run(tree.grow_tree(x, y, m.Categorical(range(n.labels)))),
    "`grow_forest`": lambda x, y, n: run(
        tree.grow_forest(x, y, m.Categorical(range(n.labels)), n_trees=20)
    ),
    "`fit_classifier`, and `predict`": lambda x, y, n: run(
        mixture.fit_classifier(x, y, n.model)
    ).predict(x),
    "`fit_mixture`": lambda x, y, n: run(mixture.fit_mixture(x, n.model, n_components=n.labels)),
    "`fit_hmm`": lambda x, y, n: run(hmm.fit_hmm(x, n.model, n_states=n.labels)),
    "`learn_rules`": lambda x, y, n: run(pu.learn_rules(x[::2][y[::2] == 0], x[1::2])),
}


def _measured(learner: Learner, size: Size) -> tuple[float, float]:
    """Seconds and peak megabytes. A first run leaves compiling out."""
    x, y = size.data()
    with warnings.catch_warnings(action="ignore"):
        learner(x, y, size)
        tracemalloc.start()
        learner(x, y, size)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return seconds(lambda: learner(x, y, size), repeats=1, warm=False)[0], peak / 1e6


def _row(name: str) -> list[object]:
    usual = Size()
    time, memory = _measured(LEARNERS[name], usual)
    larger = (replace(usual, **{key: 10 * value}) for key, value in vars(usual).items())
    ratios = [_measured(LEARNERS[name], size) for size in larger]
    return [name, 1e3 * time, memory, *(f"{t / time:.1f}, {b / memory:.1f}" for t, b in ratios)]


def tables(data: Path) -> Iterator[Table]:
    yield Table(
        "From 3,000 rows, 3 columns and 3 labels: the factors on time and on memory",
        ["learner", "ms", "peak MB", "10 times the rows", "the columns", "the labels or states"],
        list(map(_row, LEARNERS)),
    )
