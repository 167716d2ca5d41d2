"""EM over shards. An E-step is a mergeable summary, so each iteration is one ``parallel_ss``."""

import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
from returns.result import Result

from fmodel.core import (
    Batch,
    Bic,
    CapabilityError,
    Criterion,
    Estimator,
    Family,
    Floats,
    FmodelError,
    Ints,
    Mergeable,
    Names,
    Progress,
    S,
    Theta,
    X,
    columns_of,
    fallible,
    in_order,
    names_of,
    prepared,
    require_capability,
    run,
)
from fmodel.core._batches import as_items, each, take
from fmodel.mixture._em import MixtureEm, Parameters, Update, run_em
from fmodel.mixture._fitted import Data, FamilyFor, Given
from fmodel.mixture._learn import Earlier, EarlierS, Learner, Options, require_room
from fmodel.mixture._mixture import Mixture
from fmodel.mixture._observations import NEGLIGIBLE, calibrated_on, observe, tallied
from fmodel.mixture._search import StartSearch
from fmodel.stream import parallel_ss, require_several

Shard = TypeVar("Shard")
T = TypeVar("T")


@dataclass(frozen=True)
class Expectation(Generic[S]):
    """All that an iteration needs of the data. Its size does not grow with the data's."""

    log_likelihood: float
    sizes: tuple[float, ...]
    statistics: tuple[S, ...]
    skipped: int = 0


@dataclass(frozen=True)
class EStep(Generic[X, Theta, S]):
    """The E-step at fixed parameters, as a ``Mergeable`` summary."""

    family: Family[X, Theta, S]
    at: Parameters[Theta]

    def ss(self, xs: Batch[X], /) -> Expectation[S]:
        items, k = prepared(self.family, xs), len(self.at.components)
        if not len(items):
            return Expectation(0.0, (0.0,) * k, (self.family.ss([]),) * k)
        data = observe(self.family, items, once=True)
        densities, shares = MixtureEm(data).expect(self.at)
        statistics = tuple(data.statistics(shares, self.at.components))
        sizes = tuple((shares @ data.weights).tolist())
        return Expectation(float(densities.sum()), sizes, statistics, len(items) - round(data.n))

    def merge_ss(self, a: Expectation[S], b: Expectation[S], /) -> Expectation[S]:
        return Expectation(
            a.log_likelihood + b.log_likelihood,
            tuple(x + y for x, y in zip(a.sizes, b.sizes, strict=True)),
            tuple(map(self.family.merge_ss, a.statistics, b.statistics)),
            a.skipped + b.skipped,
        )

    def add_ss(self, s: Expectation[S], xs: Batch[X], /) -> Expectation[S]:
        return self.merge_ss(s, self.ss(xs))

    def remove_ss(self, s: Expectation[S], xs: Batch[X], /) -> Expectation[S]:
        raise CapabilityError("a family cannot remove a share of an item; summarise the rest anew")


@dataclass(frozen=True, eq=False)
class Sample(Generic[X]):
    """Of ``n`` items that each drew a random key, those with the lowest, in their own order."""

    n: int
    keys: Floats
    items: list[X]
    columns: Names = ()


@dataclass(frozen=True)
class Sampler(Generic[X, Theta, S]):
    """A uniform sample of bounded size, as a ``Mergeable`` summary."""

    family: Family[X, Theta, S]
    size: int
    seed: int

    def _lowest(self, keys: Floats) -> Ints:
        return np.sort(np.argsort(keys)[: self.size])

    def ss(self, xs: Batch[X], /) -> Sample[X]:
        items = as_items(xs)
        if not len(items):
            return Sample(0, np.empty(0), [])
        self.family.ss(items)  # so that a bad item is named by its shard and its place there
        usable = np.flatnonzero(observe(self.family, items, once=True).present)
        mark = zlib.crc32(repr(list(each(items[:32]))).encode())  # so that shards draw apart
        keys = np.random.default_rng([self.seed, len(items), mark]).random(len(usable))
        kept = self._lowest(keys)
        return Sample(
            len(usable), keys[kept], list(each(take(items, usable[kept]))), names_of(items)
        )

    def merge_ss(self, a: Sample[X], b: Sample[X], /) -> Sample[X]:
        keys = np.concatenate([a.keys, b.keys])
        kept = self._lowest(keys)
        return Sample(
            a.n + b.n, keys[kept], list(take(a.items + b.items, kept)), a.columns or b.columns
        )

    def add_ss(self, s: Sample[X], xs: Batch[X], /) -> Sample[X]:
        return self.merge_ss(s, self.ss(xs))

    def remove_ss(self, s: Sample[X], xs: Batch[X], /) -> Sample[X]:
        raise CapabilityError("a sample cannot recall the items that it let go; draw it anew")


