"""The tuned constants of hidden Markov models. The search also uses those of mixtures."""

MOST_STATES = 200
"""The time of an iteration grows with the square of the number of states, and a path's steps are
held in one byte each."""
NEVER_LEFT = 1e-3
"""A fit that expects fewer departures from a state, in all its items, is on its way to none."""

# The choice of a path
NEVER_COMPILED = 1000
"""On so few items, a whole fit takes less time than compiling does."""
SECONDS_PER_STEP = 20e-6
"""For an item in the plain forward-backward, whatever the number of states."""
SECONDS_PER_CELL = 15e-9
"""For an item and three states in the scan."""
USUAL_PASSES = 100
"""The iterations that a fit is taken to need."""

# The search for a start
BLOCK = 100
"""A long series is searched on blocks of so many items, which are spread evenly over it."""
STRETCHES = (5, 0.2)
"""A start from stretches of the series uses from so many items up to this share of them, so that
some stretch lies within one visit to a regime, however long visits are."""
PSEUDO_COUNT = 0.1
"""Of each transition in a start, so that none is impossible."""
RANDOM_CHAIN = 0.5
"""The Dirichlet weight of a random start's transitions. Jeffreys' prior favours a few moves."""
REVIVED = 1e-3
"""The share of each distribution that is spread evenly before the last run. EM cannot bring back a
probability that the search has driven to 0."""
COMPARING_RUN = (20, 1e-6)
"""``max_iter`` and ``tol`` of the runs over a long series that compare numbers of states."""

# Outliers
MOST_OUTLIERS = (5, 0.04)
"""More items than this number, or this share, are a regime of their own."""
OUTLYING = 32.0
"""The nats by which an outlier is less likely than any other item. It is 8 standard deviations,
which the tails of real returns seldom reach beyond the next largest."""
