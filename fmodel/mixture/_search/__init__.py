"""Where EM starts, and with how many components. Hidden Markov models search in the same way."""

from fmodel.mixture._search._search import (
    Candidate as Candidate,
    Latent as Latent,
    StartSearch as StartSearch,
    quick_fit as quick_fit,
)
from fmodel.mixture._search._size import (
    choose_size as choose_size,
    criterion_cost as criterion_cost,
    probabilities_cost as probabilities_cost,
)
