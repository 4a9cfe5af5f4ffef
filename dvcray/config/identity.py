"""Writes out a config for hashing, in a form that adding a key to it does not change.

A run is found again by that hash. The first release hashed every key, so those keys, listed by
class in `released_keys.txt`, always count. Any other key counts only when it is not at its
default, so its default must keep the behaviour that there was without it.
"""

import dataclasses
from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import Any


def stable_dict(value: Any) -> Any:
    """`dataclasses.asdict`, without the later keys that are at their defaults."""
    if dataclasses.is_dataclass(value):
        return {name: stable_dict(item) for name, item in _items(value)}
    return [*map(stable_dict, value)] if isinstance(value, list | tuple) else value


def stable_tuple(value: Any) -> Any:
    """`dataclasses.astuple`, without the later keys that are at their defaults."""
    if dataclasses.is_dataclass(value):
        released = _released_keys(value)
        return [
            stable_tuple(item) if name in released else {name: stable_tuple(item)}
            for name, item in _items(value)
        ]
    return [*map(stable_tuple, value)] if isinstance(value, list | tuple) else value


def stable_repr(value: Any) -> str:
    """`repr`, without the later keys that are at their defaults."""
    if dataclasses.is_dataclass(value):
        items = ", ".join(f"{name}={stable_repr(item)}" for name, item in _items(value))
        return f"{type(value).__name__}({items})"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {stable_repr(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(stable_repr, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(stable_repr, value))}{',' * (len(value) == 1)})"
    return repr(value)


def _items(config: Any) -> Iterator[tuple[str, Any]]:
    released = _released_keys(config)
    for field in dataclasses.fields(config):
        value, make_default = getattr(config, field.name), field.default_factory
        default = field.default if make_default is dataclasses.MISSING else make_default()
        # Without its kind, one model at its defaults would pass for another.
        if field.name in released or field.name == "kind" or value != default:
            yield field.name, value


def _released_keys(config: Any) -> frozenset[str]:
    own = {field.name for field in dataclasses.fields(config)}
    # Two models may each have a class of one name.
    return next(filter(own.issuperset, _listed_keys(type(config).__name__)), frozenset())


@cache
def _listed_keys(class_name: str) -> list[frozenset[str]]:
    listing = (resources.files(__package__) / "released_keys.txt").read_text()
    rows = map(str.split, listing.splitlines())
    return [frozenset(keys) for name, *keys in rows if name == class_name]
