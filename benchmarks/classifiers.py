"""Classifiers against scikit-learn: real tables, word counts, small classes and many classes."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from benchmarks._report import Table, seconds
from fmodel import Floats, run
from fmodel.mixture import fit_classifier
from fmodel.models import Gaussian, Multinomial, MultivariateGaussian, model_for

Sample = tuple[Any, Any]
SCORES = ["accuracy", "peer's", "log loss", "peer's"]


def scores(family: Any, peer: Any, known: Sample, new: Sample) -> list[float]:
    classifiers = run(fit_classifier(*known, family)), peer.fit(*known)
    chances = [own.predict_proba(new[0]) for own in classifiers]
    right = [float(np.mean(peer.classes_[p.argmax(axis=1)] == new[1])) for p in chances]
    return [*right, *(log_loss(new[1], p, labels=peer.classes_) for p in chances)]


def real_table(data: Path) -> Table:
    lines = []
    for name in "ionosphere", "letter", "pendigits", "vehicle":
        table = pd.read_csv(data / "tables" / f"{name}.csv").sample(frac=1, random_state=0)[:4000]
        xs, labels, half = table.drop(columns="class"), table["class"], len(table) // 2
        halves = (xs[:half], labels[:half]), (xs[half:], labels[half:])
        lines.append([name, "naive Bayes", *scores(model_for(xs), GaussianNB(), *halves)])
        family = MultivariateGaussian(xs.shape[1])
        lines.append([name, "full covariance", *scores(family, shrunk(), *halves)])
    return Table("Real tables", ["data", "model", *SCORES], lines)


def shrunk() -> Any:
    return LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")


def texts(chances: Floats, labels: Any, repeats: float, rng: np.random.Generator) -> Sample:
    """Texts of 60 words, each of which repeats an earlier one with this probability."""
    words = np.empty((len(labels), 60), np.int64)
    for label, own in enumerate(chances):
        size = np.count_nonzero(labels == label), 60
        words[labels == label] = rng.choice(len(own), size, p=own / own.sum())
    for j in range(1, 60):
        again = np.flatnonzero(rng.random(len(labels)) < repeats)
        words[again, j] = words[again, rng.integers(0, j, len(again))]
    places = np.repeat(range(len(labels)), 60), words.ravel()
    ones = np.ones(words.size, np.int64)
    return sparse.csr_matrix((ones, places), (len(labels), chances.shape[1])), labels


def fit_and_predict(family: Any, peer: Any, known: Sample, new: Sample) -> list[float]:
    """Our time to fit, and then to predict, each over the peer's."""
    fits: list[Callable[[], Any]] = [
        lambda: run(fit_classifier(*known, family)),
        lambda: peer.fit(*known),
    ]
    times = seconds(
        *fits, *(partial(fit().predict_proba, new[0]) for fit in fits), warm=False, repeats=3
    )
    return [times[0] / times[1], times[2] / times[3]]


def word_table() -> Table:
    lines, rng = [], np.random.default_rng(0)
    for name, size, k, shares, repeats in [
        ("4 equal classes", 400, 2000, [1 / 4] * 4, 0.0),
        ("4 classes, of 60% to 5%", 400, 2000, [0.6, 0.25, 0.1, 0.05], 0.0),
        ("4 classes, words that repeat", 400, 2000, [1 / 4] * 4, 0.3),
        ("4 equal classes", 12_000, 20_000, [1 / 4] * 4, 0.0),
        ("20 equal classes", 12_000, 20_000, [1 / 20] * 20, 0.0),
    ]:
        chances = np.exp(rng.normal(0, 0.35, (len(shares), k))) / np.arange(1, k + 1)
        known, new = (
            texts(chances, rng.choice(len(shares), n, p=shares), repeats, rng)
            for n in (size, max(size, 2000))
        )
        task = Multinomial(k), MultinomialNB(), known, new
        lines.append([name, f"{size:,} by {k:,}", *scores(*task), *fit_and_predict(*task)])
    return Table("Word counts", ["classes", "texts by words", *SCORES, "fit", "predict"], lines)


def small_class_table() -> Table:
    lines, rng = [], np.random.default_rng(0)
    for size, dim, apart in (5, 20, 13.4), (15, 20, 6.0), (100, 20, 1.0), (100, 200, 6.0):
        known, new = (
            (rng.normal(apart / dim**0.5 * labels[:, None], 1, (len(labels), dim)), labels)
            for labels in (np.repeat([0, 1], size), np.repeat([0, 1], 1000))
        )
        lines.append([size, dim, apart, *scores(MultivariateGaussian(dim), shrunk(), known, new)])
    return Table("Small classes", ["rows a class", "columns", "sds apart", *SCORES], lines)


def growth_table() -> Table:
    lines, rng = [], np.random.default_rng(0)
    for family, size, classes, dim in [
        (Gaussian(), 20_000, 1000, 1),
        (Gaussian(), 100_000, 50_000, 1),
        (MultivariateGaussian(200), 2000, 2, 200),
    ]:
        labels = np.arange(size) % classes
        xs = rng.normal(20 * labels[:, None], 1, (size, dim)).squeeze()
        fit, made = partial(fit_classifier, xs, labels, family), list[Any]()
        (fitting,) = seconds(lambda: made.append(run(fit())), warm=False, repeats=1)  # noqa: B023
        predict = partial(made[0].predict, xs[: 2000 if classes <= 1000 else 256])
        (predicting,) = seconds(predict, warm=False, repeats=1)
        tracemalloc.start()
        rows, peak = len(predict()), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        lines.append([size, classes, dim, fitting, rows, predicting, peak / 1e6])
    header = ["rows", "classes", "columns", "fit, s", "new rows", "predict, s", "its peak, MB"]
    return Table("Many classes, and many columns", header, lines)


def tables(data: Path) -> Iterator[Table]:
    yield real_table(data)
    yield word_table()
    yield small_class_table()
    yield growth_table()
