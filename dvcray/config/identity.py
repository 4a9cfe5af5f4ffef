"""Writes out a config for hashing, in a form that later versions do not change.

A run is found again by that hash. The first release hashed every key, so those keys, listed by
class in `released_keys.txt`, always count. Any other key counts only when it is not at the value
that keeps the behaviour that there was without it: its former default, or else its default.
"""

import dataclasses
from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import Any, TypeVar

T = TypeVar("T")


def without_resources(config: T) -> T:
    """Puts back the default of each setting of memory, storage or hardware."""
    values = {}
    for field in dataclasses.fields(config):  # type: ignore[arg-type]
        value = getattr(config, field.name) if field.repr else field.default
        values[field.name] = without_resources(value) if dataclasses.is_dataclass(value) else value
    return dataclasses.replace(config, **values)  # type: ignore[type-var]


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


def repr_of_0_2_0(value: Any) -> str:
    """`repr` as version 0.2.0 gave it, which named an untrained model and `predict`'s work."""
    if not dataclasses.is_dataclass(value):
        return repr(value)
    shown = [field.name for field in dataclasses.fields(value) if field.repr]
    keys = _released_keys(value, "0.2.0") or shown
    keys += [name for name, _ in _items(value) if name in shown and name not in keys]
    # A key that has been removed is listed with its value.
    items = (key if "=" in key else f"{key}={repr_of_0_2_0(getattr(value, key))}" for key in keys)
    return f"{type(value).__qualname__}({', '.join(items)})"


def _items(config: Any) -> Iterator[tuple[str, Any]]:
    always = _released_keys(config)
    # Without its kind, one model or describer at its defaults would pass for another.
    always += ["kind"] * hasattr(type(config).__base__, "__dataclass_fields__")
    for field in dataclasses.fields(config):
        value, make_default = getattr(config, field.name), field.default_factory
        default = field.default if make_default is dataclasses.MISSING else make_default()
        neutral = getattr(config, "former_defaults", {}).get(field.name, default)
        if dataclasses.is_dataclass(neutral):
            neutral = _as_before(neutral)
        if field.name in always or value != neutral:
            yield field.name, value


def _as_before(section: Any) -> Any:
    """Gives a section, and those inside it, their former defaults."""
    inner = {k: _as_before(v) for k, v in vars(section).items() if dataclasses.is_dataclass(v)}
    changes = inner | getattr(section, "former_defaults", {})
    return dataclasses.replace(section, **changes) if changes else section


def _released_keys(config: Any, release: str = "0.1.0") -> list[str]:
    own = {field.name for field in dataclasses.fields(config)}
    # Two models may each have a class of one name.
    listed = _listed_keys(release, type(config).__name__)
    return [*next((keys for keys in listed if own >= {k for k in keys if "=" not in k}), [])]


@cache
def _listed_keys(release: str, class_name: str) -> list[list[str]]:
    listing = (resources.files(__package__) / "released_keys.txt").read_text()
    rows = map(str.split, listing.splitlines())
    return [keys for version, name, *keys in rows if (version, name) == (release, class_name)]
