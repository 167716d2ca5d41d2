"""Fitting a hidden Markov model: the mixture's learner, on blocks of a series and less outliers."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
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
    ParameterError,
    Progress,
    S,
    Theta,
    X,
    fallible,
    require_capability,
    show,
)
from fmodel.core._batches import Items, take
from fmodel.core._support import FrozenMap, whole_number
from fmodel.hmm._em import BaumWelch, HmmSearch, transitions_of
from fmodel.hmm._hmm import MOST_STATES, Hmm
from fmodel.hmm._inference import LEAST_CHANCE, chain_of, smoothed, starts_of
from fmodel.mixture import (
    NO_ITEMS,
    Data,
    Earlier,
    EarlierS,
    FamilyFor,
    Given,
    Learner,
    Observations,
    Options,
    Parameters,
    Start,
    as_fitted,
    calibrated_on,
    items_of,
    normalised,
    observe,
    run_em,
)

_CHAIN_PRIOR = 1.0
"""The items that the prior on the first state is worth, and that on the moves from each state. It
is the weight that BIC assumes, and costs the fitted data at most a nat for each state."""
_BLOCK = 100
"""A long series is searched on blocks of so many items, which are spread evenly over it."""
_PASSES = 20, 300
"""About how many iterations a fit takes from a start, and with a search."""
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

    Args:
        data: The items in order. Several sequences stand end to end.
        family: The model type of each state.
        n_states: How many states to fit. By default the criterion chooses.
        lengths: The number of items in each sequence, if there are several.
        criterion: When one more state is worth having.
        estimator: The M-step for each state's theta; by default the mle.
        start: A model to go on from, in place of the search for a start. No item then counts as
            an outlier.
        max_iter: The most iterations of EM from the start.
        tol: EM has converged when an iteration gains less than this many nats per item. At 0 it
            runs exactly ``max_iter`` iterations.
        max_states: The most states that the criterion may choose.
        restarts: How many random starts the search tries for each number of states.
        sample_size: Of more items than this, the search looks at blocks of the series.
        seed: Fixes the blocks and the starts.
        progress: Told ``(done, total)`` from time to time.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> hmm = run(fit_hmm([1, 0, 2, 1, 30, 34, 29, 31, 0, 2, 1, 1], Poisson()))
    >>> [round(rate) for rate in hmm.states], hmm.transitions.round(2).tolist()
    ([1, 31], [[0.86, 0.14], [0.25, 0.75]])
    """

    @fallible
    def fitted() -> Hmm[X, Theta, S]:
        require_capability(family, Family, "fit_hmm")
        whole_number("max_states", max_states, most=MOST_STATES)
        effort = criterion, estimator, max_iter, tol, restarts, sample_size, seed, progress
        options = Options(*effort, n_states, max_states, _start_of(start), "state", MOST_STATES)
        items, columns = items_of(data, family, options.columns)
        return replace(
            _fit(family, items, starts_of(lengths, len(items)), options), columns=columns
        )

    return fitted()


def _start_of(start: Hmm[Earlier, Theta, EarlierS] | None) -> Start[Theta] | None:
    """What the start rules out stays out, and that is nothing if it was fitted."""
    if start is None:
        return None
    if not isinstance(start, Hmm):
        raise ParameterError(
            f"start must be an Hmm, not {show(start)}; make one with Hmm.of(...), "
            "or take one from a Result with run(...)"
        )
    initial, transitions = start._probabilities
    return Start(Parameters(initial, start.states, transitions), start.family, start.columns)


def _fit(
    family: Family[X, Theta, S], items: Items[X], starts: Bools, options: Options[Theta, S]
) -> Hmm[X, Theta, S]:
    """The fit, made again with a background for any outliers if they cost the others a state."""
    family.ss(items)  # so that a bad item is named by its place in all the data
    em = _em(family, items, np.ones(len(items)), starts, options)
    first = _fitted(em, options)
    if options.start or options.size == 1:
        return first
    terms, shares = em.expect(Parameters(first.initial, first.states, first.transitions))
    with suppress(DataError):  # without them, there may be too few items
        if (outliers := _outliers(em.data, shares)).any():
            rest = _em(family, items, np.where(outliers, 0.0, 1.0), starts, options)
            second = _fitted(rest, replace(options, progress=None))
            gain = second.log_likelihood - float(terms[~outliers].sum())
            price = (first.family.dof / 2 + len(first.states)) * math.log(em.data.n)
            if len(second.states) < len(first.states) or gain > price:
                return _with_background(second, outliers, em, options.criterion)
    return first


def _em(
    family: Family[X, Theta, S],
    items: Items[X],
    weights: Floats,
    starts: Bools,
    options: Options[Theta, S],
) -> BaumWelch[X, Theta, S]:
    """EM over the items of weight 1, for the family as calibrated on them."""
    if not (n := round(observe(family, items, weights, once=True).n)):
        raise DataError(NO_ITEMS)
    if (k := options.size or 1) > n:
        raise DataError(f"{k} states need at least {k} items, not {n}; ask for fewer states")
    usual = items if weights.all() else take(items, np.flatnonzero(weights))
    model = calibrated_on(family, usual)  # with weights, they would have no order
    data = observe(model, items, weights, options.estimator)
    data.warn_of_lost_cells()
    at = options.start and options.start.parameters
    least = min(LEAST_CHANCE, at.weights.min(), transitions_of(at).min()) if at else LEAST_CHANCE
    return BaumWelch(data, starts, _PASSES[at is None], least)


