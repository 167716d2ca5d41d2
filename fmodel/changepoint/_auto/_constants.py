"""The tuned constants of ``auto_segment``, each with its reason."""

CAUTION = 3.0
"""Nats that a claim costs beyond BIC, be it a change, a trend or a season. This holds false alarms
on 50 points of simulated noise to a few in a hundred."""

RETURNS = {False: 14.0, True: 25.0}
"""Noise is seen to return to its level, or to its line, if a segment's length times
``1 - autocorrelation`` is above this. A random walk passes one time in twenty (Dickey, Fuller)."""

GLANCE = 50
"""A wandering series says no more for being sampled more often, so it counts as this many points.
A simulated random walk then gets two or three turns."""

VISIBLE = 0.01
"""A share of the variance that is too small to see: an sd of about 3% of a plot's height."""

SPIKE = 3
"""The longest run of values that counts as outliers, and not as a segment."""

OUTLIER_ODDS = 200
"""A value is an outlier if only one series of Gaussian noise in this many has one as far out."""

BLOCK = 8
"""The fewest items from which a spread is measured, so that their median ignores a spike."""

HARMONICS = 26
"""The most sine waves in one season: any pattern of 52 weeks, and a smooth one of more items."""

SWITCHING = 24
"""Levels that recur after more items than this, the hours of a day, are changes and no season."""

# These four bound the work, and hardly move the answers.
CANDIDATES = 128  # the stretches among which the search is exact
FINALISTS = 4  # the proposals that are refined
ORDER = 8  # of the autoregression
LONG = 20_000  # items; a longer series is merged from blocks, and its season fitted to a sample
