"""Gathers a config's values: from a YAML file and those that it extends, then from overrides."""

import difflib
import os
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from dvcray.config.parsing import MAX_DEPTH, NULLS, TOO_DEEP, parse_yaml
from dvcray.errors import InputError
from dvcray.storage.location import Location, PathLike

Overrides = Iterable[str] | Mapping[str, Any]
"""`key=value` texts, or values by dotted key."""

_MAX_BYTES = 2**18
_MAX_FILES = 100
# Under these, dotted keys are the section's own form, and a variant's name may hold a dot.
_KEPT_AS_WRITTEN = (("sweep", "space"), ("sweep", "variants"))


def read_config(config: PathLike, overrides: Overrides = ()) -> dict[str, Any]:
    """`config` is a YAML file or a shipped name. The last value given for a key wins."""
    return apply_overrides(_read_with_parents(_find(os.fspath(config)), (), []), overrides)


def apply_overrides(values: dict[str, Any], overrides: Overrides) -> dict[str, Any]:
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_parse, overrides)
    for key, value in pairs:
        parts = tuple(key.split("."))
        values = merge(values, _under(parts, _nested(value, parts, f"{key:.80}")))
    return values


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel holds them inside the package, and a checkout beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    files = sorted(folder.rglob("*.yaml"))
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in files}


def _find(config: str, beside: Location | None = None) -> Location:
    relative = beside is not None and not os.path.isabs(config) and "://" not in config
    file = Location.of(
        f"{beside.uri.rpartition('/')[0]}/{config}" if beside and relative else config
    )
    if file.is_file():
        return file
    shipped = shipped_configs()
    if config in shipped:
        return Location.of(shipped[config])
    [nearest] = difflib.get_close_matches(config, shipped, n=1, cutoff=0)
    raise InputError(
        f"{config}: no such file or shipped config (did you mean '{nearest}'?). "
        f"Shipped: {', '.join(shipped)}"
    )


def _read_with_parents(
    file: Location, children: tuple[Location, ...], files_read: list[Location]
) -> dict[str, Any]:
    if file in children:
        raise InputError(f"{file}: it extends itself")
    files_read.append(file)
    if len(files_read) > _MAX_FILES:
        raise InputError(f"{children[0]}: it extends over the limit of {_MAX_FILES} files in all")
    values = _nested(parse_yaml(file.read_bytes(_MAX_BYTES), str(file)), (), str(file)) or {}
    if not isinstance(values, dict):
        raise InputError(f"{file}: a config is a YAML mapping, with lines such as 'seed: 1'")
    parents = [
        _read_with_parents(_find(parent, file), (*children, file), files_read)
        for parent in parents_of(values, str(file))
    ]
    values.pop("extends", None)
    for inner in (values.get("tuner"), values.get("segmenter")):
        if isinstance(inner, dict) and "extends" in inner:
            inner["extends"] = [str(_find(each, file)) for each in parents_of(inner, str(file))]
    return reduce(merge, [*parents, values])


def parents_of(values: dict[str, Any], source: str) -> list[str]:
    """The configs that these values extend. A later one wins over an earlier."""
    parents = values.get("extends") or []
    parents = [parents] if isinstance(parents, str) else parents
    if not isinstance(parents, list) or not all(isinstance(each, str) for each in parents):
        raise InputError(f"{source}: extends takes a config's name or path, or a list of them")
    if len(parents) > _MAX_FILES:
        raise InputError(f"{source}: it extends over the limit of {_MAX_FILES} files in all")
    return parents


def _parse(override: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not key:
        raise InputError(f"{override!r}: an override is key=value, as in trainer.epochs=5")
    if text.startswith(("[", "{")):
        return key, parse_yaml(text, f"{override:.80}")
    return key, None if text in NULLS else text


def _nested(value: Any, path: tuple[str, ...], source: str) -> Any:
    """A copy of the value at `path`, with a mapping for each dot in a key, and paths as text."""
    if len(path) > MAX_DEPTH:
        raise InputError(f"{source}: {TOO_DEEP}")
    if isinstance(value, list | tuple):
        return [_nested(item, (*path, ""), source) for item in value]
    if not isinstance(value, Mapping):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    nested: dict[str, Any] = {}
    for key, item in value.items():
        splits = isinstance(key, str) and path[:2] not in _KEPT_AS_WRITTEN
        parts = tuple(key.split(".")) if splits else (key,)
        _insert(nested, _under(parts, _nested(item, path + parts, source)), path, source)
    return nested


def _under(parts: tuple[str, ...], value: Any) -> Any:
    return reduce(lambda inner, part: {part: inner}, reversed(parts), value)


def _insert(
    values: dict[str, Any], more: dict[str, Any], path: tuple[str, ...], source: str
) -> None:
    for key, value in more.items():
        if key not in values:
            values[key] = value
        elif isinstance(value, dict) and isinstance(values[key], dict):
            _insert(values[key], value, (*path, key), source)
        else:
            raise InputError(f"{source}: the key {'.'.join((*path, key))!r} appears twice")


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Gives nested values by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        is_section = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return flat


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_nest = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_nest else value
    return merged
