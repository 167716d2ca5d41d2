"""Writing and reading a document. Only the format's types, and the caller's, are built."""

import enum
import json
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass, field
from typing import Any, NamedTuple, NoReturn, TypeVar, cast, get_origin

import numpy as np
from returns.result import Result

from fmodel.core import fallible, show
from fmodel.core._support import read_only
from fmodel.models.statistics import Statistic
from fmodel.storage._checks import check
from fmodel.storage._fields import (
    StorageError,
    builder,
    classes_in,
    conforms,
    field_names,
    is_ours,
    is_storable,
    name_of,
    result_types,
    type_name,
)
from fmodel.storage._plain import MOST_DIGITS, PLAIN, Recipe, taken_apart
from fmodel.storage._records import NAMES, RECORDS

T = TypeVar("T")

VERSION = 3
MOST_DEPTH = 60


class _Place(NamedTuple):
    path: tuple[str, ...] = ()
    model: tuple[str, ...] | None = None
    """The path of the outermost model that this is inside."""
    exactly: bool = False
    """Whether this is inside what format 1 lacked, where arrays and lists keep their types."""

    def at(self, step: str, exactly: bool) -> "_Place":
        if len(self.path) + 1 >= MOST_DEPTH:
            raise StorageError(f"cannot store a value that is nested more than {MOST_DEPTH} deep")
        return _Place((*self.path, step), self.model, exactly)


@dataclass
class Encoder:
    """It turns values into JSON's own, and notes what they held."""

    version: int = 1
    """The first version of the format that can hold them."""
    supplied: dict[str, object] = field(default_factory=dict)
    """The parts of models that are not data, such as a user's functions, by their place."""
    classes: set[type] = field(default_factory=set)
    """The user's own records and enums."""
    _first_places: dict[int, _Place] = field(default_factory=dict)
    """Where each supplied object first stood, since a result may hold its model's parts again."""

    def encode(self, value: Any, place: _Place) -> object:
        bare = isinstance(value, np.generic) or (
            isinstance(value, np.ndarray) and not place.exactly
        )
        if bare and value.dtype.kind in "fiubU":
            value = tuple(np.asarray(value)) if value.ndim else value.item()
        if _is_json(value):
            return value
        if type(value) is tuple:
            return [
                x if _is_json(x) else self.encode(x, place.at(f"[{i}]", place.exactly))
                for i, x in enumerate(value)
            ]
        if type(value) is int and value.bit_length() > 4 * MOST_DIGITS:
            raise StorageError(f"cannot store an integer of more than {4 * MOST_DIGITS:,} bits")
        if place.model is None and callable(getattr(value, "ss", None)):
            place = place._replace(model=place.path)
        name, fields = self._taken_apart(value, place)
        recipe, data = _RECIPES[name], dict[str, object](type=name)
        self.version = max(self.version, recipe.since)
        for key, x in fields.items():
            since, default = recipe.optional.get(key, (recipe.since, MISSING))
            if not _same(x, default):
                self.version = max(self.version, since)
                exactly = since > 1 or (place.exactly and name in PLAIN)
                data[key] = self.encode(x, place.at(f"/{name}.{key}", exactly))
        return data

    def _taken_apart(self, value: Any, place: _Place) -> tuple[str, Mapping[str, object]]:
        """A stored name and fields."""
        kind = type(value)
        if kind in NAMES:
            value = value._simplest() if isinstance(value, Statistic) else value
            return NAMES[kind], {key: getattr(value, key) for key in RECORDS[NAMES[kind]].fields}
        if kind in self.classes or (not is_ours(kind) and is_storable(kind)):
            self.classes.add(kind)
            if isinstance(value, enum.Enum):
                return "Member", {"of": kind.__name__, "name": value.name}
            fields = {name: getattr(value, name) for name in field_names(kind)}
            return "Instance", {"of": kind.__name__, "fields": fields}
        if plain := taken_apart(value, place.exactly):
            return plain
        if place.model is None:
            raise _refusal(value)
        self.supplied["".join(place.path)] = value
        first = self._first_places.setdefault(id(value), place)
        path = "".join(place.path if place.model == first.model else first.path)
        return "Supplied", {"place": path, "name": getattr(value, "__name__", kind.__name__)}


def _is_json(value: Any) -> bool:
    kind = type(value)
    if kind is int:
        return bool(abs(value) <= 2**53)  # other readers of JSON would round a larger one
    return math.isfinite(value) if kind is float else value is None or kind in (bool, str)


def _same(value: object, default: object) -> bool:
    return value is default or (type(value) is type(default) and (value == default) is True)


def _refusal(value: object) -> StorageError:
    kind = type(value).__name__
    if isinstance(value, Result):
        return StorageError("cannot store a Result; take the value out with run(...)")
    if is_ours(type(value)) and hasattr(value, "get_params"):
        return StorageError(f"cannot store a {kind}; store its tree_, forest_, mixture_ or rules_")
    if isinstance(value, tuple | list):
        return StorageError(f"cannot store a {kind} as such; store tuple(value)")
    return StorageError(
        f"cannot store the {kind} {show(value)}; the format holds models, statistics, thetas and "
        "what was learned, frozen dataclasses and named tuples, and tuples and mappings of "
        "numbers, text and dates"
    )


def dumps(value: object) -> str:
    """A model, a statistic, a theta or a learned result as JSON, which later releases will load.

    Your own functions are not stored: ``loads`` takes them from the model that you pass it. A value
    that ``loads`` would refuse raises a ``StorageError`` here.

    >>> dumps(0.25)
    '{"format": "fmodel", "version": 1, "value": 0.25}'
    """
    encoder = Encoder()
    data = encoder.encode(value, _Place())
    try:
        Decoder(encoder.supplied, encoder.classes).decode(data)
    except StorageError as error:
        raise StorageError(f"cannot store this, since it would not load: {error}") from error
    return json.dumps({"format": "fmodel", "version": encoder.version, "value": data})