def _ordered(columns: Names, load: Callable[[Any], Batch[X]] | None, shard: Any) -> Batch[X]:
    return in_order(shard if load is None else load(shard), columns)


def fit_mixture_shards(
    shards: Iterable[Data[Given]] | Iterable[Shard],
    family: FamilyFor[Given, X, Theta, S],
    *,
    executor: Executor,
    load: Callable[[Shard], Data[Given]] | None = None,
    in_flight: int | None = None,
    n_components: int | None = None,
    criterion: Criterion = Bic(),
    estimator: Estimator[Theta, S] | None = None,
    start: Mixture[Earlier, Theta, EarlierS] | None = None,
    max_iter: int = 1000,
    tol: float = 1e-7,
    max_components: int = 20,
    restarts: int = 10,
    sample_size: int = 5000,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result[Mixture[X, Theta, S], FmodelError]:
    """``fit_mixture`` over shards that stay with their workers.

    ``executor``, ``load`` and ``in_flight`` are those of ``parallel_ss``. In each iteration the
    parameters go out, and each shard sends back one statistic for each component.

    Without ``start``, a random sample of the items comes back once, to calibrate the family and
    to search for a start. With ``start`` no item travels and the family is used as it is, so pass
    ``start.family`` to keep the floor under its spread.

    >>> from concurrent.futures import ThreadPoolExecutor
    >>> from fmodel.models import Poisson
    >>> shards = [[0, 1, 30], [], [2, 1, 34]]
    >>> with ThreadPoolExecutor(2) as pool:
    ...     mixture = run(fit_mixture_shards(shards, Poisson(), executor=pool))
    >>> [round(rate, 2) for rate in mixture.components]
    [1.0, 32.0]
    """

    @fallible
    def fitted() -> Mixture[X, Theta, S]:
        require_capability(family, Family, "fit_mixture_shards")
        effort = criterion, estimator, max_iter, tol, restarts, sample_size, seed, progress
        options = Options(*effort, n_components, max_components, start)
        require_several(shards)
        every: list[Any] = list(shards)  # each iteration reads them again
        columns = columns_of(family) or options.columns

        def summarise(summary: Mergeable[X, T]) -> T:
            read: Any = partial(_ordered, columns, load) if columns else load
            return run(
                parallel_ss(every, summary, executor=executor, load=read, in_flight=in_flight)
            )

        model: Family[X, Theta, S] = family
        search, sampled = None, True
        if start is None:
            sample: Sample[X] = summarise(Sampler(model, options.items_to_search(family.dof), seed))
            require_room(None, sample.n)
            columns = sample.columns or columns
            model = calibrated_on(family, sample.items, np.ones(len(sample.items)))
            sampled = sample.n > len(sample.items)
            places, counts = tallied(sample.items)
            require_room(n_components, len(places))
            data = observe(model, take(sample.items, places), counts, estimator)
            search = StartSearch(MixtureEm(data), restarts, seed, places)
        skipped = 0

        def step(at: Parameters[Theta]) -> Update[Parameters[Theta], S]:
            nonlocal skipped
            found = summarise(EStep(model, replace(at, components=tuple(at.components))))
            n, skipped, estimate = sum(found.sizes), found.skipped, estimator or model.mle
            require_room(None, round(n))
            triples = zip(found.sizes, found.statistics, at.components, strict=True)
            thetas = [estimate(s) if size > NEGLIGIBLE else old for size, s, old in triples]
            better = Parameters(np.array(found.sizes) / n, thetas)
            return Update(found.log_likelihood, n, better, lambda: found.statistics)

        mixture = Learner(model, partial(run_em, step), search, sampled, options).fit(columns, 0)
        return replace(mixture, skipped=skipped)

    return fitted()
