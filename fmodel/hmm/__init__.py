"""Hidden Markov models over any family, for regimes that come back."""

from fmodel.hmm._fit import fit_hmm
from fmodel.hmm._hmm import Hmm

__all__ = ["Hmm", "fit_hmm"]
