"""The tuned constants of trees, with their reasons. The priors' own stand with the families."""

import math

BRANCH = math.log(2)
"""The nats to say that a node is a branch."""
RECENTRING = 6.0
"""The nats to centre a node's prior on its own rows, which is about the price of a split. Without
that way out, the prior from a parent that spans a huge step would swamp the node."""
CREDIT = 0.3
"""A node that its inherited prior suits badly has just been split off with good reason, and more
structure is likely. So the misfit pays up to this share of the price of its own split. With more,
noise beside a real step is split more often than under ``Bic()``."""

SPREAD_ROWS = 3
"""Under ``Evidence()``, the default for the fewest rows in a leaf that may fit a spread."""

ROBUST_ROWS = 12
"""If the model does not fit, leaves of at least so many rows are tried too. In smaller ones an
outlier spoils the mean of its neighbours."""

ALL_SUBSETS = 8
"""Up to so many categories in a node, every set of them is tried: 127 sets."""

FEW_ROWS = 256
FEW_CUTS = math.log(8)
COSTLY_LOSS = 3
"""A small node cannot gain enough to pay for several costly splits. So below ``FEW_ROWS``, a loss
on a cut that takes more than ``FEW_CUTS`` nats to state uses up this much of the look-ahead."""
FITTED_LOSS = 3
"""So does every loss under a model that needs a numerical fit for each node."""

DOUBTED_LEVELS = 3
LUCKY = 20.0
"""Near the root, pairs of features are tried even if a split pays. It may pay by luck, unless it
gains ``LUCKY`` times its price. A model of numbers can understate the noise, so there it must also
gain that many times what the median feature does."""
PAIR_ROWS = 32
PAIR_CELL = 4
PAIR_MARGIN = 2.0
"""``Evidence()`` grows many small nodes, in which pairs seem to interact by chance. So there a node
needs ``PAIR_ROWS`` rows, and as many again for each loss above it; each cell needs ``PAIR_CELL``;
and the interaction must be ``PAIR_MARGIN`` times the greedy split's gain or price, since it has
three splits to repay."""
PAIR_TESTS = 256
"""The most rough tests that are paired. The time grows with its square."""
PAIR_CATEGORIES = 3
"""So many of a feature's commonest categories serve as rough tests."""

STRAYS = 0.5
"""A new row in a leaf of n rows is taken to be like any row of the table, and not like the leaf's,
with a probability of ``STRAYS / (n + 1)``. It is Jeffreys' estimate of what n rows never showed.
Without it, one stray row in a leaf of tied values can outweigh all that the tree gains."""

SKIPPED_SHARE = 0.2
"""To skip more than this share of the rows, though they have cells, deserves a warning."""
