"""Fitting a hidden Markov model.

The mixture's learner searches blocks of a long series, and runs again without any outliers.
"""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from returns.result import Result

from fmodel._engine import COST, objective_of, stack
from fmodel.core import (
    Batch,
    Bic,
    Bools,
    Criterion,
    DataError,
    Estimator,
    Family,
    Floats,
    FmodelError,
    Progress,
    S,
    Theta,
    X,
    fallible,
    require_capability,
)
from fmodel.core._batches import Items, take
from fmodel.core._support import FrozenMap, whole_number
from fmodel.hmm._baum_welch import BaumWelch, HmmSearch
from fmodel.hmm._hmm import MOST_STATES, Hmm
from fmodel.hmm._recursions import LEAST_CHANCE, chain_of, smoothed, starts_of
from fmodel.mixture import (
    Data,
    Earlier,
    EarlierS,
    Em,
    FamilyFor,
    Given,
    Learner,
    Options,
    Parameters,
    as_fitted,
    items_of,
    normalised,
    require_items,
    run_em,
)

_CHAIN_PRIOR = 1.0
"""The items that the prior on the first state is worth, and that on the moves from each state. It
is the weight that BIC assumes, and costs the fitted data at most a nat for each state."""
_BLOCK = 100
"""A long series is searched on blocks of so many items, which are spread evenly over it."""
_PASSES = 20, 300
"""About how many iterations a fit takes from a start, and with a search."""
_COMPARING = 20, 1e-6
"""``max_iter`` and ``tol`` on all of a long series, for a start that was found on blocks."""
_MOST_OUTLIERS = (5, 0.04)
"""More items than this number, or this share, are a regime of their own."""
_OUTLYING = 32.0
"""The nats by which an outlier is less likely than any other item. It is 8 standard deviations,
which the tails of real returns seldom reach beyond the next largest."""
_TRACE = 1e-30


