"""Example oracles over a known target and distribution, for experiments.

An oracle is a source: each draw moves it on. Two made with one seed give the same examples, and
oracles of different kinds are independent even when they share a seed.
"""

from functools import cache

import numpy as np

from fmodel.core import LimitError, ParameterError, show
from fmodel.core._support import non_negative, whole_number
from fmodel.pac._bits import Bits, Concept, labels_from
from fmodel.pac._consult import effectful
from fmodel.pac._distribution import Distribution
from fmodel.pac._oracles import Examples, NoisyExamples, PositiveExamples, UnlabeledExamples
from fmodel.pac._random import Seed, generator

MAX_DRAWS = 100_000_000


def draw_size(m: int) -> int:
    """The argument of one ``draw``."""
    if whole_number("the number of examples", m, least=0) > MAX_DRAWS:
        raise LimitError(f"{m:,} examples were asked for, and the limit is {MAX_DRAWS:,} a draw")
    return int(m)


def noise_rate(name: str, value: float) -> float:
    if non_negative(name, value) >= 0.5:
        raise ParameterError(f"{name} must be a noise rate from 0 to below 0.5, not {show(value)}")
    return float(value)


def examples(f: Concept, mu: Distribution, *, seed: Seed = 0) -> Examples:
    """EX(f, μ).

    >>> from fmodel import run
    >>> from fmodel.pac import Monomial
    >>> points, labels = run(examples(Monomial([2]), Distribution.uniform(3)).draw(5))
    >>> points.shape, np.array_equal(labels, points[:, 1])
    ((5, 3), True)
    """
    rng = generator(seed, "examples")

    @effectful
    def draw(m: int) -> tuple[Bits, Bits]:
        points = mu.sample(draw_size(m), rng)
        return points, labels_from(f, points)

    return Examples(draw)


def noisy_examples(
    f: Concept, mu: Distribution, *, eta_plus: float, eta_minus: float, seed: Seed = 0
) -> NoisyExamples:
    """EX^{η₊,η₋}(f, μ), for rates from 0 to below ½.

    >>> from fmodel import run
    >>> from fmodel.pac import Monomial
    >>> oracle = noisy_examples(Monomial(), Distribution.uniform(1), eta_plus=0.3, eta_minus=0)
    >>> print(run(oracle.draw(10_000))[1].mean().round(1))
    0.7
    """
    rng = generator(seed, "noisy examples")

    @effectful
    def draw(m: int) -> tuple[Bits, Bits]:
        plus, minus = noise_rate("eta_plus", eta_plus), noise_rate("eta_minus", eta_minus)
        points = mu.sample(draw_size(m), rng)
        labels = labels_from(f, points)
        return points, labels ^ (rng.random(m) < np.where(labels, plus, minus))

    return NoisyExamples(draw)


def positive_examples(f: Concept, mu: Distribution, *, seed: Seed = 0) -> PositiveExamples:
    """EX(f, μ_f). If μ(f) = 0 there is no such oracle, and every draw is a ``Failure``.

    >>> from fmodel import run
    >>> from fmodel.pac import Monomial
    >>> run(positive_examples(Monomial([1, -2]), Distribution.uniform(2)).draw(1))
    array([[ True, False]])
    """
    rng, mu_f = generator(seed, "positive examples"), cache(lambda: mu.given(f))
    return PositiveExamples(effectful(lambda m: mu_f().sample(draw_size(m), rng)))


def unlabeled_examples(mu: Distribution, *, seed: Seed = 0) -> UnlabeledExamples:
    """UNL(μ).

    >>> from fmodel import run
    >>> run(unlabeled_examples(Distribution.uniform(3)).draw(5)).shape
    (5, 3)
    """
    rng = generator(seed, "unlabeled examples")
    return UnlabeledExamples(effectful(lambda m: mu.sample(draw_size(m), rng)))


def fair_coins(n: int, *, seed: Seed = 0) -> UnlabeledExamples:
    """UNL(u), the uniform distribution over any number of variables, by tossing coins.

    >>> from fmodel import run
    >>> run(fair_coins(100).draw(5)).shape
    (5, 100)
    """
    rng = generator(seed, "fair coins")

    @effectful
    def draw(m: int) -> Bits:
        return rng.integers(2, size=(draw_size(m), whole_number("n", n)), dtype=np.bool_)

    return UnlabeledExamples(draw)
