"""Where EM starts, and with how many components. Hidden Markov models search in the same way."""

from fmodel.mixture._search._search import (
    Candidate as Candidate,
    StartSearch as StartSearch,
    quick_fit as quick_fit,
)
from fmodel.mixture._search._size import (
    choose_size as choose_size,
    criterion_cost as criterion_cost,
)
from fmodel.mixture._search._starts import with_rare_group as with_rare_group
from fmodel.mixture._search._ties import Ties as Ties
