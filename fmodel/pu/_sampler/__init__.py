"""The compiled Markov chain over lists of rules. Importing this loads numba."""

from fmodel.pu._sampler._chain import advance, current_covers, current_list, start_chain

__all__ = ["advance", "current_covers", "current_list", "start_chain"]
