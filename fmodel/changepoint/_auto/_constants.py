"""The constants of ``auto_segment``, each with its reason."""

MARGIN = 3.0
"""Nats that a claim costs beyond BIC, be it a change, a trend or a season. This holds false alarms
on 50 points of simulated noise to a few in a hundred."""

FEW = 4
"""The values that it takes to show a change, a sine wave or a term of an autoregression; and the
cycles that it takes to tell a season from a smooth curve."""

SPIKE = 3
"""The longest run of values that counts as outliers, and not as a segment."""

OUTLIER_ODDS = 200
"""A value is an outlier if only one series of Gaussian noise in this many has one as far out."""

FAR = 3.5
"""Standard deviations that Gaussian noise exceeds once in 2,000 times."""

NEARLY_ALL = 0.9
"""The share that stands for nearly all, since it ignores a few wild values."""

BLOCK = 8
"""The fewest items from which a spread is measured, so that their median ignores a spike."""

NEGLIGIBLE = 30
"""A local sd, or a peak of a periodogram, counts for nothing beside one this many times larger."""

RETURNS = {False: 14.0, True: 25.0}
"""Noise is seen to return to its level, or to its line, if a segment's length times
``1 - autocorrelation`` is above this. A random walk passes one time in twenty (Dickey, Fuller)."""

TURN = 0.1
"""The share of one line's residual sum of squares that a turn of a wandering series must save."""

VISIBLE = 0.01
"""A share of the variance that is too small to see: an sd of about 3% of a plot's height."""

APART = 1.5
"""A tested step of a wandering series is at least this many times its largest ordinary step."""

HARMONICS = 26
"""The most sine waves in one season: any pattern of 52 weeks, and a smooth one of more items."""

LEAST_CYCLES = 1.8
"""A season must be seen twice, give or take the error in its period."""

ALIKE = 0.02
"""Periods that differ by less are one, since a real season drifts by more than its error shows."""

# These bound the work, and hardly move the answers.

STRETCHES = 128  # the stretches among which the search is exact
ROUNDS = 5  # of refining cuts, or the means of a season
LONG = 20_000  # items; a longer series is merged from blocks, and its seasons are tried on a sample
