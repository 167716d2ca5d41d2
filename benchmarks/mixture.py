"""Mixtures against scikit-learn: likelihoods, the time of EM and mixed tables."""

import csv
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import KNNImputer
from sklearn.mixture import GaussianMixture

from benchmarks._report import Table, seconds
from fmodel import Floats, run
from fmodel.mixture import Mixture, fit_mixture, fit_mixture_kd
from fmodel.models import MultivariateGaussian, MultivariateGaussianTheta, missing, model_for

Fit = Mixture[Any, MultivariateGaussianTheta, Any]

K = 8
MEASURES = ("bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g")
BEST_KNOWN: list[tuple[str, int, Literal["full", "diagonal"], float]] = [
    ("faithful", 2, "full", -1130.264),
    ("galaxies", 3, "full", -203.179),
    ("iris", 2, "full", -214.355),
    ("iris", 3, "full", -180.186),
    ("iris", 3, "diagonal", -307.178),
    ("penguins", 3, "full", -5150.688),
]


def blobs(n: int, dim: int, spread: float = 4.0) -> tuple[Floats, Fit]:
    """Points from K unit blobs whose centres have this sd, and a rough start for EM."""
    rng = np.random.default_rng(0)
    xs = rng.normal(0, spread, (K, dim))[rng.integers(K, size=n)] + rng.normal(size=(n, dim))
    family = MultivariateGaussian(dim)
    return xs, run(fit_mixture(xs[:2000], family, n_components=K, restarts=1, max_iter=1))


def plain(xs: Floats, start: Fit, iterations: int) -> Fit:
    family = MultivariateGaussian(xs.shape[1])
    return run(fit_mixture(xs, family, start=start, max_iter=iterations, tol=0))


def boxed(xs: Floats, start: Fit, iterations: int) -> Fit:
    family = MultivariateGaussian(xs.shape[1])
    return run(fit_mixture_kd(xs, family, start=start, max_iter=iterations, tol=0))