def fit_hmm(
    data: Data[Given],
    family: FamilyFor[Given, X, Theta, S],
    *,
    n_states: int | None = None,
    lengths: Batch[int] | None = None,
    criterion: Criterion = Bic(),
    estimator: Estimator[Theta, S] | None = None,
    start: Hmm[Earlier, Theta, EarlierS] | None = None,
    max_iter: int = 1000,
    tol: float = 1e-9,
    max_states: int = 10,
    restarts: int = 15,
    sample_size: int = 5000,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result[Hmm[X, Theta, S], FmodelError]:
    """A hidden Markov model over any family, fitted by EM.

    The options that are not listed here mean what they do in ``fit_mixture``.

    Args:
        data: The items in order. Several sequences stand end to end.
        family: The model type of each state.
        n_states: How many states to fit. By default the criterion chooses.
        lengths: The number of items in each sequence, if there are several.
        start: A model to go on from, in place of the search for a start. No item then counts as
            an outlier.
        max_states: The most states that the criterion may choose.
        sample_size: Of more items than this, the search looks at blocks of the series.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> hmm = run(fit_hmm([1, 0, 2, 1, 30, 34, 29, 31, 0, 2, 1, 1], Poisson()))
    >>> [round(rate) for rate in hmm.states], hmm.transitions.round(2).tolist()
    ([1, 31], [[0.86, 0.14], [0.25, 0.75]])
    """

    @fallible
    def fitted() -> Hmm[X, Theta, S]:
        require_capability(family, Family, "fit_hmm")
        effort = criterion, estimator, max_iter, tol, restarts, sample_size, seed, progress
        options = Options(Hmm, *effort, n_states, max_states, start)
        whole_number("max_states", max_states, most=MOST_STATES)
        items, columns = items_of(data, family, options.columns)
        hmm = _fit(family, items, starts_of(lengths, len(items)), options)
        return replace(hmm, columns=columns)

    return fitted()


def _fit(
    family: Family[X, Theta, S], items: Items[X], starts: Bools, options: Options[Theta, S]
) -> Hmm[X, Theta, S]:
    """The fit, made again with a background for any outliers if they cost the others a state."""
    family.ss(items)  # so that a bad item is named by its place in all the data
    require_items(read := Em(family, items, once=True))
    em = _em(read, starts, options)
    first = _fitted(em, options)
    if options.start or options.size == 1:
        return first
    terms, shares = em.expect(Parameters(first.initial, first.states, first.transitions))
    with suppress(DataError):  # without them, there may be too few items
        if (outliers := _outliers(em, shares)).any():
            rest = _em(replace(read, counts=np.where(outliers, 0.0, 1.0)), starts, options)
            second = _fitted(rest, replace(options, progress=None))
            gain = second.log_likelihood - float(terms[~outliers].sum())
            price = (first.family.dof / 2 + len(first.states)) * math.log(em.n)
            if len(second.states) < len(first.states) or gain > price:
                return _with_background(second, outliers, em, options.criterion)
    return first


def _em(read: Em[X, Theta, S], starts: Bools, options: Options[Theta, S]) -> BaumWelch[X, Theta, S]:
    """EM over the items of weight 1, for the family as calibrated on them."""
    if (k := options.size or 1) > read.n:
        raise DataError(f"{k} states need at least {k} items, not {read.n:.0f}; ask for fewer")
    usual = read if np.all(read.counts) else read.some(np.flatnonzero(read.counts))
    model = usual.calibrated(None)  # with weights, the items would have no order
    at = options.start and options.start._parameters
    least = min(LEAST_CHANCE, at.weights.min(), at.transitions.min()) if at else LEAST_CHANCE
    data = model, read.items, read.weights, options.estimator
    return BaumWelch(*data, starts=starts, passes=_PASSES[at is None], least=least)


def _fitted(em: BaumWelch[X, Theta, S], options: Options[Theta, S]) -> Hmm[X, Theta, S]:
    sampled = len(em.starts) > options.sample_size
    few = _in_blocks(em, options.sample_size, options.seed) if sampled else em
    search = HmmSearch(few, options.restarts, options.seed)
    on_all, rare = partial(run_em, em.step), partial(_rare_regime, em)
    run, costs, _ = Learner(em.model, on_all, search, sampled, options, rare, _COMPARING).fit()
    at, better, sequences = run.end, run.update.better, np.count_nonzero(em.starts)
    if sampled and not options.start:  # a rare state has no place in the order of the blocks
        order = replace(search, em=em).order(at)
        at, better = at.only(order), better.only(order)
    assert better.moves is not None
    visits = normalised(better.moves.sum(axis=0) + sequences * better.weights) + 1e-12
    allowed = options.start._parameters if options.start else at.blurred()
    moves = better.moves.sum(axis=1)[:, None] * at.transitions
    return Hmm(
        as_fitted(em.model),
        at.weights,
        at.transitions,
        tuple(at.components),
        run.history,
        run.converged,
        round(em.n),
        int(np.count_nonzero(~em.reader.present)),
        costs=costs,
        posterior_initial=_posterior(sequences * at.weights, visits * (allowed.weights > 0)),
        posterior_transitions=_posterior(moves, visits * (allowed.transitions > 0)),
    )


def _posterior(counts: Floats, prior: Floats) -> Floats:
    """The posterior mean of each row's probabilities, under a Dirichlet prior of this shape."""
    return normalised(counts + _CHAIN_PRIOR * normalised(prior))


def _in_blocks(em: BaumWelch[X, Theta, S], size: int, seed: int) -> BaumWelch[X, Theta, S]:
    """EM on about so many items, in blocks that are each a sequence.

    One is drawn from each of some equal stretches, since even steps could keep time with a cycle.
    """
    counted, number = np.flatnonzero(em.weights) // _BLOCK, math.ceil(size / _BLOCK)
    draws = (np.arange(number) + np.random.default_rng(seed).random(number)) / number
    steps = (draws * len(counted)).astype(np.int64)
    kept = (_BLOCK * np.unique(counted[steps])[:, None] + np.arange(_BLOCK)).ravel()
    kept = kept[kept < len(em.items)]
    return replace(em.some(kept), starts=em.starts[kept] | (np.diff(kept, prepend=-2) > 1))


def _rare_regime(em: BaumWelch[X, Theta, S], at: Parameters[Theta]) -> tuple[float, Theta] | None:
    """A block that one theta of its own explains far better than this model does."""
    counted = np.flatnonzero(em.weights)
    numbers = np.unique(counted // _BLOCK, return_inverse=True)[1]
    blocks = stack(take(em.items, counted), em.model).grouped(numbers)
    with np.errstate(invalid="ignore"):
        gains = np.nan_to_num(-np.bincount(numbers, em.expect(at)[0][counted]) - blocks.costs())
    pays = gains.max() > (em.model.dof / 2 + 1) * math.log(em.n)
    return (0.5, blocks.thetas()[int(gains.argmax())]) if pays else None


def _outliers(em: Em[X, Theta, S], shares: Floats) -> Bools:
    """The least likely items, if they are far less likely than all others once left out of the fit.

    A state that holds only a few items is no judge of them. An item that is ruled out is a rare
    label or count, and no outlier; unless it is so far out that a trace of it spoils the fit.
    """
    most = int(min(_MOST_OUTLIERS[0], _MOST_OUTLIERS[1] * em.n))
    shares, found = shares[shares @ em.weights > most + 0.5], np.zeros(len(em.items), np.bool_)
    if not most or not len(shares):
        return found

    def best_densities(own: Floats) -> Floats:
        densities = em.log_densities(em.estimates(own)).max(axis=0)
        return np.where(em.weights > 0, densities, math.inf)

    suspects = np.argpartition(best_densities(shares), most)[:most]
    shares[:, suspects] = _TRACE
    with_trace = np.delete(best_densities(shares), suspects).min()
    shares[:, suspects] = 0.0
    densities = best_densities(shares)
    own, least = densities[suspects], np.delete(densities, suspects).min()
    overflowed = with_trace < least - _OUTLYING / 2
    found[suspects] = (own < least - _OUTLYING) & ((own > -math.inf) | overflowed)
    return found


def _with_background(
    hmm: Hmm[X, Theta, S], outliers: Bools, em: BaumWelch[X, Theta, S], criterion: Criterion
) -> Hmm[X, Theta, S]:
    """A fit that left its outliers out, as a model of all the items.

    The background gives the outliers as much weight as the rest, so that it spans both.
    """
    places = tuple(np.flatnonzero(outliers).tolist())
    (background,) = em.estimates(np.where(outliers, 1 / len(places), 1 / hmm.n)[None])
    whole = replace(hmm, n=round(em.n), outliers=places, background=background)
    chain = chain_of(hmm.initial, hmm.transitions)
    terms = smoothed(chain, whole._densities(em.items, informative=False), em.starts)[1]
    gain = float(terms.sum()) - hmm.log_likelihood
    objective = objective_of(hmm.family, criterion)
    unpriced = 1 if objective.what == COST else 1 + hmm.family.dof  # its share, and then its theta
    price = objective.price(whole.n, unpriced / 2 * math.log(whole.n))
    costs = FrozenMap({k: cost + price - gain for k, cost in hmm.costs.items()})
    return replace(whole, history=tuple(own + gain for own in hmm.history), costs=costs)
