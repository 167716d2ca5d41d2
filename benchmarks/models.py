"""Correct digits on NIST's reference data, the floor under a spread, and the speed of rows."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression as SklearnRegression

from benchmarks._report import Table, seconds
from fmodel import run
from fmodel.changepoint import segment
from fmodel.models import Gaussian, LinearRegression, MultivariateGaussian, estimators

HEADER = ["data", "limit", "fmodel", "NumPy", "scikit-learn"]


def tables(data: Path) -> Iterator[Table]:
    certified = json.loads((data / "nist" / "certified.json").read_text())
    lines = []
    for group, compare in [("univariate", _univariate), ("regression", _regression)]:
        for name, answers in next(v for k, v in certified.items() if group in k).items():
            table = np.loadtxt(data / "nist" / f"{name}.csv", delimiter=",", skiprows=1, ndmin=2)
            lines += compare(name, table, answers)
    yield Table("Correct digits on NIST's data; the worst of each row's numbers", HEADER, lines)
    yield _ties()
    yield _speed()


def _digits(estimates: Iterable[float | Fraction], certified: Sequence[str]) -> float:
    """The log relative error of the worst estimate. NIST certifies 15 digits."""
    truths = map(Fraction, certified)
    errors = [abs(Fraction(x) - t) / (abs(t) or 1) for x, t in zip(estimates, truths, strict=True)]
    return min(max(-math.log10(max(max(errors), Fraction(1, 10**15))), 0), 15) + 0.0


def _line(name: str, certified: Sequence[str], *estimates: Any) -> list[str]:
    """The first estimates are the exact answers for the inputs as doubles, which set the limit."""
    digits = [None if each is None else _digits(each, certified) for each in estimates]
    return [name, *("" if count is None else f"{count:.1f}" for count in digits)]


def _root(square: Fraction) -> Fraction:
    return Fraction(
        math.isqrt(square.numerator * square.denominator << 200), square.denominator << 100
    )


def _univariate(name: str, table: np.ndarray, answers: dict[str, str]) -> list[list[str]]:
    xs = table[:, 0]
    mean = sum(map(Fraction, xs)) / len(xs)
    sd = _root(sum((Fraction(x) - mean) ** 2 for x in xs) / (len(xs) - 1))
    ours = estimators.gaussian_unbiased(Gaussian().ss(xs))
    found = (mean, sd), (ours.mean, ours.sd), (xs.mean(), xs.std(ddof=1)), None
    return [_line(f"{name} mean, sd", [answers["mean"], answers["sample_sd"]], *found)]


def _exact_fit(design: np.ndarray, response: np.ndarray) -> tuple[list[Fraction], Fraction]:
    """Gauss-Jordan elimination on the normal equations, in fractions."""
    rows = np.array([list(map(Fraction, row)) for row in np.column_stack([design, response])])
    system = rows.T @ rows
    for i in range(design.shape[1]):
        system[i] /= system[i, i]
        for j in set(range(len(system))) - {i}:
            system[j] -= system[j, i] * system[i]
    return list(system[:-1, -1]), _root(system[-1, -1] / (len(design) - design.shape[1]))


def _regression(name: str, table: np.ndarray, answers: dict[str, Any]) -> list[list[str]]:
    response, features, intercept = table[:, 0], table[:, 1:], answers["intercept"]
    if features.shape[1] == 1:
        features = features ** np.arange(1, answers["degree"] + 1)
    design = np.column_stack([np.ones(len(table))] * intercept + [features])
    beta, sd = _exact_fit(design, response)
    s = LinearRegression(features.shape[1]).ss(np.column_stack([features, response]))
    ours = estimators.regression_unbiased(s, intercept=intercept)
    peer = SklearnRegression(fit_intercept=intercept).fit(features, response)
    betas = [
        beta,
        [ours.intercept] * intercept + [*ours.coefficients],
        np.linalg.lstsq(design, response)[0],
        [peer.intercept_] * intercept + [*peer.coef_],
    ]
    left = len(design) - design.shape[1]
    sds = [[np.linalg.norm(response - design @ b) / math.sqrt(left)] for b in betas[2:]]
    return [
        _line(f"{name} coefficients", answers["beta"], *betas),
        _line(f"{name} residual sd", [answers["residual_sd"]], [sd], [ours.sd], *sds),
    ]


def _ties() -> Table:
    """How long a run of zeros must be, among Gaussian draws, to become a segment."""
    runs, seeds = (3, 4, 5, 6, 8), range(20)

    def is_found(n: int, length: int, seed: int) -> bool:
        xs = np.random.default_rng(seed).normal(size=n)
        xs[n // 2 : n // 2 + length] = 0
        return any(part.theta.sd < 0.05 for part in run(segment(xs, Gaussian())).segments)

    return Table(
        f"Series, of {len(seeds)}, in which a run of exact zeros becomes a segment",
        ["items", *(f"{length} zeros" for length in runs)],
        [
            [n, *(sum(is_found(n, length, seed) for seed in seeds) for length in runs)]
            for n in (100, 1000)
        ],
    )


def _speed() -> Table:
    rng = np.random.default_rng(0)
    rows, model = rng.normal(size=(10**6, 10)), MultivariateGaussian(10)
    times = {
        "`MultivariateGaussian(10).ss` of 1e6 rows, against `cov`": seconds(
            lambda: model.ss(rows), lambda: np.cov(rows, rowvar=False)
        )
    }
    for n, features in [(10_000, 50), (2000, 400)]:
        work = f"`ss` and `mle` of a regression, {n:,} rows by {features} features, against `lstsq`"
        times[work] = _regression_seconds(rng.normal(size=(n, features + 1)))
    return Table(
        "Exact statistics of rows",
        ["work", "fmodel (s)", "NumPy (s)", "ratio"],
        [[work, ours, peer, ours / peer] for work, (ours, peer) in times.items()],
    )


def _regression_seconds(rows: np.ndarray) -> list[float]:
    model = LinearRegression(rows.shape[1] - 1)
    design = np.column_stack([np.ones(len(rows)), rows[:, :-1]])
    return seconds(
        lambda: model.mle(model.ss(rows)), lambda: np.linalg.lstsq(design, rows[:, -1]), repeats=2
    )
