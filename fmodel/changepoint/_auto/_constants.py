"""The tuned constants of ``auto_segment``, each with its reason."""

CAUTION = 3.0
"""Nats that a claim costs beyond BIC, be it a change, a trend or a season. This holds false alarms
on 50 points of simulated noise to a few in a hundred."""

RETURNS = {False: 14.0, True: 25.0}
"""Noise is seen to return to its level, or to its line, if a segment's length times
``1 - autocorrelation`` is above this. A random walk passes one time in twenty (Dickey, Fuller)."""

GLANCE = 50
"""A wandering series says little more for being sampled more often. Past this many points, it
counts only as their tenth root grows. A simulated random walk then gets two to four turns."""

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

YEAR = 365.25
CALENDAR = (YEAR, YEAR / 7, 168, 12, 7)
"""The common periods: a year in days and in weeks, a week in hours, 12 months, and 7 days."""

LEAST_CYCLES = 1.8
"""A season must be seen twice, give or take the error in its period."""

FEW_CYCLES = 4
"""A season that is seen fewer times than this is often found in a simulated smooth curve."""

SWITCHING = 24
"""Levels that recur after more items than this, the hours of a day, are changes and no season."""

# These five bound the work, and hardly move the answers.
CANDIDATES = 128  # the stretches among which the search is exact
FINALISTS = 4  # the proposals that are refined
MOST_PERIODS = 4  # that are found in one column
ORDER = 8  # of the autoregression
LONG = 20_000  # items; a longer series is merged from blocks, and its season fitted to a sample
