"""Where EM starts, and with how many components. Hidden Markov models search in the same way."""

from fmodel.mixture._search._quick import quick_fit
from fmodel.mixture._search._search import Candidate, Latent, StartSearch
from fmodel.mixture._search._size import choose_size, criterion_cost, probabilities_cost

__all__ = [
    "Candidate",
    "Latent",
    "StartSearch",
    "choose_size",
    "criterion_cost",
    "probabilities_cost",
    "quick_fit",
]
