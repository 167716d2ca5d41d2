"""From two tables to rules and a prior: the steps, in order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import SupportsFloat

import numpy as np

from fmodel._table import TableLike
from fmodel.core import Ints, Progress, fallible, reporter, warn
from fmodel.core._support import whole_number
from fmodel.pu._distil import NOTHING, decided, distil, gains_of
from fmodel.pu._intervals import Share, bound
from fmodel.pu._model import CodedList, Settings, log_likelihoods
from fmodel.pu._polish import Decisions, in_reading_order, sharpened, simplified
from fmodel.pu._posterior import Posterior, posterior
from fmodel.pu._prior import Prior, as_prior, prior_of
from fmodel.pu._rules import Body, Rule, RuleSet, columns_of, deciders
from fmodel.pu._samples import Samples, informative, read_samples
from fmodel.pu._tuning import ANNEALING_ROUNDS, AVERAGE_ROWS, FULL_EFFORT, HALF_EFFORT, LIST_RULES, MOST_CONDITIONS, MOST_RULES

_PRIOR_ROUNDS = FULL_EFFORT.rounds + 2 * HALF_EFFORT.rounds

_ALIKE = (
    "the positives look just like the unlabeled rows, as far as {:,} of them can show, so there "
    "are no rules, and the data does not determine the prior; add columns or positives"
)
_APART = (
    "hardly any unlabeled row looks like the positives; `unlabeled` must be a sample of everyone, "
    "and no column may record the mark itself (see split_marked)"
)
_SWAPPED = (
    "{:.0%} of the positives are of a kind that `unlabeled` all but lacks, though it must be a "
    "sample of everyone; if the arguments are swapped, pass the positives first"
)
_UNLIKELY = (
    "at this prior no group is more likely positive than not, so every prediction is negative; "
    "the rules and predict_proba still show where the positives are"
)
_TOO_HIGH = "a prior of {:.3g} is too high: the rows where `{}` are too few for their positives"


@fallible
def estimate_prior(
    positives: TableLike, unlabeled: TableLike, *, seed: int = 0, progress: Progress | None = None
) -> Prior:
    """The share of positives among everyone, of whom ``unlabeled`` is a sample.

    The positives must be typical of all positives. If no region holds positives alone, the data
    can only bound the share, and the estimate errs upward.

    >>> from fmodel import run
    >>> round(run(estimate_prior([[1]] * 100, [[1], [0]] * 100)).estimate, 1)
    0.5
    """
    settings = Settings(4, LIST_RULES, None, _generator(seed), _counter(progress, _PRIOR_ROUNDS))
    samples, doubts = read_samples(positives, unlabeled)
    samples, remarks = informative(samples)
    _, _, share = _explore(samples, settings)
    reporter(progress)(_PRIOR_ROUNDS, _PRIOR_ROUNDS)
    return replace(share, notes=(*_warned(*doubts, *share.notes), *remarks))


@fallible
def learn_rules(
    positives: TableLike,
    unlabeled: TableLike,
    *,
    prior: SupportsFloat | None = None,
    max_conditions: int = 4,
    max_rules: int = 40,
    seed: int = 0,
    progress: Progress | None = None,
) -> RuleSet:
    """Readable rules for who is positive, from known positives and a sample of **everyone**.

    If both come from one table, get them from ``split_marked``: the unmarked rows alone are not a
    sample of everyone. The tables may be frames, arrays or lists of rows, with columns of any
    kind and with gaps. ``prior`` is the share of positives among everyone, if it is known.

    >>> from fmodel import run
    >>> everyone = [{"age": age, "town": town} for age in range(20, 80) for town in "ABC"]
    >>> asked = [row for row in everyone if row["age"] >= 50 and row["town"] != "C"]
    >>> print(*run(learn_rules(asked, everyone)).rules)
    age >= 50 and town != C
    """
    total = _PRIOR_ROUNDS + 4 * ANNEALING_ROUNDS + 1
    settings = Settings(
        whole_number("max_conditions", max_conditions, most=MOST_CONDITIONS),
        whole_number("max_rules", max_rules, most=MOST_RULES),
        None if prior is None else as_prior(prior),
        _generator(seed),
        _counter(progress, total),
    )
    whole, doubts = read_samples(positives, unlabeled)
    samples, remarks = informative(whole)
    searched, found, share = _explore(samples, settings)
    if found is None:
        # Nobody is singled out on a guess at the prior; a known prior is taken at its word.
        rules = [Rule((), 1.0, settings.prior or min(share.estimate, 0.5))]
    else:
        rules = _rules(samples, searched, found, settings, share.estimate)
        doubts = (*doubts, *_doubts_about(rules, samples, settings.prior))
    schema = whole.table.schema.keeping(columns_of(rule.conditions for rule in rules))
    notes = (*_warned(*doubts, *share.notes), *remarks)
    reporter(progress)(total, total)
    return RuleSet(tuple(rules[:-1]), rules[-1], share.estimate, share.upper, schema, notes)


def _explore(samples: Samples, settings: Settings) -> tuple[Samples, Posterior | None, Prior]:
    """The rows that were searched, their posterior if it shows any rule, and the prior."""
    searched = samples.thinned(settings.rng)
    found = posterior(searched, np.ones(len(searched.table), np.bool_), settings, FULL_EFFORT)
    known = settings.prior
    share = prior_of(samples, searched, found, settings) if known is None else Prior(known, known)
    if found is None or not found.differs:
        return searched, None, replace(share, notes=(_ALIKE.format(samples.marked),))
    return searched, found, replace(share, notes=tuple(_misfits(samples, searched, found)))


def _misfits(samples: Samples, searched: Samples, found: Posterior) -> Iterator[str]:
    """Signs that the unlabeled rows are not a sample of everyone."""
    own, others = np.split(found.probabilities, [searched.marked])
    level = found.probabilities.max() / 2
    p, u = float(np.mean(own > level)), float(np.mean(others > level))
    # Rare positives are scarce among the unlabeled too, but then they are the smaller table.
    if samples.ratio > 1 and 50 * u < p < 0.99 and p * searched.unlabeled >= 10:
        yield _SWAPPED.format(p)
    elif others.sum() < 1:
        yield _APART


def _rules(
    samples: Samples, searched: Samples, found: Posterior, settings: Settings, prior: float
) -> list[Rule]:
    """The rules, and last the one with no conditions."""

    def rated(bodies: Sequence[Body]) -> list[Rule]:
        return _rated(bodies, samples, searched, found, prior)

    def tidied(decisions: Decisions) -> list[Body]:
        return in_reading_order(simplified(decisions, samples.table), samples.table).bodies

    decisions = _decisions(searched, found, settings, 0.5)
    if not decisions.rules:  # one verdict suits all, so show who is likelier than the average
        return rated(tidied(_decisions(searched, found, settings, float(found.probabilities.mean()))))
    bodies = tidied(decisions)
    rates = np.array([rule.probability for rule in rated(bodies)])
    bins = {binned.column.name: binned for binned in found.catalogue.columns}
    *rules, last = rated(sharpened(bodies, rates, samples, prior, bins))
    final = Decisions(tuple((rule.conditions, rule.positive) for rule in rules), last.positive)
    return rated(tidied(final) or bodies)


def _decisions(searched: Samples, found: Posterior, settings: Settings, level: float) -> Decisions:
    """Rules for the rows whose chance of being positive is above ``level``."""
    lists = [decided(coded, level) for coded in found.last_lists[:2]]
    dnf = CodedList(tuple(rule for rule in lists[0].rules if rule[1]), 0)
    gains = gains_of(found.probabilities, searched.ratio, found.prior, level)
    best = distil(found.catalogue, gains, settings, dnfs=(NOTHING, dnf), lists=lists)
    rules = ((tuple(map(found.catalogue.condition, body)), bool(g)) for body, g in best.rules)
    return Decisions(tuple(rules), bool(best.otherwise))


def _rated(
    bodies: Sequence[Body], samples: Samples, searched: Samples, found: Posterior, prior: float
) -> list[Rule]:
    """Each rule's probability, from the posterior's average over its rows and from its counts."""
    cells = len(bodies) + 1
    owners = deciders(bodies, searched.table)
    weights = 1 / (1 + found.probabilities * searched.ratio / prior)
    mass = np.bincount(owners, weights * found.probabilities, cells) + 1e-9 * prior
    beliefs = mass / (np.bincount(owners, weights, cells) + 1e-9)
    counts = _counts(bodies, samples)
    return [
        Rule(body, own[1] / samples.unlabeled, _probability(belief, own, samples.ratio, prior))
        for body, belief, own in zip([*bodies, ()], beliefs, counts, strict=True)
    ]


def _counts(bodies: Sequence[Body], samples: Samples) -> Ints:
    """For each rule, the positives and the unlabeled rows that it decides."""
    parts = np.split(deciders(bodies, samples.table), [samples.marked])
    return np.stack([np.bincount(part, minlength=len(bodies) + 1) for part in parts], 1)


def _probability(belief: float, counts: Ints, ratio: float, prior: float) -> float:
    """The posterior mean of a rate, from a beta distribution about the belief and the counts."""
    from scipy.special import betainc, expit

    edges = np.concatenate([[0], expit(np.linspace(-16, 8, 1200)), [1]])
    rates, belief = (edges[:-1] + edges[1:]) / 2, min(max(belief, 1e-4), 1 - 1e-4)
    before = np.diff(betainc(AVERAGE_ROWS * belief, AVERAGE_ROWS * (1 - belief), edges)).clip(1e-300)
    log_odds = np.log(before) + log_likelihoods(rates, ratio, prior) @ counts
    return float(np.average(rates, weights=np.exp(log_odds - log_odds.max())))


def _doubts_about(rules: Sequence[Rule], samples: Samples, known: float | None) -> Iterator[str]:
    if not any(rule.positive for rule in rules):
        yield _UNLIKELY
    if known is not None:
        counts = _counts([rule.conditions for rule in rules[:-1]], samples)
        for rule, (a, b) in zip(rules, counts, strict=True):
            p, u = Share(int(a), samples.marked), Share(int(b), samples.unlabeled)
            if bound(lambda u, p: u / p, u, p, 0.999) < 0.8 * known:
                yield _TOO_HIGH.format(known, rule)
                return


def _warned(*doubts: str) -> tuple[str, ...]:
    for doubt in doubts:
        warn(doubt)
    return doubts


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(whole_number("seed", seed, least=0))


def _counter(progress: Progress | None, total: int) -> Callable[[], None]:
    done = count(1)
    return lambda: reporter(progress)(min(next(done), total - 1), total)
