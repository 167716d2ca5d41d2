"""Rules with their coverage and precision."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from fmodel.plot._axes import axes, legend, plain, require_result, wrapped
from fmodel.pu import Rule, RuleSet

_COLOURS = {"positives": "C0", "in doubt": "#a9c9e2", "negatives": "0.8"}


def plot_rules(rules: RuleSet, *, ax: Axes | None = None) -> Axes:
    """A bar for each rule, as long as its coverage and split into its positives and negatives.

    Where the data does not fix the prior, the rows that may be either stand between the two.

    >>> from fmodel import run
    >>> from fmodel.pu import learn_rules
    >>> rules = run(learn_rules({"age": range(50, 100)}, {"age": range(100)}))
    >>> [label.get_text() for label in plot_rules(rules).get_yticklabels()]
    ['age >= 50', 'otherwise']
    """
    every = [*require_result(rules, RuleSet).rules, rules.otherwise]
    ax, rows = axes(ax, 8, 0.62 * len(every) + 1.3), range(len(every))
    shares = np.array([(0, *(r.probability_range or [r.probability] * 2), 1) for r in every])
    edges = shares.T * [rule.coverage for rule in every]
    parts = zip(_COLOURS, edges[:-1], edges[1:], strict=True)
    drawn = {
        name: ax.barh(rows, right - left, left=left, color=_COLOURS[name])
        for name, left, right in parts
        if name != "in doubt" or rules.prior_lower is not None
    }
    verdicts = list(map(_verdict, rules.to_table()))
    ax.bar_label(drawn["negatives"], verdicts, padding=4, fontsize="small")
    ax.set_yticks(rows, list(map(_label, every)), fontsize="small")
    plain(*ax.get_yticklabels())
    room = 1 + 0.018 * max(map(len, verdicts))  # for the labels
    ax.set(xlim=(0, room * max(rule.coverage for rule in every)), ylim=(len(every) - 0.4, -0.6))
    ax.set_xticks([x for x in ax.get_xticks() if x <= min(1.001, ax.get_xlim()[1])])
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    title = f"Prior {rules.prior:.0%}"
    if rules.prior_lower is not None:
        title += f" (plausibly {rules.prior_lower:.0%} to {rules.prior_upper:.0%})"
    ax.set(xlabel="coverage: the share of everyone", title=title)
    legend(ax, [Patch(color=_COLOURS[name]) for name in drawn], list(drawn))
    return ax


def _verdict(rule: Mapping[str, str | bool | float]) -> str:
    verdict = "positive" if rule["positive"] else "negative"
    precision = f"{rule['precision']:.0%}"
    if "precision_low" in rule:
        precision = f"{rule['precision_low']:.0%} to {rule['precision_high']:.0%}"
    elif rule.get("precision_is") == "at most":
        precision = f"at most {precision}"
    lift = f"\nlift {rule['lift']:.2f}" if "lift" in rule else ""
    return f"{verdict}, {precision} right{lift}"


def _label(rule: Rule) -> str:
    """A long rule has a line for each condition."""
    lines = [rule] if len(str(rule)) <= 40 else rule.conditions
    return "\nand ".join(wrapped(str(line), 56, 1) for line in lines)
