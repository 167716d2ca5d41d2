"""The tuned constants of hidden Markov models. The search also uses those of mixtures."""

MOST_STATES = 200
"""The time of an iteration grows with the square of the number of states, and a path's steps are
held in one byte each."""
CHAIN_PRIOR = 1.0
"""The items that the prior on the first state is worth, and that on the moves from each state. It
is the weight that BIC assumes, and costs the fitted data at most a nat for each state."""
NEVER_LEFT = 1e-3
"""A fit that expects fewer departures from a state, in all its items, is on its way to none."""

# The choice of a path
SECONDS_PER_STEP = 20e-6
"""For an item in the plain forward-backward, whatever the number of states."""
SECONDS_PER_CELL = 15e-9
"""For an item and three states in the scan."""
USUAL_PASSES = 100
"""The iterations that a fit is taken to need."""

# The search for a start
BLOCK = 100
"""A long series is searched on blocks of so many items, which are spread evenly over it."""
ODD_BLOCKS = 0.2
"""Up to this share more of them are added, from those that the fit to the others does not suit."""
STRETCHES = (5, 0.2)
"""A start from stretches of the series uses from so many items up to this share of them, so that
some stretch lies within one visit to a regime, however long visits are."""
PSEUDO_COUNT = 0.1
"""Of each transition in a start, so that none is impossible."""
RANDOM_CHAIN = 0.5
"""The Dirichlet weight of a random start's transitions. Jeffreys' prior favours a few moves."""
BLUR = 1e-3
"""The share of each distribution that is spread evenly before the last run. EM cannot bring back a
probability that the search has driven to 0."""
COMPARING_RUN = (20, 1e-6)
"""``max_iter`` and ``tol`` of the runs over a long series that compare numbers of states."""
