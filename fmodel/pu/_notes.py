"""What a user is told beside the result: signs of a mistake, and of data that says too little."""

from collections.abc import Iterator, Sequence

import numpy as np

from fmodel.pu._intervals import Share, bound
from fmodel.pu._posterior import Posterior
from fmodel.pu._prior import Prior
from fmodel.pu._rules import Rule
from fmodel.pu._samples import Samples
from fmodel.pu._summary import counts_of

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


def about_samples(samples: Samples, searched: Samples, found: Posterior | None) -> Iterator[str]:
    """Signs that the samples do not differ, or that the unlabeled one is not of everyone."""
    if found is None or not found.differs:
        yield _ALIKE.format(samples.marked)
        return
    own, others = np.split(found.probabilities, [searched.marked])
    level = found.probabilities.max() / 2
    p, u = float(np.mean(own > level)), float(np.mean(others > level))
    # Rare positives are scarce among the unlabeled too, but then they are the smaller table.
    if samples.ratio > 1 and 50 * u < p < 0.99 and p * searched.unlabeled >= 10:
        yield _SWAPPED.format(p)
    elif others.sum() < 1:
        yield _APART


def about_prior(share: Prior, found: Posterior | None) -> Iterator[str]:
    if share.lower is not None and found is not None and found.differs:
        yield _UNFIXED.format(share.lower, share.upper)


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
            p, u = Share(int(a), samples.marked), Share(int(b), samples.unlabeled)
            if bound(lambda u, p: u / p, u, p, 0.999) < 0.8 * known:
                yield _TOO_HIGH.format(known, rule)
                return
