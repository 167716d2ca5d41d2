"""From a value to plain JSON data."""

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from returns.result import Result

from fmodel.core import show
from fmodel.models.statistics import Statistic
from fmodel.storage._fields import StorageError, field_names, is_ours, is_record
from fmodel.storage._plain import MOST_DIGITS, PLAIN_SINCE_1, taken_apart
from fmodel.storage._records import LATER_DEFAULTS, NAMES, NEW_DEFAULTS, NEW_RECORDS, RECORDS

MOST_DEPTH = 60


@dataclass
class Findings:
    """What a value turned out to hold."""

    version: int = 1
    """The first version of the format that can hold it."""
    supplied: dict[str, object] = field(default_factory=dict)
    """The parts of models that are not data, such as a user's functions, by their place."""
    classes: list[type] = field(default_factory=list)
    """The user's own records and enums."""


@dataclass(frozen=True)
class _Place:
    findings: Findings
    path: str = ""
    depth: int = 0
    in_model: bool = False
    exactly: bool = False
    """Whether this is inside what format 1 lacked, where arrays and lists keep their types."""

    def at(self, step: str, exactly: bool) -> "_Place":
        if self.depth + 1 >= MOST_DEPTH:
            raise StorageError(f"cannot store a value that is nested more than {MOST_DEPTH} deep")
        return _Place(self.findings, self.path + step, self.depth + 1, self.in_model, exactly)


def encode(value: object) -> tuple[object, Findings]:
    findings = Findings()
    return _encoded(value, _Place(findings)), findings


def _is_json(value: Any) -> bool:
    kind = type(value)
    if kind is int:
        return bool(abs(value) <= 2**53)  # other readers of JSON would round a larger one
    return math.isfinite(value) if kind is float else value is None or kind in (bool, str)


def _encoded(value: Any, place: _Place) -> object:
    bare = isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not place.exactly)
    if bare and value.dtype.kind in "fiubU":
        value = tuple(np.asarray(value)) if value.ndim else value.item()
    if _is_json(value):
        return value
    if type(value) is tuple:
        return [
            x if _is_json(x) else _encoded(x, place.at(f"[{i}]", place.exactly))
            for i, x in enumerate(value)
        ]
    if type(value) is int and value.bit_length() > 4 * MOST_DIGITS:
        raise StorageError(f"cannot store an integer of more than {4 * MOST_DIGITS:,} bits")
    if callable(getattr(value, "ss", None)) and not place.in_model:
        place = replace(place, in_model=True)
    if type(value) in NAMES:
        return _record(value, NAMES[type(value)], place)
    if apart := _users(value, place.findings) or taken_apart(value, place.exactly):
        name, fields = apart
        old = name in PLAIN_SINCE_1
        return _object(name, fields, place, exactly=place.exactly or not old, old=old)
    if not place.in_model:
        raise _refusal(value)
    place.findings.supplied[place.path] = value
    fields = {"place": place.path, "name": getattr(value, "__name__", type(value).__name__)}
    return _object("Supplied", fields, place, exactly=True, old=False)


def _object(
    name: str, fields: Mapping[str, object], place: _Place, *, exactly: bool, old: bool
) -> dict[str, object]:
    if not old:
        place.findings.version = max(place.findings.version, 2)
    parts = {key: _encoded(x, place.at(f"/{name}.{key}", exactly)) for key, x in fields.items()}
    return {"type": name, **parts}


def _record(value: Any, name: str, place: _Place) -> object:
    """A field that a record gained later is left out while it has its default."""
    value = value._simplest() if isinstance(value, Statistic) else value
    fields = {key: getattr(value, key) for key in RECORDS[name].fields}
    new = NEW_DEFAULTS.get(name, {})
    unused = [key for key, default in new.items() if _same(fields[key], default)]
    if name in NEW_RECORDS or len(unused) < len(new):
        place.findings.version = 3
    if name not in LATER_DEFAULTS:
        fields = {key: x for key, x in fields.items() if key not in unused}
        return _object(name, fields, place, exactly=True, old=False)
    later = {key: fields.pop(key) for key in LATER_DEFAULTS[name]}
    later = {key: x for key, x in later.items() if not _same(x, LATER_DEFAULTS[name][key])}
    first = _object(name, fields, place, exactly=False, old=True)
    return first | _object(name, later, place, exactly=True, old=not later)


def _same(value: object, default: object) -> bool:
    return value is default or (type(value) is type(default) and (value == default) is True)


def _users(value: Any, findings: Findings) -> tuple[str, Mapping[str, object]] | None:
    """A user's own enum, frozen dataclass or named tuple."""
    kind = type(value)
    if kind not in findings.classes:
        if is_ours(kind) or not (is_record(kind) or isinstance(value, enum.Enum)):
            return None
        findings.classes.append(kind)
    if isinstance(value, enum.Enum):
        return "Member", {"of": kind.__name__, "name": value.name}
    fields = {name: getattr(value, name) for name in field_names(kind)}
    return "Instance", {"of": kind.__name__, "fields": fields}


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