@fallible
def loads(
    text: str | bytes, kind: type[T], *, model: object = None, types: Iterable[type] = ()
) -> T:
    """The value that ``dumps`` wrote, if it is of this kind. It equals the one that was stored.

    Args:
        text: What ``dumps`` returned.
        kind: The type that you expect, such as ``Tree`` or ``tuple[Moments, PoissonSums]``.
        model: If the stored model holds functions of yours, the same model built again. Only its
            functions and classes are used; its options and calibration come from the text.
        types: Your own frozen dataclasses, named tuples and enums that the value holds. Those that
            ``kind`` or ``model`` mentions need not be listed, nor those that the model's functions
            are annotated to return.

    >>> from fmodel import run
    >>> from fmodel.models import Gaussian, Moments
    >>> run(loads(dumps(Gaussian().ss([1, 3])), Moments))
    Moments(n=2, mean=2.0, sd=1.0)
    """
    given = Encoder()
    given.encode(model, _Place())
    listed = [types] if isinstance(types, type) else types
    returned = result_types([*given.supplied.values(), *given.classes])
    classes = classes_in([kind, *listed, *given.classes, *returned], ours=False)
    value = Decoder(given.supplied, classes).decode(_contents(_parsed(text)))
    plain = get_origin(kind) or kind
    if plain is np.ndarray and conforms(value, tuple[float, ...] | tuple[tuple[float, ...], ...]):
        with suppress(ValueError, OverflowError):  # ragged, or past the doubles
            return cast(T, read_only(value, np.float64))
    if not conforms(value, kind):
        raise StorageError(f"the text holds a {type_name(value)}, not a {name_of(kind)}")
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


@dataclass(frozen=True)
class Decoder:
    """What the caller gave: the parts of a model that are not data, by place, and some classes."""

    supplied: Mapping[str, object]
    classes: Iterable[type]

    def decode(self, data: object, where: str = "value", depth: int = 0) -> Any:
        """The value at the place ``where`` of a document."""
        if depth >= MOST_DEPTH:
            raise StorageError(f"the value is nested more than {MOST_DEPTH} deep")
        if isinstance(data, list):
            return tuple(
                self.decode(x, f"{where}[{i}]", depth + 1) if isinstance(x, list | dict) else x
                for i, x in enumerate(data)
            )
        if not isinstance(data, dict):
            return data
        name = data.get("type")
        if not isinstance(name, str):
            raise StorageError(f'{where} has no "type"')
        if (recipe := _RECIPES.get(name)) is None:
            raise StorageError(f"{where} has the unknown type {show(name)}")
        given = [key for key in data if key != "type"]
        if not recipe.fields.keys() - recipe.optional <= set(given) <= recipe.fields.keys():
            wanted = list(recipe.fields)
            raise StorageError(f"{where}, a {name}, needs the fields {wanted}, not {show(given)}")
        fields = {key: self.decode(data[key], f"{where}.{key}", depth + 1) for key in given}
        for key, value in fields.items():
            if not conforms(value, kind := recipe.fields[key]):
                raise StorageError(
                    f"{where}.{key} must be of type {name_of(kind)}, not {type_name(value)}"
                )
        try:
            built = recipe.build(self, **fields) if name in _USERS else recipe.build(**fields)
            check(built)
        except StorageError:
            raise
        except Exception as error:  # damaged fields can trip a constructor in any way
            raise StorageError(f"{where} is not a valid {name}: {error}") from error
        return built

    def _part(self, place: str, name: str) -> object:
        """The caller's model stands somewhere inside the value, so its places are the ends."""
        ends = [own for own in self.supplied if place.endswith(own)]
        if not ends:
            fault = "model= has no such part" if self.supplied else "no code is stored"
            raise StorageError(
                f"the model holds {show(name)} at {place or 'its top'}, and {fault}; "
                "build the model as it was, and pass it as loads(text, kind, model=...)"
            )
        return self.supplied[max(ends, key=len)]

    def _class(self, name: str) -> Any:
        named = {kind for kind in self.classes if kind.__name__ == name}
        if len(named) > 1:
            raise StorageError(f"two classes are named {show(name)}; rename one")
        if not named:
            raise StorageError(
                f"the text holds an instance of your class {show(name)}; pass that class in "
                "loads(text, kind, types=[...]), or if it is a model, the model as model="
            )
        return named.pop()

    def _instance(self, of: str, fields: Mapping[str, object]) -> object:
        kind = self._class(of)
        if unknown := fields.keys() - set(field_names(kind)):
            raise ValueError(f"{of} has no field {show(min(unknown))}")
        value = builder(kind)(**fields)
        if not isinstance(value, tuple):  # a constructor that converts must not do so twice
            for name, stored in fields.items():
                if type(getattr(value, name)) is type(stored):
                    object.__setattr__(value, name, stored)
        return value

    def _member(self, of: str, name: str) -> enum.Enum:
        member: enum.Enum = self._class(of).__members__[name]
        return member


_USERS = {  # what only the caller can give, so that a Decoder builds it
    "Supplied": Recipe({"place": str, "name": str}, Decoder._part),
    "Instance": Recipe({"of": str, "fields": Mapping[str, object]}, Decoder._instance),
    "Member": Recipe({"of": str, "name": str}, Decoder._member),
}
_RECIPES = {**PLAIN, **RECORDS, **_USERS}
