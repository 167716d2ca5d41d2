"""How strong the built-in priors are. Each is centred on the data that the model was calibrated on.

None has units, so no answer depends on the units of the data.
"""

ITEMS = 1.0
"""The imaginary items that make up a prior. For classes it is the Dirichlet's total weight."""
ROOT_SHARE = 0.3
"""The share of a discrete prior that stays as calibration left it, however often it is centred
anew, so that an outcome that a node's ancestors lacked keeps a fair probability."""
MEAN_WEIGHT = 0.5
"""The items that a Gaussian prior is worth about the mean."""
VARIANCE_WEIGHT = 8.0
"""The items that a Gaussian prior is worth about the variance."""
RATE_SHAPE = 1.0
"""The shape of the gamma prior on a rate of counts, which is the events that it is worth."""
