"""Small real data sets for the tour, the manual and first experiments. Each names its source."""

from fmodel.datasets._recorded import Nile, nile, penguins
from fmodel.datasets._tic_tac_toe import TicTacToe, tic_tac_toe

__all__ = ["Nile", "TicTacToe", "nile", "penguins", "tic_tac_toe"]
