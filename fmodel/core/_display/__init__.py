"""Small tables as aligned text and as HTML, and thetas by name. Users' text stays text."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from numbers import Number
from typing import Any, TypeVar

import numpy as np

from fmodel.core._description import describe, named_parts, parameters as parameters, width_of

T = TypeVar("T")
Lines = Sequence[Sequence[object]]


def cell(value: object) -> str:
    """A value on one line: floats to four digits, None as a blank, control characters escaped."""
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _numeric(value: object) -> bool:
    """Numbers stand to the right, and so do numbers that the caller has already formatted."""
    if isinstance(value, str):
        return not value.strip("0123456789+-.,%e")
    return value is None or isinstance(value, Number)


def _to_the_right(header: Sequence[str], lines: Lines) -> list[bool]:
    return [all(_numeric(line[j]) for line in lines) for j in range(len(header))]


def text_table(header: Sequence[str], lines: Lines) -> str:
    """Columns of text under a header.

    >>> print(text_table(["town", "share"], [["Lille", 0.25], ["Clayton", 0.125]]))
    town     share
    Lille     0.25
    Clayton  0.125
    """
    texts = [list(map(cell, line)) for line in [header, *lines]]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    pads = [str.rjust if right else str.ljust for right in _to_the_right(header, lines)]
    return "\n".join(
        "  ".join(pad(x, width) for x, pad, width in zip(line, pads, widths, strict=True)).rstrip()
        for line in texts
    )


def html_table(
    header: Sequence[str], lines: Lines, *, caption: str = "", notes: Iterable[str] = ()
) -> str:
    """The same table for a notebook's ``_repr_html_``, with a paragraph for each note below it."""
    sides = ["right" if right else "left" for right in _to_the_right(header, lines)]

    def row(tag: str, line: Sequence[object]) -> str:
        cells = (
            f'<{tag} style="text-align:{side};white-space:pre-wrap">{escape(cell(x))}</{tag}>'
            for x, side in zip(line, sides, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    title = f"<caption>{escape(caption)}</caption>" if caption else ""
    body = "".join(row("td", line) for line in lines)
    below = "".join(f"<p>{escape(note)}</p>" for note in notes)
    return f"<table>{title}<thead>{row('th', header)}</thead><tbody>{body}</tbody></table>{below}"


class Report(ABC):
    """A value that prints as a title, a table and some notes."""

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _table(self) -> tuple[Sequence[str], Lines]: ...

    def _notes(self) -> Iterable[str]:
        return ()

    def __str__(self) -> str:
        lines = cell(self._title()), text_table(*self._table()), *self._notes()
        return "\n".join(filter(None, lines))

    def _repr_html_(self) -> str:
        return html_table(*self._table(), caption=self._title(), notes=self._notes())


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


def named_parameters(
    model: Any, theta: object, columns: Sequence[str] = ()
) -> Iterator[tuple[str, object]]:
    """``parameters``, under the names of the data's columns if it has any and the model can."""
    positional = list(columns) == [str(j) for j in range(len(columns))]
    if positional or width_of(model) != len(columns):
        return parameters(theta)
    try:
        return iter(list(describe(model).parameters(theta, tuple(columns))))
    except (AttributeError, TypeError, ValueError):  # an estimator may give a theta of its own
        return parameters(theta)


def named_brief(model: object, theta: object, columns: Sequence[str] = ()) -> str:
    """``brief``, with the names of ``named_parameters`` where they differ."""
    named = dict(named_parameters(model, theta, columns))
    return brief(theta if list(named) == [name for name, _ in parameters(theta)] else named)


def with_parameters(record: Mapping[str, T], named: Iterable[tuple[str, T]]) -> dict[str, T]:
    """The record, and then a theta's parameters. One whose name is taken gets a prefix."""
    return {**record, **{f"theta.{name}" if name in record else name: x for name, x in named}}
