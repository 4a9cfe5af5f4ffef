"""Builds a typed value from users' data, or says where it is wrong."""

import dataclasses
import difflib
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import pydantic
from pydantic_core import core_schema

from dvcray.errors import InputError

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class ChosenBy:
    """Annotates a field whose class depends on its value, and may come from another package."""

    class_of: Callable[[Any], type]
    """Raises ValueError for a value that names no class."""

    def __get_pydantic_core_schema__(self, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda value: _adapter(self.class_of(value)).validate_python(value)
        )


def validate(kind: type[T], values: Any, source: str) -> T:
    """Builds a `kind` from `values`. `source` names where they came from, for the message."""
    try:
        return typing.cast(T, _adapter(kind).validate_python(values))
    except pydantic.ValidationError as error:
        problems = "; ".join(_describe(kind, values, each) for each in error.errors()[:3])
        raise InputError(f"{source}: {problems}") from None


def as_stored(value: Any) -> Any:
    """Turns a dataclass into plain values, under the aliases that `validate` reads."""
    return _adapter(type(value)).dump_python(value, by_alias=True)


_adapter: Callable[[type], pydantic.TypeAdapter[Any]] = cache(pydantic.TypeAdapter)


def _describe(kind: type, values: Any, problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "unexpected_keyword_argument":
        others = [each for each in _keys(kind, values) if each != key]
        return f"unknown key '{key}'{_suggestion(key, others)}"
    if problem["type"] == "missing":
        return f"'{key}' is missing"
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    return f"{key}: {problem['msg']}, not {problem['input']!r:.60}".removeprefix(": ")


def _suggestion(key: str, valid: list[str]) -> str:
    leaf = key.rpartition(".")[2]
    misplaced = [known for known in valid if leaf in _spellings(known.rpartition(".")[2])]
    if "." not in key and misplaced:
        misplaced = [min(misplaced, key=lambda known: known.count("."))]
    nearest = difflib.get_close_matches(key, misplaced or valid, n=1, cutoff=0)
    return f" (did you mean '{nearest[0]}'?)" if nearest else ""


def _spellings(name: str) -> tuple[str, str]:
    """Gives a name and its initials, as `lr` for `learning_rate`."""
    return name, "".join(word[0] for word in name.split("_"))


def _keys(kind: Any, values: Any) -> Iterator[str]:
    """Lists every dotted key that a dataclass takes, given these values."""
    for member in typing.get_args(kind):
        with suppress(ValueError):
            chosen = member.class_of(values or {}) if isinstance(member, ChosenBy) else member
            yield from _keys(chosen, values)
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return
    hints = typing.get_type_hints(kind, include_extras=True)
    for field in dataclasses.fields(kind):
        own = values.get(field.name) if isinstance(values, dict) else None
        yield field.name
        yield from (f"{field.name}.{key}" for key in _keys(hints[field.name], own))
