"""Any theta, a user's too, taken apart to be shown: on one line, or as named parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass

import numpy as np

from fmodel.core._display._tables import cell

_MOST_SHOWN = 12  # of the entries of one array or mapping


def _named_parts(theta: object) -> Mapping[object, object] | None:
    if is_dataclass(theta) and not isinstance(theta, type):
        return {f.name: getattr(theta, f.name) for f in fields(theta) if f.repr}
    if isinstance(theta, tuple) and (names := getattr(theta, "_fields", None)):
        return dict(zip(names, theta, strict=True))
    return theta if isinstance(theta, Mapping) else None


def brief(theta: object, nested: bool = False) -> str:
    """A theta on one line, with its numbers to four digits.

    >>> brief(({"a": 1 / 3, "b": 2 / 3}, np.array([1.5, 2])))
    '(a: 0.3333, b: 0.6667), (1.5, 2)'
    """
    if isinstance(theta, np.ndarray):
        return brief(theta.tolist(), nested)
    if (named := _named_parts(theta)) is not None:
        texts = [f"{name}: {brief(part, True)}" for name, part in named.items()]
    elif isinstance(theta, tuple | list):
        texts = [brief(part, True) for part in theta]
    else:
        return cell(theta)
    text = ", ".join(texts if len(texts) <= _MOST_SHOWN else [*texts[: _MOST_SHOWN - 1], "..."])
    return f"({text})" if nested else text


def parameters(theta: object, path: str = "") -> Iterator[tuple[str, object]]:
    """The named parts of a theta. Those of a record, a mapping or a tuple stand apart.

    >>> dict(parameters(({"a": 0.25}, 3.0)))
    {'0.a': 0.25, '1': 3.0}
    """
    named = _named_parts(theta)
    if named is None and isinstance(theta, tuple):
        named = dict(enumerate(theta))
    if named is None:
        yield from [] if theta is None else [(path or "theta", theta)]
        return
    for name, part in named.items():
        yield from parameters(part, f"{path}.{name}" if path else str(name))


def named_parameters(
    model: object, theta: object, columns: Sequence[str] = ()
) -> Iterator[tuple[str, object]]:
    """``parameters``, under the names of the data's columns if it has any and the model can."""
    named = getattr(model, "_named", None)
    positional = list(columns) == [str(j) for j in range(len(columns))]
    width = getattr(model, "width", None)
    if named is None or positional or width != len(columns):
        return parameters(theta)
    try:
        return iter(list(named(theta, tuple(columns))))
    except (AttributeError, TypeError, ValueError):  # an estimator may give a theta of its own
        return parameters(theta)


def named_brief(model: object, theta: object, columns: Sequence[str] = ()) -> str:
    """``brief``, with the names of ``named_parameters`` where they differ."""
    named = dict(named_parameters(model, theta, columns))
    return brief(theta if list(named) == [name for name, _ in parameters(theta)] else named)
