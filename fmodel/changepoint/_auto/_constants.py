"""The tuned constants of ``auto_segment``, each with its reason."""

# Changes

CAUTION = 3.0
"""Nats that a claim costs beyond BIC, be it a change, a trend or a season. This holds false alarms
on 50 points of simulated noise to a few in a hundred."""

FEWEST = 6
"""Values that it takes to tell a change from noise: three on each side."""

PER_TERM = 4
"""Values that each sine wave, and each term of an autoregression, needs so as not to fit noise."""

# Noise and outliers

SPIKE = 3
"""The longest run of values that counts as outliers, and not as a segment."""

OUTLIER_ODDS = 200
"""A value is an outlier if only one series of Gaussian noise in this many has one as far out."""

FAR = 3.5
"""Standard deviations that Gaussian noise exceeds once in 2,000 times."""

MOST = 0.9
"""The quantile that stands for the large values, since it ignores a few wild ones."""

BLOCK = 8
"""The fewest items from which a spread is measured, so that their median ignores a spike."""

FEWEST_BLOCKS = 4
"""It takes two blocks on each side to show a change in spread."""

QUIETEST = 30
"""No local sd is more times than this below the usual one, or a run of ties would outweigh all."""

FLICKERING = 0.04
"""Values are rounded if this share of them go up by the least step and straight back, or down."""

# Wandering

RETURNS = {False: 14.0, True: 25.0}
"""Noise is seen to return to its level, or to its line, if a segment's length times
``1 - autocorrelation`` is above this. A random walk passes one time in twenty (Dickey, Fuller)."""

STRONG = 0.5
"""Noise with less autocorrelation need not pass that test, which short series seldom can."""

GLANCE, GLANCE_GROWTH = 50, 0.1
"""A wandering series says little more for being sampled more often. Past this many points, it
counts only as this power of them grows. A simulated random walk then gets two to four turns."""

VISIBLE = 0.01
"""A share of the variance that is too small to see: an sd of about 3% of a plot's height."""

# Seasons

YEAR = 365.25
CALENDAR = (YEAR, YEAR / 7, 168, 12, 7)
"""The common periods: a year in days and in weeks, a week in hours, 12 months, and 7 days."""

HARMONICS = 26
"""The most sine waves in one season: any pattern of 52 weeks, and a smooth one of more items."""

OVERTONES = 4
"""A harmonic up to this one only shapes its season. A higher one may be a season of its own."""

LEAST_CYCLES = 1.8
"""A season must be seen twice, give or take the error in its period."""

FEW_CYCLES = 4
"""A season that is seen fewer times than this is often found in a simulated smooth curve."""

SWITCHING = 24
"""Levels that recur after more items than this, the hours of a day, are changes and no season."""

ALIKE = 0.02
"""Periods that differ by less are one, since a real season drifts by more than its error shows."""

BAND, WIDENING = 10, 1.6
"""The periodogram's background is the median in bands of frequencies. The first has this many, so
that a peak does not move it. Each ends this many times higher, to follow a sloping spectrum."""

FAINTEST = 30
"""A peak that is more times than this below the highest may be only its leakage."""

PEAK_WIDTH = 0.2
"""The share of its frequency by which a peak's top may lie beyond its first side lobe."""

# These bound the work, and hardly move the answers.

CANDIDATES = 128  # the stretches among which the search is exact
STEEP_EVERY = 32  # items, for each steep step that is kept from the first merge
FINALISTS = 4  # the proposals that are refined
ROUNDS = 5  # of refining cuts, or a period
EDGES = 10  # the jumps in one cycle of a season, as in a week of office hours
MOST_PERIODS = 4  # that are found in one column
PADDING = 4  # points of the periodogram for each item
ORDER = 8  # of the autoregression
LONG = 20_000  # items; a longer series is merged from blocks, and its season fitted to a sample