def peer(xs: Floats, start: Fit, iterations: int) -> Any:
    """scikit-learn from the same start, so that it runs no k-means."""
    model = GaussianMixture(
        K,
        max_iter=iterations,
        tol=0,
        reg_covar=0,
        init_params="random_from_data",
        weights_init=start.weights,
        means_init=[theta.mean for theta in start.components],
        precisions_init=[np.linalg.inv(theta.covariance) for theta in start.components],
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(xs)


def iteration_table() -> Table:
    lines = []
    for n, dim in (10**6, 2), (10**5, 10):
        xs, start = blobs(n, dim)
        ours, theirs = seconds(partial(plain, xs, start, 5), partial(peer, xs, start, 5), repeats=1)
        apart = abs(plain(xs, start, 5).log_likelihood / n - peer(xs, start, 5).score(xs))
        lines.append([f"{n:,}", dim, ours / 5, theirs / 5, ours / theirs, apart])
    return Table(
        "An iteration of EM with 8 components: a fifth of a whole call of five",
        ["n", "dimensions", "fmodel, s", "scikit-learn, s", "ratio", "nats apart"],
        lines,
    )


def kd_table() -> Table:
    xs, start = blobs(10**6, 2)
    family = MultivariateGaussian(2)
    searching = partial(fit_mixture_kd, xs, family, n_components=K, max_iter=50, tol=0)
    ours = seconds(partial(boxed, xs, start, 50), searching, repeats=2)
    theirs = 10 * seconds(partial(peer, xs, start, 5), repeats=1, warm=False)[0]
    return Table(
        "Fifty iterations over a kd-tree, building it included: n = 1,000,000 in 2 dimensions",
        ["start", "fmodel, s", "scikit-learn (ten times five iterations), s", "ratio"],
        [
            [name, own, theirs, own / theirs]
            for name, own in zip(["given", "searched for"], ours, strict=True)
        ],
    )


def dimension_table() -> Table:
    lines = []
    cases = [(1, 4.0), (2, 1.5), (2, 10.0), (3, 4.0), (4, 4.0), (6, 1.5)]
    for dim, spread in cases:
        xs, start = blobs(10**6, dim, spread)
        fits: list[Fit] = []
        works = (partial(_keep, fits, learner, xs, start) for learner in (boxed, plain))
        tree, every = seconds(*works, repeats=1, warm=False)
        lost = (fits[1].log_likelihood - fits[0].log_likelihood) / len(xs)
        lines.append([dim, spread, tree, every, tree / every, lost])
    return Table(
        "Where the kd-tree pays: fifty iterations at n = 1,000,000, against fit_mixture",
        [
            "dimensions",
            "sd of centres",
            "tree, s",
            "plain, s",
            "ratio",
            "nats lost per point",
        ],
        lines,
    )


def _keep(fits: list[Fit], learner: Any, xs: Floats, start: Fit) -> None:
    fits.append(learner(xs, start, 50))


def measurements(data: Path, name: str) -> Floats:
    with (data / "clusters" / f"{name}.csv").open(encoding="utf-8") as file:
        records = list(csv.DictReader(file))
    columns = MEASURES if name == "penguins" else list(records[0])[:4]
    cells = [[record[column] for column in columns] for record in records]
    values = np.array([row for row in cells if not {"", "NA"} & set(row)], dtype=np.float64)
    return values / 1000 if name == "galaxies" else values


def likelihood_table(data: Path) -> Table:
    lines = []
    for name, k, covariance, best in BEST_KNOWN:
        xs = measurements(data, name)
        family = MultivariateGaussian(xs.shape[1], covariance)
        found = [run(fit_mixture(xs, family, n_components=k, seed=s)) for s in range(10)]
        reached = [fit.log_likelihood > best - 0.002 for fit in found]
        figures = f"{found[0].log_likelihood:.3f}", f"{best:.3f}", f"{sum(reached)} of 10"
        lines.append([name, k, covariance, *figures])
    return Table(
        "Log-likelihoods at default settings",
        [
            "data",
            "components",
            "covariance",
            "fmodel",
            "best known",
            "seeds that reach it",
        ],
        lines,
    )


def read(data: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(data / "tables" / f"{name}.csv")


def choice_table(data: Path) -> Table:
    """scikit-learn has no model of labels, so it gets indicator columns, and means for holes."""
    table = read(data, "credit-a")
    dummies = pd.get_dummies(table, dtype=float)
    numbers = ((dummies - dummies.mean()) / dummies.std()).fillna(0).to_numpy()
    fits: list[Mixture[Any, Any, Any]] = []

    def sweep() -> None:
        for k in fits[0].costs:
            GaussianMixture(k, covariance_type="diag", n_init=10, random_state=0).fit(numbers)

    ours, theirs = seconds(
        lambda: fits.append(run(fit_mixture(table, model_for(table)))), sweep, repeats=1, warm=False
    )
    return Table(
        "Choosing the number of components for credit-a: 690 rows of 16 mixed columns",
        ["sizes tried", "chosen", "fmodel, s", "scikit-learn, s", "ratio"],
        [[len(fits[0].costs), len(fits[0].weights), ours, theirs, ours / theirs]],
    )


def imputation_table(data: Path) -> Table:
    lines = []
    for name in "iris", "penguins", "faithful":
        xs = measurements(data, name)
        xs = (xs - xs.mean(axis=0)) / xs.std(axis=0)
        hidden = np.random.default_rng(0).random(xs.shape) < 0.2
        holed = np.where(hidden, np.nan, xs)
        mixture = run(fit_mixture(holed, missing(MultivariateGaussian(xs.shape[1]))))
        guesses = mixture.impute(holed), KNNImputer().fit_transform(holed), np.nanmean(holed, 0)
        errors = [float(np.sqrt(np.mean((guess - xs)[hidden] ** 2))) for guess in guesses]
        lines.append([name, len(mixture.weights), *errors])
    return Table(
        "Filling a fifth of the cells: root mean square error, in sds of the column",
        ["data", "components", "fmodel", "KNNImputer", "column means"],
        lines,
    )


def tables(data: Path) -> Iterator[Table]:
    yield likelihood_table(data)
    yield choice_table(data)
    yield imputation_table(data)
    yield iteration_table()
    yield kd_table()
    yield dimension_table()
