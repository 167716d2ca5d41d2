"""``python -m fmodel --compile``: calls that are large enough to take each compiled path."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fmodel import models as m, run
from fmodel._engine import EVIDENCE, float_form
from fmodel.changepoint import auto_segment, binary_segment, change_posterior, monitor, segment
from fmodel.hmm import Hmm
from fmodel.mixture import fit_mixture, fit_mixture_kd
from fmodel.pu import learn_rules
from fmodel.tree import grow_forest, grow_tree

_ROWS = 600_000
_MOST_UNROLLED = 8


def _families(rng: np.random.Generator) -> Iterator[tuple[Any, Any]]:
    """Each family that has a compiled cost of its own, with a few items."""
    high = np.arange(100) % 2
    x, counts = rng.normal(4 * high), rng.poisson(1 + 8 * high)
    pairs = np.column_stack([rng.normal(size=len(x)), x])
    for reals in m.Gaussian(), m.GaussianMean(1), m.GaussianVariance(), m.VonMises():
        yield reals, x
    for positives in m.Exponential(), m.Gamma():
        yield positives, np.exp(x)
    for whole in m.Poisson(), m.Geometric(), m.NegativeBinomial():
        yield whole, 1 + counts
    for labels in m.Bernoulli(), m.Categorical([0, 1]):
        yield labels, high
    for two_counts in m.PoissonRate(), m.Binomial(), m.Multinomial(2):
        yield two_counts, np.column_stack([counts, counts + 3])
    for covariance in "full", "diagonal", "spherical":
        yield m.MultivariateGaussian(2, covariance), pairs
    for sd in None, 1.0:
        yield m.LinearRegression(1, sd=sd), pairs


def jobs() -> Iterator[tuple[str, Callable[[], object]]]:
    """A name and a call for each piece of compiled code."""
    rng = np.random.default_rng(0)
    table, gaussian = rng.normal(size=(_ROWS, 4)), m.Gaussian()
    steps = table[:, 0] + 4 * (np.arange(len(table)) // 1000 % 2)
    blobs = table[:, :2] + 5 * (table[:, 2:3] > 0)
    yield "exact statistics", lambda: gaussian.ss(steps)
    yield "segment", lambda: run(segment(steps, gaussian))
    yield (
        "segment, with the changes counted",
        lambda: run(segment(steps[:9000], gaussian, changes=8)),
    )
    yield "binary_segment", lambda: run(binary_segment(table.ravel(), gaussian))
    yield "change_posterior", lambda: run(change_posterior(steps[:9000], gaussian))
    yield "auto_segment", lambda: run(auto_segment(steps[:60_000]))
    yield "monitor", lambda: run(monitor(gaussian)).step(steps)
    yield "grow_tree", lambda: run(grow_tree(table[:, 2:], blobs[:, 0], gaussian))
    few, signs = table[:2000, 2:], m.Categorical([False, True])
    yield "grow_forest", lambda: run(grow_forest(few, few[:, 0], gaussian))
    yield "grow_forest of classes", lambda: run(grow_forest(few, few[:, 0] > 0, signs))
    plane = m.MultivariateGaussian(2)
    yield "fit_mixture", lambda: run(fit_mixture(blobs, plane, n_components=2))
    yield "fit_mixture_kd", lambda: run(fit_mixture_kd(blobs, plane, n_components=2))
    yield "hidden Markov models", partial(_compile_recursions, steps)
    rows = table[:4000]
    yield "learn_rules", lambda: run(learn_rules(rows[:2000][rows[:2000, 0] > 0], rows[2000:]))
    for family, xs in _families(rng):
        yield f"the costs of {type(family).__name__}", partial(_compile_costs, xs, family)


def _compile_recursions(xs: Any) -> None:
    """The likeliest path has its own code for each small number of states."""
    for k in range(1, _MOST_UNROLLED + 2):
        hmm = Hmm.of(m.GaussianMean(1), np.full(k, 1 / k), np.full((k, k), 1 / k), range(k))
        hmm.predict(xs)
    hmm.responsibilities(xs)
    # States that are far apart and never left underflow, and so take the recursions in logarithms.
    Hmm.of(m.GaussianMean(0.01), hmm.initial, np.eye(k), range(k)).responsibilities(xs)


def _compile_costs(xs: Any, family: Any) -> None:
    if (form := float_form(family.calibrated(xs), xs)) is not None:
        form.packed(EVIDENCE)
