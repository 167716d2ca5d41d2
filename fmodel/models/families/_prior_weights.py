"""How strong the built-in priors are. Each is centred on the data that the model was calibrated on.

None has units, so no answer depends on the units of the data.
"""

ITEMS = 2.0
"""The imaginary items that make up a prior."""
CLASS_ITEMS = 0.5
"""The same for classes: the Dirichlet's total weight. With more, a tree will not part a few rows of
two classes, and it underfits when there are many."""
ROOT_SHARE = 0.1
"""The share of a discrete prior that stays as calibration left it, however often it is centred
anew, so that an outcome that a node's ancestors lacked keeps a fair probability."""
MEAN_WEIGHT = 0.5
"""The items that a Gaussian prior is worth about the mean."""
VARIANCE_WEIGHT = 8.0
"""The items that a Gaussian prior is worth about the variance. With fewer, the 95% intervals of a
tree's small leaves cover less than 90% of new rows."""
RATE_SHAPE = 1.0
"""The shape of the gamma prior on a rate of counts, which is the events that it is worth."""
