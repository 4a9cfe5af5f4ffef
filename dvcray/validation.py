"""Builds a typed value from users' data, or says where it is wrong."""

import dataclasses
import difflib
import re
import typing
from collections.abc import Iterator
from typing import Any, TypeVar

import pydantic

from dvcray.errors import InputError

T = TypeVar("T")


def validate(kind: type[T], values: Any, source: str) -> T:
    """`values` as a `kind`. `source` names where they came from, for the message."""
    try:
        return pydantic.TypeAdapter(kind).validate_python(values)
    except pydantic.ValidationError as error:
        problems = "; ".join(_describe(kind, problem) for problem in error.errors()[:3])
        raise InputError(f"{source}: {problems}") from None


def _describe(kind: type, problem: Any) -> str:
    # A part in angle brackets says which member of a union was meant. It is not a key.
    is_unknown = problem["type"] == "unexpected_keyword_argument"
    parts = [str(part) for part in problem["loc"]]
    tags = [part for part in parts[: len(parts) - is_unknown] if re.fullmatch("<.*>", part)]
    key = ".".join(part for part in parts if part not in tags)
    if is_unknown:
        others = [each for each in _keys(kind, tags) if each != key]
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
    """The name and its initials, as `lr` for `learning_rate`."""
    return name, "".join(word[0] for word in name.split("_"))


def _keys(kind: Any, tags: list[str]) -> Iterator[str]:
    """Every dotted key of a dataclass. Of a union's members, a tagged one stands alone."""
    members = typing.get_args(kind)
    tagged = [each for each in members if f"<{getattr(each, 'kind', '')}>" in tags]
    for member in tagged or members:
        yield from _keys(member, tags)
    if not dataclasses.is_dataclass(kind):
        return
    hints = typing.get_type_hints(kind)
    for field in dataclasses.fields(kind):
        yield field.name
        yield from (f"{field.name}.{key}" for key in _keys(hints[field.name], tags))
