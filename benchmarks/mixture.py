"""Mixtures against scikit-learn: the time of EM, what a kd-tree saves, and known likelihoods."""

import csv
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from benchmarks._report import Table, seconds, verdict
from fmodel import Floats, run
from fmodel.mixture import Mixture, fit_mixture, fit_mixture_kd
from fmodel.models import MultivariateGaussian, MultivariateGaussianTheta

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
    rows = []
    for n, dim in (10**6, 2), (10**5, 10):
        xs, start = blobs(n, dim)
        ours, theirs = seconds(partial(plain, xs, start, 5), partial(peer, xs, start, 5), repeats=2)
        gap = abs(plain(xs, start, 5).log_likelihood / n - peer(xs, start, 5).score(xs))
        target = verdict("at most 0.5", ours <= theirs / 2)
        rows.append([f"{n:,}", dim, ours / 5, theirs / 5, ours / theirs, gap, target])
    return Table(
        "An iteration of EM with 8 components: a fifth of a whole call of five",
        ["n", "dimensions", "fmodel, s", "scikit-learn, s", "ratio", "nats apart", "target"],
        rows,
    )


def kd_table() -> Table:
    xs, start = blobs(10**6, 2)
    family = MultivariateGaussian(2)
    searching = partial(fit_mixture_kd, xs, family, n_components=K, max_iter=50, tol=0)
    ours = seconds(partial(boxed, xs, start, 50), searching, repeats=3)
    (theirs,) = seconds(partial(peer, xs, start, 50), repeats=1, warm=False)
    return Table(
        "Fifty iterations over a kd-tree, building it included: n = 1,000,000 in 2 dimensions",
        ["start", "fmodel, s", "scikit-learn from a given start, s", "ratio", "target"],
        [
            [name, own, theirs, own / theirs, verdict("at most 0.05", own <= theirs / 20)]
            for name, own in zip(["given", "searched for"], ours, strict=True)
        ],
    )


def dimension_table() -> Table:
    rows = []
    cases = [(1, 4.0), (2, 1.5), (2, 4.0), (2, 10.0), (3, 4.0), (4, 4.0), (6, 1.5), (6, 4.0)]
    for dim, spread in cases:
        xs, start = blobs(10**6, dim, spread)
        fits: list[Fit] = []
        works = (partial(_keep, fits, learner, xs, start) for learner in (boxed, plain))
        tree, every = seconds(*works, repeats=1, warm=False)
        lost = (fits[1].log_likelihood - fits[0].log_likelihood) / len(xs)
        target = verdict("under 1e-4", lost < 1e-4) if dim == 2 else ""
        rows.append([dim, spread, tree, every, tree / every, lost, target])
    return Table(
        "Where the kd-tree pays: fifty iterations at n = 1,000,000, against fit_mixture",
        [
            "dimensions",
            "sd of centres",
            "tree, s",
            "plain, s",
            "ratio",
            "nats lost a point",
            "target",
        ],
        rows,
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
    rows = []
    for name, k, covariance, best in BEST_KNOWN:
        xs = measurements(data, name)
        family = MultivariateGaussian(xs.shape[1], covariance)
        found = [run(fit_mixture(xs, family, n_components=k, seed=s)) for s in range(10)]
        reached = [fit.log_likelihood > best - 0.002 for fit in found]
        figures = f"{found[0].log_likelihood:.3f}", f"{best:.3f}", f"{sum(reached)} of 10"
        rows.append([name, k, covariance, *figures, verdict("reach it", reached[0])])
    return Table(
        "Log-likelihoods at default settings",
        [
            "data",
            "components",
            "covariance",
            "fmodel",
            "best known",
            "seeds that reach it",
            "target",
        ],
        rows,
    )


def tables(data: Path) -> Iterator[Table]:
    yield likelihood_table(data)
    yield iteration_table()
    yield kd_table()
    yield dimension_table()
