"""The compiled Markov chain over lists of rules. Importing this loads numba."""

from fmodel.pu._sampler._chain import advance, insert, tally

__all__ = ["advance", "insert", "tally"]
