"""The endgames of tic-tac-toe, generated from the rules."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from fmodel.core import Bools
from fmodel.core._support import ArrayValue, read_only

_LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
_SQUARES = tuple(column + row for row, column in product("123", "abc"))


@dataclass(frozen=True, eq=False)
class TicTacToe(ArrayValue):
    """One row a board. The squares run from ``a1`` to ``c3``, row by row."""

    points: Bools
    """Nine bits a board: whether x is on each square."""
    wins: Bools
    """Whether x has won."""
    names: tuple[str, ...]
    """The name of each square."""
    boards: tuple[str, ...]
    """Each board as nine of ``x``, ``o`` and ``.``."""


def _has_won(board: str, player: str) -> bool:
    return any(board[a] == board[b] == board[c] == player for a, b, c in _LINES)


def _endgames() -> list[str]:
    ended: set[str] = set()
    playing = {"." * 9}
    for player in "xoxoxoxox":
        moved = {b[:i] + player + b[i + 1 :] for b in playing for i in range(9) if b[i] == "."}
        playing = {board for board in moved if "." in board and not _has_won(board, player)}
        ended |= moved - playing
    return sorted(ended)


@cache
def tic_tac_toe() -> TicTacToe:
    """The 958 boards on which a game that x began can end. "x has won" is a 3-DNF of eight terms.

    Generated here from the rules. David W. Aha first posed it as a learning problem, in the UCI
    Machine Learning Repository.

    >>> game = tic_tac_toe()
    >>> game.points.shape, int(game.wins.sum())
    ((958, 9), 626)
    """
    boards = _endgames()
    points = read_only([[square == "x" for square in board] for board in boards], np.bool_)
    wins = read_only([_has_won(board, "x") for board in boards], np.bool_)
    return TicTacToe(points, wins, _SQUARES, tuple(boards))
