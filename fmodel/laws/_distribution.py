"""The laws of a model as a probability distribution: its total, its draws and its ``dof``."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from fmodel._engine import UNFIT, Law, of_counts, of_reals, tolerant
from fmodel.core import CapabilityError, Floats, LimitError, composite, describe, lprs_of, width_of
from fmodel.core._batches import reals
from fmodel.laws._compare import Complaints, Subject, Xs

_DRAWS = 4000
_CHANCE_GAIN = 25.0
_CHANCE_GAP = 0.05
"""The draws of a right sampler pass these, in nats beyond ``dof`` and in the distribution function,
less often than once in 1e8 times."""
_QUADRATURE_ERROR = 0.05  # for a density that jumps inside a panel
_REPEATS = 100  # of some items, so that one more moves their mle almost in a straight line


def sums_to_one(on: Subject, theta: object) -> Complaints:
    """Counts may start from 1, with an ``lpr`` that was never meant for 0."""
    support = describe(on.model).support
    found = _summed(on.model, theta, support) if support and support != "labels" else None
    if found is None:
        return
    total, error = found[1], 1e-4 if support == "counts" else _QUADRATURE_ERROR
    above_0 = total * (1 - found[0].cdf(np.zeros(1, np.int64), np.zeros(1))[0])
    if abs(total - 1) > error and (support != "counts" or abs(above_0 - 1) > error):
        yield f"exp(lpr) adds up to {total:.4g} over the {support}; give lpr every term"


def draws_follow_lpr(on: Subject, theta: object) -> Complaints:
    """Draws from another theta gain too much from a fit; those of another shape miss the cdf."""
    model, support = on.model, describe(on.model).support
    with suppress(CapabilityError, *UNFIT):  # the draws may have no mle, or be no numbers
        draws = model.sample(theta, _DRAWS, np.random.default_rng(0))
        lprs = lprs_of(model, theta, draws)
        if hasattr(model, "mle") and lprs.max() < 60:  # else doubles cannot resolve the density
            best = model.mle(s := model.ss(draws))
            if model.ll(s, best) - model.ll(s, theta) > model.dof + _CHANCE_GAIN:
                yield f"{_DRAWS:,} draws are far likelier at {best!r}"
        values, counts = np.unique(reals(draws), return_counts=True)
        support = support or ("reals" if (values % 1).any() else "counts")
        found = _summed(model, theta, support) if support in ("reals", "counts") else None
        if found and (error := abs(found[1] - 1)) < _QUADRATURE_ERROR:
            seen, expected = counts.cumsum() / _DRAWS, found[0].cdf(counts * 0, values)
            if abs(seen - expected)[i := abs(seen - expected).argmax()] > _CHANCE_GAP + error:
                yield f"{seen[i]:.0%} of the draws are {values[i]} or less, not {expected[i]:.0%}"


def _summed(model: Any, theta: object, support: str) -> tuple[Law, float] | None:
    """The law of one number and its total, unless doubles cannot resolve it.

    A combinator is left out, since it may give the likelihood of a function of its item.
    """
    said, edge = describe(model), math.pi if support == "angles" else math.inf
    if width_of(model) or composite(model):
        return None

    def lprs(xs: Floats) -> Floats:
        return np.where(abs(xs) < edge, lprs_of(model, theta, xs), -math.inf)

    landmarks = [-math.pi, math.pi] * (support == "angles") + _numbers(model, theta)
    with suppress(LimitError):
        if support == "counts":
            return of_counts(tolerant(lprs), landmarks)
        law, total = of_reals(tolerant(lprs), landmarks, said.atoms)
        ends = law.quantile(np.zeros(4, np.int64), np.array([0.002, 0.004, 0.996, 0.998]))
        if (np.diff(ends) > 1e-13 * abs(ends[1:]) + 1e-25).all() and abs(ends).max() < 1e25:
            return law, total
    return None


def dof_counts_parameters(on: Subject, xs: Xs, ys: Xs, theta: object) -> Complaints:
    """It is at most the count of theta's numbers, and at least that of the ways the mle moves."""
    model, items = on.model, xs + ys
    if not (count := len(_numbers(model, theta))):
        return
    if count < model.dof and not isinstance(theta, Mapping):  # which may leave out some keys
        yield f"dof is {model.dof}, but theta has only {count} number{'s' * (count > 1)}"
    if 0 < len(labels := describe(model).labels) <= model.dof:
        yield f"dof is {model.dof}, but {len(labels)} labels have fewer free probabilities"
    with suppress(*UNFIT):  # some data has no mle
        if count > model.dof and len(items) > model.dof + 1:
            s = model.ss(items * _REPEATS)
            centre = np.array(_numbers(model, model.mle(s)))
            moves = [_numbers(model, model.mle(model.add_ss(s, [x]))) for x in items] - centre
            sizes = abs(moves).max(axis=0)
            moving = sizes > 1e-7 * abs(centre).max()
            lengths = np.linalg.svd(moves[:, moving] / sizes[moving], compute_uv=False)
            if (ways := int((lengths > lengths.max(initial=0) / 10).sum())) > model.dof:
                yield f"dof is {model.dof}, but the mle moves in {ways} independent ways"


def _numbers(model: Any, theta: object) -> list[float]:
    with suppress(TypeError, ValueError):  # theta is not made of numbers
        return list(describe(model).numbers(theta).values())
    return []
