"""EM over shards. An E-step is a mergeable summary, so each iteration is one ``parallel_ss``."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from returns.result import Result

from fmodel.core import (
    Batch,
    Bic,
    CapabilityError,
    Criterion,
    DataError,
    Description,
    Estimator,
    Family,
    Floats,
    FmodelError,
    Names,
    Progress,
    S,
    Theta,
    X,
    columns_of,
    fallible,
    names_of,
    prepared,
    require_capability,
    run,
)
from fmodel.core._batches import as_items, each, take
from fmodel.mixture._em import NEGLIGIBLE, Em, Parameters, Update, run_em
from fmodel.mixture._fit import items_to_search, mixture_by, search_of
from fmodel.mixture._fitted import Data, Earlier, EarlierS, FamilyFor, Given
from fmodel.mixture._learn import NO_ITEMS, Learner, Options, require_items
from fmodel.mixture._mixture import Mixture
from fmodel.stream import parallel_ss, require_several

Shard = TypeVar("Shard")
T = TypeVar("T")


@dataclass(frozen=True)
class _Fold(Generic[X, T]):
    """A ``Mergeable`` summary from its two functions. It cannot take items out."""

    ss: Callable[[Batch[X]], T]
    merge_ss: Callable[[T, T], T]
    description: Description[None]
    """It names the columns by which a shard is read."""

    def add_ss(self, s: T, xs: Batch[X], /) -> T:
        return self.merge_ss(s, self.ss(xs))

    def remove_ss(self, s: T, xs: Batch[X], /) -> T:
        raise CapabilityError("neither a share nor a sample can be undone; summarise the rest anew")


class _Expectation(NamedTuple, Generic[S]):
    """All that an iteration needs of the data. Its size does not grow with the data's."""

    log_likelihood: float
    sizes: Floats
    statistics: Sequence[S]
    skipped: int


def _expected(family: Family[X, Theta, S], at: Parameters[Theta], xs: Batch[X]) -> _Expectation[S]:
    if not len(items := prepared(family, xs)):
        return _Expectation(0.0, 0 * at.weights, [family.ss([])] * len(at.weights), 0)
    em = Em(family, items, once=True)
    densities, shares = em.expect(at)
    statistics, skipped = em.statistics(shares, at.components), len(items) - round(em.n)
    return _Expectation(float(densities.sum()), shares @ em.weights, statistics, skipped)


def _added(family: Family[X, Theta, S], a: _Expectation[S], b: _Expectation[S]) -> _Expectation[S]:
    statistics = list(map(family.merge_ss, a.statistics, b.statistics))
    log_likelihood = a.log_likelihood + b.log_likelihood
    return _Expectation(log_likelihood, a.sizes + b.sizes, statistics, a.skipped + b.skipped)


class _Sample(NamedTuple, Generic[X]):
    """Of ``n`` items that each drew a random key, those with the lowest, in their own order."""

    n: int
    keys: Floats
    items: list[X]
    columns: Names


def _drawn(family: Family[X, Theta, S], size: int, seed: int, xs: Batch[X]) -> _Sample[X]:
    if not len(items := as_items(xs)):
        return _Sample(0, np.empty(0), [], ())
    family.ss(items)  # so that a bad item is named by its shard and its place there
    usable = np.flatnonzero(Em(family, items, once=True).weights)
    mark = zlib.crc32(repr(list(each(items[:32]))).encode())  # so that shards draw apart
    keys = np.random.default_rng([seed, len(items), mark]).random(len(usable))
    kept = np.sort(keys.argsort()[:size])
    return _Sample(len(usable), keys[kept], list(each(take(items, usable[kept]))), names_of(items))


def _pooled(size: int, a: _Sample[X], b: _Sample[X]) -> _Sample[X]:
    keys = np.concatenate([a.keys, b.keys])
    kept = np.sort(keys.argsort()[:size])
    items = list(take(a.items + b.items, kept))
    return _Sample(a.n + b.n, keys[kept], items, a.columns or b.columns)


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
        options = Options(Mixture, *effort, n_components, max_components, start)
        require_several(shards)
        every: list[Any] = list(shards)  # each iteration reads them again
        loader: Any = load
        columns = columns_of(family) or options.columns

        def summarise(ss: Callable[[Batch[X]], T], merge_ss: Callable[[T, T], T]) -> T:
            fold = _Fold(ss, merge_ss, Description(columns=columns))
            return run(
                parallel_ss(every, fold, executor=executor, load=loader, in_flight=in_flight)
            )

        model: Family[X, Theta, S] = family
        search, sampled = None, True
        if start is None:
            size = items_to_search(options, family.dof)
            sample = summarise(partial(_drawn, model, size, seed), partial(_pooled, size))
            require_items(read := Em(model, sample.items, once=True))
            model = read.calibrated(read.weights)
            search, _ = search_of(replace(read, model=model), options)
            columns, sampled = sample.columns or columns, sample.n > len(sample.items)
        skipped = 0

        def step(at: Parameters[Theta]) -> Update[Parameters[Theta], S]:
            nonlocal skipped
            at = replace(at, components=tuple(at.components))
            found = summarise(partial(_expected, model, at), partial(_added, model))
            n, skipped, estimate = float(found.sizes.sum()), found.skipped, estimator or model.mle
            if not n:
                raise DataError(NO_ITEMS)
            triples = zip(found.sizes, found.statistics, at.components, strict=True)
            thetas = [estimate(s) if size > NEGLIGIBLE else old for size, s, old in triples]
            better = Parameters(found.sizes / n, thetas)
            return Update(found.log_likelihood, n, better, lambda: found.statistics)

        learner = Learner(model, partial(run_em, step), search, sampled, options)
        return replace(mixture_by(learner, columns, 0), skipped=skipped)

    return fitted()
