"""Small real data sets for the tour, the manual and first experiments. Each names its source."""

from fmodel.datasets._data import Nile, TicTacToe, nile, penguins, tic_tac_toe

__all__ = ["Nile", "TicTacToe", "nile", "penguins", "tic_tac_toe"]
