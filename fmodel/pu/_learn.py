"""From two tables to rules and a prior: the steps in order, and what the user is told."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import SupportsFloat

import numpy as np

from fmodel._table import TableLike
from fmodel.core import Progress, fallible, reporter, warn
from fmodel.core._support import proper_fraction, whole_number
from fmodel.pu._distil import ANNEALING_ROUNDS
from fmodel.pu._model import LIST_RULES, MOST_CONDITIONS, Settings
from fmodel.pu._posterior import (
    FULL_EFFORT,
    HALF_EFFORT,
    Posterior,
    ensemble_of,
    posterior,
    rescaled,
    schema_for,
)
from fmodel.pu._prior import Proportion, as_prior, confidence_bound, prior_of
from fmodel.pu._rules import Prior, Rule, RuleSet, columns_used
from fmodel.pu._samples import Samples, informative, read_samples
from fmodel.pu._summary import counts_of, summary

MOST_RULES = 200  # that a user may ask for

_PRIOR_ROUNDS = FULL_EFFORT.rounds + 2 * HALF_EFFORT.rounds


@fallible
def estimate_prior(
    positives: TableLike, unlabeled: TableLike, *, seed: int = 0, progress: Progress | None = None
) -> Prior:
    """The share of positives among everyone, of whom ``unlabeled`` is a sample.

    The positives must be typical of all positives. If no region holds positives alone, the data
    can only bound the share, and the result has a range, from ``lower`` to ``upper``.

    >>> from fmodel import run
    >>> round(run(estimate_prior([[1]] * 100, [[1], [0]] * 100)).estimate, 1)
    0.5
    """
    settings = Settings(4, LIST_RULES, None, _generator(seed), _counter(progress, _PRIOR_ROUNDS))
    samples, warnings = read_samples(positives, unlabeled)
    samples, remarks = informative(samples)
    found = _search(samples, settings)
    prior, _ = prior_of(samples, found, settings)
    warnings = _warned(*warnings, *about_samples(samples, found))
    reporter(progress)(_PRIOR_ROUNDS, _PRIOR_ROUNDS)
    return replace(prior, notes=(*warnings, *about_prior(prior, found), *remarks))


@fallible
def learn_rules(
    positives: TableLike,
    unlabeled: TableLike,
    *,
    prior: SupportsFloat | None = None,
    share: float | None = None,
    max_conditions: int = 4,
    max_rules: int = 40,
    seed: int = 0,
    progress: Progress | None = None,
) -> RuleSet:
    """Readable rules for who is positive, from known positives and a sample of **everyone**.

    If both come from one table, get them from ``split_marked``: the unmarked rows alone are not a
    sample of everyone. The tables may be frames, arrays or lists of rows, with columns of any
    kind and with missing values. ``prior`` is the share of positives among everyone, if it is
    known; a ``Prior`` keeps its bounds. The positive rules are for the rows that are more likely
    positive than not, or with ``share=0.1`` for the best tenth of everyone. ``max_rules`` limits
    the rules that are returned; ``score`` still uses longer lists.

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
    share = None if share is None else proper_fraction("share", share)
    whole, warnings = read_samples(positives, unlabeled)
    samples, remarks = informative(whole)
    found = _search(samples, settings)
    if settings.prior is None:
        prior, factor = prior_of(samples, found, settings)
    else:
        known = Prior(settings.prior, settings.prior)
        prior, factor = prior if isinstance(prior, Prior) else known, 1.0
    warnings = (*warnings, *about_samples(samples, found))
    if not found.differs:
        # Nobody is singled out on a guess at the prior; a known prior is taken at its word.
        plausible = None if prior.lower is None else (prior.lower, prior.upper)
        probability = settings.prior or max(min(prior.estimate, 0.5), prior.lower or 0)
        rules = [Rule((), 1.0, probability, plausible, 1.0, None if share is None else False)]
    else:
        scaled = replace(
            found, probabilities=rescaled(found.probabilities, factor), prior=prior.estimate
        )
        rules = summary(samples, scaled, prior, share, settings)
        warnings = (*warnings, *about_rules(rules, samples, settings.prior, share))
    ensemble = ensemble_of(found, factor) if found.catalogue.columns else None
    in_rules = columns_used(rule.conditions for rule in rules)
    in_lists = columns_used([ensemble.conditions] if ensemble else [])
    notes = (*_warned(*warnings), *about_prior(prior, found), *remarks)
    reporter(progress)(total, total)
    return RuleSet(
        rules=tuple(rules[:-1]),
        otherwise=rules[-1],
        prior=prior.estimate,
        prior_upper=prior.upper,
        schema=schema_for(whole.table.schema, in_rules, in_lists),
        notes=notes,
        prior_lower=prior.lower,
        ensemble=ensemble,
    )


def _search(samples: Samples, settings: Settings) -> Posterior:
    searched = samples.thinned(settings.rng)
    return posterior(searched, np.ones(len(searched.table), np.bool_), settings, FULL_EFFORT)


def _warned(*warnings: str) -> tuple[str, ...]:
    for warning in warnings:
        warn(warning)
    return warnings


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(whole_number("seed", seed, least=0))


def _counter(progress: Progress | None, total: int) -> Callable[[], None]:
    done = count(1)
    return lambda: reporter(progress)(min(next(done), total - 1), total)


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
    "the lifts still show where the positives are, and share=0.1 selects the best tenth"
)
_TOO_HIGH = "a prior of {:.3g} is too high: the rows where `{}` are too few for their positives"
_UNEVEN = "the rules select {:.1%} of everyone, which is the nearest to share={:.3g} that was found"
_UNFIXED = (
    "the data does not fix the prior, so precision is known only within a range, over the priors "
    "from {:.2g} to {:.2g}; pass prior= if you know it"
)


def about_samples(samples: Samples, found: Posterior) -> Iterator[str]:
    """Signs that the samples do not differ, or that the unlabeled one is not of everyone."""
    if not found.differs:
        yield _ALIKE.format(samples.marked)
        return
    own, others = np.split(found.probabilities, [found.samples.marked])
    level = found.probabilities.max() / 2
    p, u = float(np.mean(own > level)), float(np.mean(others > level))
    # Rare positives are scarce among the unlabeled too, but then they are the smaller table.
    if samples.ratio > 1 and 50 * u < p < 0.99 and p * len(others) >= 10:
        yield _SWAPPED.format(p)
    elif others.sum() < 1:
        yield _APART


def about_prior(prior: Prior, found: Posterior) -> Iterator[str]:
    if prior.lower is not None and found.differs:
        yield _UNFIXED.format(prior.lower, prior.upper)


def about_rules(
    rules: Sequence[Rule], samples: Samples, known: float | None, share: float | None
) -> Iterator[str]:
    selected = sum(rule.coverage for rule in rules if rule.positive)
    if share is None and not any(rule.positive for rule in rules):
        yield _UNLIKELY
    if share is not None and not share / 1.5 < selected < share * 1.5:
        yield _UNEVEN.format(selected, share)
    if known is not None:
        counts = counts_of([rule.conditions for rule in rules[:-1]], samples)
        for rule, (a, b) in zip(rules, counts, strict=True):
            p, u = Proportion(int(a), samples.marked), Proportion(int(b), samples.unlabeled)
            if confidence_bound(lambda u, p: u / p, u, p, 0.999) < 0.8 * known:
                yield _TOO_HIGH.format(known, rule)
                return
