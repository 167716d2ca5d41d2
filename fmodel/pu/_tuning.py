"""The rule learner's limits and tuned constants, each with its reason.

Those that were tuned were chosen on the tables that the benchmark page names.
"""

from dataclasses import dataclass

# Limits.
MOST_COLUMNS = 1000
MOST_CONDITIONS = 12  # in one rule
MOST_RULES = 200  # that a user may ask for
SEARCH_ROWS = 24_000  # a step of a chain takes time in proportion to the rows that it sees
SEARCH_CELLS = 1_000_000  # and to the columns, so a wide table is thinned further
LEAST_SEARCH_ROWS = 3000  # but never below this

# The literals of a column.
QUANTILES = 16  # of each sample; the final thresholds are refined on all the rows
MOST_LEVELS = 200  # the commonest categories get a bin each, and the others share one
LEAST_COUNT = 3  # a rarer category could only name single rows
SET_SHARES = (0.4, 0.25, 0.35)  # the prior probability of one category, all but one, and a set
MISSING_SHARE = 0.2  # that of "is missing" and "is not missing", in a column with missing values

# The prior on lists of rules.
LIST_RULES = 40  # a sampled list may be this long, however few rules the user wants to read
RATES = (1e-5, 0.003, 0.015, 0.05, 0.12, 0.25, 0.4, 0.6, 0.8, 1.0)  # finer where logs differ more
GRADE_WEIGHTS = (0.36, *[0.06] * 8, 0.36)  # most rules are all negative or all positive
LENGTH_WEIGHT = 1.5  # small, so that the rules of a list soon share a length
COLUMN_WEIGHT = 4.0  # for each column; large, so that one use hardly favours a column
FORM_WEIGHT = 1.0  # small, so that "= yes" in one column favours it in like columns
ONE_MORE = 0.95  # the odds of one more rule: its conditions already pay for it
PRIOR_POWER = -0.5  # halfway between flat in the share of positives and flat in its logarithm

# The chains. The steps that these three shares leave over reorder the rules.
RULE_STEPS, CONDITION_STEPS, GRADE_STEPS = 0.5, 0.35, 0.08
WARM_ROUNDS, KEPT_ROUNDS = 20, 30  # a chain cools, and then gives one list a round
HOT_POSITIVES = 30  # it starts as hot as if there were only so many positives
CHEAP_STEP = 1000  # where a step weighs fewer literals and rows, up to 4 times as many are taken
BAYES_FACTOR = 6.0  # against the empty list, for rules to be sought
LEAST_SPREAD = 0.22  # or the average's sd over its mean, which stayed below 0.19 on pure noise
LEAST_POSITIVES = 10  # with fewer, chance alone spreads the average as much
CHAIN_WEIGHT = 1.5  # a chain's log weight for each nat of fit, times the root of the positives
FEW_POSITIVES = 225  # fewer count as this many there, lest luck make one chain outweigh the rest
SUREST = 0.05  # the share of the positives that is taken to lie where there are no negatives

# The one short list that stands for the average.
ANNEALING_ROUNDS, ANNEALING_STEPS = 20, 180
COPIES = 3000  # a smaller table's rows are copied up to this many, to carry their weights
ROW_WORTH = 12.0  # nats for a sure row decided rightly, in a small table
CLASS_WORTH = 2000.0  # nats for the whole of the smaller class, in a large one
RULE_COST = 2.0  # nats beyond a rule's description, since people must read it
AVERAGE_ROWS = 8.0  # how many rows the average is worth, beside a rule's own counts

# What is kept for scoring. The two budgets leave a stored rule set under 1 MB.
ENSEMBLE_LISTS = 96  # more take longer to score, and rank hardly better
ENSEMBLE_BYTES, LEVEL_BYTES = 550_000, 200_000

# The share of positives.
CLEAR, UNCLEAR = 0.65, 0.35  # shares of the class's variance explained; clean concepts pass 0.65
AGREED, DISPUTED = 0.15, 0.3  # the sd of its log odds among the lists
DOZEN_RULES = 100.0  # nats to state them, which a concept must save before it shows
BOUND_LEVEL = 0.96  # over 95%, as the two halves that choose and count are not independent


@dataclass(frozen=True)
class Effort:
    chains: int  # that start from no rules
    restarts: int  # further chains that start from a DNF for the best of those
    steps: int  # in each round

    @property
    def rounds(self) -> int:
        chains = self.chains + self.restarts
        return chains * (WARM_ROUNDS + KEPT_ROUNDS) + self.restarts * ANNEALING_ROUNDS


FULL_EFFORT = Effort(chains=4, restarts=2, steps=150)
HALF_EFFORT = Effort(chains=2, restarts=0, steps=50)  # enough to choose a set for the upper bound
