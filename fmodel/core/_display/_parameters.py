"""Any theta, a user's too, on one line."""

from collections.abc import Sequence

import numpy as np

from fmodel.core._description import named_parameters, named_parts, parameters
from fmodel.core._display._tables import cell

_MOST_SHOWN = 12  # of the entries of one array or mapping


def brief(theta: object, nested: bool = False) -> str:
    """A theta on one line, with its numbers to four digits.

    >>> brief(({"a": 1 / 3, "b": 2 / 3}, np.array([1.5, 2])))
    '(a: 0.3333, b: 0.6667), (1.5, 2)'
    """
    if isinstance(theta, np.ndarray):
        return brief(theta.tolist(), nested)
    if (named := named_parts(theta)) is not None:
        texts = [f"{name}: {brief(part, True)}" for name, part in named.items()]
    elif isinstance(theta, tuple | list):
        texts = [brief(part, True) for part in theta]
    else:
        return cell(theta)
    text = ", ".join(texts if len(texts) <= _MOST_SHOWN else [*texts[: _MOST_SHOWN - 1], "..."])
    return f"({text})" if nested else text


def named_brief(model: object, theta: object, columns: Sequence[str] = ()) -> str:
    """``brief``, with the names of ``named_parameters`` where they differ."""
    named = dict(named_parameters(model, theta, columns))
    return brief(theta if list(named) == [name for name, _ in parameters(theta)] else named)
