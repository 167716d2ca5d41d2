"""The envelope around a stored value: its format and its version."""

import json
from contextlib import suppress
from typing import NoReturn, TypeVar, cast, get_origin

import numpy as np

from fmodel.core import fallible, show
from fmodel.core._support import read_only
from fmodel.storage._codec import MOST_DEPTH, decode, encode
from fmodel.storage._shapes import StorageError, conforms, describe, name_of

T = TypeVar("T")

VERSION = 1


def dumps(value: object) -> str:
    """A statistic, a theta or a rule set as JSON, which every later release will load.

    >>> dumps(0.25)
    '{"format": "fmodel", "version": 1, "value": 0.25}'
    """
    return json.dumps({"format": "fmodel", "version": VERSION, "value": encode(value)})


@fallible
def loads(text: str | bytes, kind: type[T]) -> T:
    """The value that ``dumps`` wrote, if it is of this kind. It equals the one that was stored.

    A product's kind is a tuple, such as ``tuple[Moments, PoissonSums]``.

    >>> from fmodel import run
    >>> from fmodel.models import Gaussian, Moments
    >>> run(loads(dumps(Gaussian().ss([1, 3])), Moments))
    Moments(n=2, mean=2.0, sd=1.0)
    """
    value = decode(_contents(_parsed(text)))
    plain = get_origin(kind) or kind
    if plain is np.ndarray and conforms(value, tuple[float, ...] | tuple[tuple[float, ...], ...]):
        with suppress(ValueError, OverflowError):  # ragged, or past the doubles
            return cast(T, read_only(value, np.float64))
    if not conforms(value, kind):
        raise StorageError(f"the text holds a {describe(value)}, not a {name_of(kind)}")
    return cast(T, dict(value) if plain is dict else value)


def _parsed(text: str | bytes) -> object:
    if not isinstance(text, str | bytes):
        raise StorageError(f"loads needs the text itself, not {show(text)}; read the file first")
    try:
        unmarked = text.removeprefix("\ufeff") if isinstance(text, str) else text
        return json.loads(unmarked, parse_constant=_not_json, object_pairs_hook=_once_each)
    except RecursionError:
        raise StorageError(f"the text is nested more than {MOST_DEPTH} deep") from None
    except ValueError as error:
        raise StorageError(f"the text is cut short, or is not JSON: {error}") from None


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no JSON number")


def _once_each(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return fields


def _contents(document: object) -> object:
    if not isinstance(document, dict) or document.get("format") != "fmodel":
        raise StorageError('the text was not written by fmodel: it has no "format": "fmodel"')
    if type(version := document.get("version")) is not int or version < 1:
        raise StorageError(f"the version must be a whole number from 1, not {show(version)}")
    if version > VERSION:
        raise StorageError(
            f"the text is in the newer version {version} of the format, and this release reads "
            f"up to version {VERSION}; upgrade fmodel"
        )
    if document.keys() != {"format", "version", "value"}:
        raise StorageError(f"expected format, version and value, not {show(list(document))}")
    return document["value"]