def _fitted(em: BaumWelch[X, Theta, S], options: Options[Theta, S]) -> Hmm[X, Theta, S]:
    data, sampled = em.data, len(em.starts) > options.sample_size
    few = _in_blocks(em, options.sample_size, options.seed) if sampled else em
    search = HmmSearch(few, options.restarts, options.seed)
    learner = _Learner(data.model, partial(run_em, em.step), search, sampled, options, em=em)
    run, costs, _ = learner.fit()
    at, better, sequences = run.end, run.update.better, np.count_nonzero(em.starts)
    if sampled and not options.start:  # a rare state has no place in the order of the blocks
        order = replace(search, em=em).order(at)
        at, better = at.only(order), better.only(order)
    assert better.moves is not None
    visits = normalised(better.moves.sum(axis=0) + sequences * better.weights) + 1e-12
    allowed, transitions = (
        options.start.parameters if options.start else at.blurred(),
        transitions_of(at),
    )
    return Hmm(
        as_fitted(data.model),
        at.weights,
        transitions,
        tuple(at.components),
        run.history,
        run.converged,
        round(data.n),
        int(np.count_nonzero(~data.reader.present)),
        costs=costs,
        posterior_initial=_posterior(sequences * at.weights, visits * (allowed.weights > 0)),
        posterior_transitions=_posterior(
            better.moves.sum(axis=1)[:, None] * transitions, visits * (transitions_of(allowed) > 0)
        ),
    )


def _posterior(counts: Floats, prior: Floats) -> Floats:
    """The posterior mean of each row's probabilities, under a Dirichlet prior of this shape."""
    return normalised(counts + _CHAIN_PRIOR * normalised(prior))


def _in_blocks(em: BaumWelch[X, Theta, S], size: int, seed: int) -> BaumWelch[X, Theta, S]:
    """EM on about so many items, in blocks that are each a sequence.

    One is drawn from each of some equal stretches, since even steps could keep time with a cycle.
    """
    data, counted = em.data, np.flatnonzero(em.data.weights) // _BLOCK
    number = math.ceil(size / _BLOCK)
    draws = (np.arange(number) + np.random.default_rng(seed).random(number)) / number
    steps = (draws * len(counted)).astype(np.int64)
    kept = (_BLOCK * np.unique(counted[steps])[:, None] + np.arange(_BLOCK)).ravel()
    kept = kept[kept < len(data.items)]
    some = observe(data.model, take(data.items, kept), data.weights[kept], data.estimator)
    return replace(em, data=some, starts=em.starts[kept] | (np.diff(kept, prepend=-2) > 1))


@dataclass(frozen=True)
class _Learner(Learner[X, Theta, S]):
    em: BaumWelch[X, Theta, S] = field(kw_only=True)

    comparing = 20, 1e-6

    def rare_group(self, at: Parameters[Theta]) -> tuple[float, Theta] | None:
        """A block that one theta of its own explains far better than this model does."""
        data, counted = self.em.data, np.flatnonzero(self.em.data.weights)
        numbers = np.unique(counted // _BLOCK, return_inverse=True)[1]
        blocks = stack(take(data.items, counted), data.model).grouped(numbers)
        with np.errstate(invalid="ignore"):
            gains = np.nan_to_num(
                -np.bincount(numbers, self.em.expect(at)[0][counted]) - blocks.costs()
            )
        pays = gains.max() > (data.model.dof / 2 + 1) * math.log(data.n)
        return (0.5, blocks.thetas()[int(gains.argmax())]) if pays else None


def _outliers(data: Observations[X, Theta, S], shares: Floats) -> Bools:
    """The least likely items, if they are far less likely than all others once left out of the fit.

    A state that holds only a few items is no judge of them. An item that is ruled out is a rare
    label or count, and no outlier; unless it is so far out that a trace of it spoils the fit.
    """
    most = int(min(_MOST_OUTLIERS[0], _MOST_OUTLIERS[1] * data.n))
    shares, found = shares[shares @ data.weights > most + 0.5], np.zeros(len(data.items), np.bool_)
    if not most or not len(shares):
        return found

    def best_densities(own: Floats) -> Floats:
        densities = data.log_densities(data.estimates(own)).max(axis=0)
        return np.where(data.weights > 0, densities, math.inf)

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
    data, places = em.data, tuple(np.flatnonzero(outliers).tolist())
    (background,) = data.estimates(np.where(outliers, 1 / len(places), 1 / hmm.n)[None])
    whole = replace(hmm, n=round(data.n), outliers=places, background=background)
    chain = chain_of(hmm.initial, hmm.transitions)
    terms = smoothed(chain, whole._densities(data.items, informative=False), em.starts).terms
    gain = float(terms.sum()) - hmm.log_likelihood
    objective = objective_of(hmm.family, criterion)
    unpriced = 1 if objective.what == COST else 1 + hmm.family.dof  # its share, and then its theta
    price = objective.price(whole.n, unpriced / 2 * math.log(whole.n))
    costs = FrozenMap({k: cost + price - gain for k, cost in hmm.costs.items()})
    return replace(whole, history=tuple(own + gain for own in hmm.history), costs=costs)
