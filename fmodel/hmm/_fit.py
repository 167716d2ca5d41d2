"""Fitting a hidden Markov model: the search for a start and a size, and the last run of EM."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, cast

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
    Ints,
    ParameterError,
    Progress,
    S,
    Theta,
    X,
    bound,
    fallible,
    prepared,
    present,
    reporter,
    require_capability,
    show,
)
from fmodel.core._batches import Items, take
from fmodel.core._support import FrozenMap, whole_number
from fmodel.hmm._em import BaumWelch, HmmSearch, Parameters, normalised
from fmodel.hmm._hmm import MOST_STATES, Hmm
from fmodel.hmm._inference import chain_of, smoothed, starts_of
from fmodel.hmm._outliers import outliers_of
from fmodel.mixture import (
    Data,
    Earlier,
    EarlierS,
    EmOptions,
    FamilyFor,
    Given,
    Update,
    as_fitted,
    run_em,
    size_of,
)
from fmodel.mixture._observations import calibrated_on, observe
from fmodel.mixture._search import Candidate, choose_size, criterion_cost

_CHAIN_PRIOR = 1.0
"""The items that the prior on the first state is worth, and that on the moves from each state. It
is the weight that BIC assumes, and costs the fitted data at most a nat for each state."""
_BLOCK = 100
"""A long series is searched on blocks of so many items, which are spread evenly over it."""
_ODD_BLOCKS = 0.2
"""Up to this share more of them are added, from those that the fit to the others does not suit."""
_COMPARING_RUN = (20, 1e-6)
"""``max_iter`` and ``tol`` of the runs over a long series that compare numbers of states."""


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
        seed: Fixes the starts.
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
        options = EmOptions(
            criterion, estimator, max_iter, tol, restarts, sample_size, seed, progress
        )
        if start is not None and not isinstance(start, Hmm):
            raise ParameterError(
                f"start must be an Hmm, not {show(start)}; make one with Hmm.of(...), "
                "or take one from a Result with run(...)"
            )
        size = size_of("states", n_states, len(start.states) if start else None, MOST_STATES)
        most = whole_number("max_states", max_states, most=MOST_STATES)
        table, columns = bound(cast("Batch[X]", data), family, start.columns if start else ())
        items, starts = prepared(family, table), starts_of(lengths, len(table))
        problem = _Problem(family, items, starts, size, most, options)
        found = _with_outliers(problem) if start is None else problem.from_start(start)
        problem.report(most + max_iter)
        return replace(found, columns=columns)

    return fitted()


def _with_outliers(problem: "_Problem[X, Theta, S]") -> Hmm[X, Theta, S]:
    """The fit, made again with a background for any outliers if they cost the others a state."""
    first, em = problem.searched(), problem.em
    if problem.size == 1:
        return first
    terms, shares, _ = em.smoothed(Parameters(first.initial, first.transitions, first.states))
    with suppress(DataError):  # without them, there may be too few items
        if len(outliers := outliers_of(em.data, shares)):
            silent = replace(problem.options, progress=None)
            second = replace(problem, outliers=tuple(outliers.tolist()), options=silent).searched()
            gain = second.log_likelihood - float(np.delete(terms, outliers).sum())
            price = (first.family.dof / 2 + len(first.states)) * math.log(em.data.n)
            if len(second.states) < len(first.states) or gain > price:
                return _with_background(second, problem)
    return first


def _with_background(hmm: Hmm[X, Theta, S], problem: "_Problem[X, Theta, S]") -> Hmm[X, Theta, S]:
    """A fit that left its outliers out, as a model of all the items.

    The background gives the outliers as much weight as the rest, so that it spans both.
    """
    data, shares = problem.em.data, np.full((1, len(problem.items)), 1 / hmm.n)
    shares[0, list(hmm.outliers)] = 1 / len(hmm.outliers)
    whole = replace(hmm, n=round(data.n), background=data.estimates(shares)[0])
    chain = chain_of(hmm.initial, hmm.transitions)
    terms = smoothed(chain, whole._densities(problem.items), problem.starts).terms
    gain = float(terms.sum()) - hmm.log_likelihood
    objective = objective_of(hmm.family, problem.options.criterion)
    unpriced = 1 if objective.what == COST else 1 + hmm.family.dof  # its share, and then its theta
    price = objective.price(whole.n, unpriced / 2 * math.log(whole.n))
    costs = FrozenMap({k: cost + price - gain for k, cost in hmm.costs.items()})
    return replace(whole, history=tuple(own + gain for own in hmm.history), costs=costs)


@dataclass(frozen=True, eq=False)
class _Problem(Generic[X, Theta, S]):
    family: Family[X, Theta, S]
    items: Items[X]
    starts: Bools
    size: int | None
    max_states: int
    options: EmOptions[Theta, S]
    outliers: tuple[int, ...] = ()

    def report(self, done: int) -> None:
        reporter(self.options.progress)(done, self.max_states + self.options.max_iter)

    @cached_property
    def em(self) -> BaumWelch[X, Theta, S]:
        """EM over all the items, for the family as calibrated on them."""
        weights = None
        if self.outliers:
            weights = np.ones(len(self.items))
            weights[list(self.outliers)] = 0.0
        self.family.ss(self.items)  # so that a bad item is named by its place in all the data
        if not (n := round(observe(self.family, self.items, weights, once=True).n)):
            raise DataError("there are no items, or only missing values; pass at least one item")
        if (k := self.size or 1) > n:
            raise DataError(f"{k} states need at least {k} items, not {n}; ask for fewer states")
        usual = self.items if weights is None else take(self.items, np.flatnonzero(weights))
        model = calibrated_on(self.family, usual)  # with weights, they would have no order
        data = observe(model, self.items, weights, self.options.estimator)
        data.warn_of_lost_cells()
        return BaumWelch(data, self.starts)

    def from_start(self, start: Hmm[Any, Theta, Any]) -> Hmm[X, Theta, S]:
        """What the start rules out stays out, and that is nothing if it was fitted."""
        model, (initial, transitions) = self.em.data.model, start._probabilities
        Hmm.of(model, initial, transitions, start.states)  # its thetas must suit
        at = Parameters(initial, transitions, start.states)
        return self._result(at, self._search(self._even_blocks), {}, start.family != model)

    def searched(self) -> Hmm[X, Theta, S]:
        search = self._search(blocks := self._even_blocks)
        start, costs = self._start(search, self.report)
        if search.em is not self.em and len(odd := self._odd_blocks(start, len(blocks))):
            search = self._search(np.union1d(blocks, odd))
            start, costs = self._start(search, lambda done: None)
        return self._result(start, search, costs, False)

    @cached_property
    def _even_blocks(self) -> Ints:
        """The numbers of enough blocks to search, spread evenly over those that have items."""
        counted = np.flatnonzero(self.em.data.weights) // _BLOCK
        steps = np.arange(0, len(counted), _BLOCK * max(len(counted) / self.options.sample_size, 1))
        return np.unique(counted[steps.astype(np.int64)])

    def _odd_blocks(self, at: Parameters[Theta], sampled: int) -> Ints:
        """Blocks that one theta of their own explains far better than this model does.

        A regime that is too rare to show in the sample is in those.
        """
        data = self.em.data
        counted = np.flatnonzero((data.weights > 0) & present(data.model, self.items))
        blocks, numbers = np.unique(counted // _BLOCK, return_inverse=True)
        own = stack(take(self.items, counted), data.model).grouped(numbers).costs()
        with np.errstate(invalid="ignore"):
            gains = -np.bincount(numbers, self.em.expect(at)[0][counted]) - own
        odd = np.flatnonzero(gains > (data.model.dof / 2 + 1) * math.log(data.n))
        worst = blocks[odd[(-gains[odd]).argsort()[: math.ceil(_ODD_BLOCKS * sampled)]]]
        return np.setdiff1d(worst, self._even_blocks)

    def _search(self, blocks: Ints) -> HmmSearch[Theta, S]:
        """On all of a short series, or on these blocks of a long one, each a sequence."""
        em, data = self.em, self.em.data
        if len(self.items) > self.options.sample_size:
            kept = (_BLOCK * blocks[:, None] + np.arange(_BLOCK)).ravel()
            kept = kept[kept < len(self.items)]
            some = observe(data.model, take(self.items, kept), data.weights[kept], data.estimator)
            em = BaumWelch(some, self.starts[kept] | (np.diff(kept, prepend=-2) > 1))
        return HmmSearch(em, self.options.restarts, self.options.seed)

    def _start(
        self, search: HmmSearch[Theta, S], report: Callable[[int], None]
    ) -> tuple[Parameters[Theta], dict[int, float]]:
        """Where the last run starts, and the cost of each size that was tried."""

        def judged(found: Candidate[Parameters[Theta]]) -> tuple[float, Parameters[Theta]]:
            at = found.end
            if search.em is not self.em:
                at = run_em(self.em.step, at.blurred(), self.options.stopping(*_COMPARING_RUN)).end
            return self._cost(at, self.em.step(at), search), at.blurred()

        if self.size is not None:
            return search.best(self.size).end.blurred(), {}
        most = min(self.max_states, round(search.em.data.n))
        return choose_size(search, judged, most, lambda done, _: report(done))

    def _cost(
        self,
        at: Parameters[Theta],
        update: Update[Parameters[Theta], S],
        search: HmmSearch[Theta, S],
    ) -> float:
        """What the criterion charges for a fit to all the data."""
        model, criterion, ties = self.em.data.model, self.options.criterion, search.ties_at(at)
        share = search.em.data.n / update.n
        for_ties = ties.total if search.em is self.em else ties.overshoot / share
        return (
            criterion_cost(model, criterion, at.components, update, update.better.moves) + for_ties
        )

    def _result(
        self,
        start: Parameters[Theta],
        search: HmmSearch[Theta, S],
        costs: dict[int, float],
        new_family: bool,
    ) -> Hmm[X, Theta, S]:
        data, options = self.em.data, self.options
        stopping = options.stopping(options.max_iter, options.tol, new_family=new_family)
        run = run_em(self.em.step, start, stopping, lambda i, _: self.report(self.max_states + i))
        if not math.isfinite(run.history[-1]):
            raise DataError(
                f"the log-likelihood is {run.history[-1]}: some item is impossible in every state; "
                "drop the items that the family rules out, or use another family"
            )
        at, moves, sequences = run.end, run.update.better.moves, np.count_nonzero(self.starts)
        visits = moves.sum(axis=0) + sequences * run.update.better.initial
        prior = visits / visits.sum() + 1e-12
        return Hmm(
            as_fitted(data.model),
            at.initial,
            at.transitions,
            tuple(at.components),
            run.history,
            run.converged,
            round(data.n),
            int(np.count_nonzero(~data.present)),
            self.outliers,
            FrozenMap({**costs, len(visits): self._cost(at, run.update, search)}),
            posterior_initial=_posterior(sequences * at.initial, prior * (start.initial > 0)),
            posterior_transitions=_posterior(
                moves.sum(axis=1)[:, None] * at.transitions, prior * (start.transitions > 0)
            ),
        )


def _posterior(counts: Floats, prior: Floats) -> Floats:
    """The posterior mean of each row's probabilities, under a Dirichlet prior of this shape."""
    return normalised(counts + _CHAIN_PRIOR * normalised(prior))
