"""The tuned constants of mixtures, each with its reason. Hidden Markov models share them."""

MOST_COMPONENTS = 1000
"""The limit. The search takes time in proportion to the square of this number, or more."""

# EM

NEGLIGIBLE = 1e-10
"""A component that holds less of an item than this is not estimated again."""
ROUNDING_LOSS = 1e-13
"""In nats per item. An iteration that loses no more than this has only met rounding error."""

# The search for a start

SHORT_RUN = (8, 1e-4)
"""``max_iter`` and ``tol`` for every start: enough to tell the promising ones from the rest."""
LONG_RUN = (100, 3e-6)
"""The same for the best few starts: enough to rank fits that differ by a nat or so."""
FINALISTS = 3
"""How many starts get a long run."""
TIE = 0.01
"""In nats. Of fits this close the first wins, so that rounding errors decide nothing."""
WORTH_EXCHANGING = 0.5
"""In nats. A smaller gain from moving a component is the same fit, converged a little further."""
SEED_WEIGHT = 4.0
"""A seed item outweighs all the others by this factor, so that its theta is near it but broad."""
TRACE = 0.1
"""The items' worth of all the data that each initial cluster gets, so that it rules nothing out."""
LLOYD_ITERATIONS = 5
"""Of k-means. Most of its gain comes in the first few, and EM does the rest."""
TWO_HUMPS = 0.85
"""The share of a column's variance that lies between its sides. A uniform column has 0.75."""
WIDEST_SPACING = (0.9, 4.0)
"""In a start, a spacing between a column's values counts for at most the one at this quantile,
times their number, times this factor. Beside Gaussian values that is about 50 sds."""
FEW_FAR = 0.1
"""Values that such spacings cut off do not set their column's scale, if their share is less."""
ITEMS_PER_PARAMETER = 5
"""The sample that is searched grows to this size, so that it can support every component."""

# Fits within other learners

QUICK_RUNS = (1, 1e-5), (30, 1e-5)
"""For ``mixture_of``: ``max_iter`` and ``tol`` of every start, and then of the best."""
QUICK_TRACE = 0.01
"""Less than ``TRACE``, since a single iteration has no time to shed it."""
FEW_ITEMS = 12
"""So few items have many local maxima and are cheap, so every way to cut them is a start too."""
CLASS_RUN = (200, 1e-8)
"""``max_iter`` and ``tol`` for a classifier's class, if its rows lack cells."""

# Prediction

RULED_OUT = -1e6
"""The log-probability that stands for 0, where every component rules an item out."""

# The number of components

PATIENCE = 2
"""How many sizes are tried past the best so far."""
COMPARING_RUN = (100, 1e-6)
"""``max_iter`` and ``tol`` on all the data, for a size whose start was found on a sample."""

# Missing values

MANY_SKIPPED = 0.1
"""Past this share of rows that are dropped for a missing cell, the fit may well be biased."""

# The path

USUAL_SIZE = 4
"""The number of components that is assumed before the criterion has chosen."""
USUAL_ITERATIONS = (30, 100)
"""Assumed of the last run and of the search, to judge whether compiled code would pay."""
SECONDS_PER_CELL = 8e-9
"""What NumPy takes in one iteration for one item, component and dimension."""
MOST_DIMENSIONS = 32
"""Past this, matrix products beat the kernels' loops."""

# The kd-tree

LEAF = 8
"""A node of no more points than this is not split: its points are taken one by one."""
NARROW = 0.1
"""A box whose radius is more than this many of a component's sds is held to a tolerance that is
stricter in proportion, since an error of responsibility moves the component by that radius."""
