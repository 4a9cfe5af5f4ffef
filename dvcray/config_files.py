"""Gathers a config's values: from a YAML file and those that it extends, then from overrides."""

import difflib
import os
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from dvcray.errors import InputError
from dvcray.storage import Location, PathLike

Overrides = Iterable[str] | Mapping[str, Any]
"""`key=value` texts, or values by dotted key."""

_MAX_BYTES = 2**18
_NULLS = ("", "null", "~")


class _TextLoader(yaml.BaseLoader):
    """Leaves values as text for their fields to convert: YAML would read `007` as seven."""

    def construct_scalar(self, node: Any) -> Any:
        return None if not node.style and node.value in _NULLS else super().construct_scalar(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} appears twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_config(config: PathLike, overrides: Overrides = ()) -> dict[str, Any]:
    """`config` is a YAML file or a shipped name. The last value given for a key wins."""
    return apply_overrides(_read_with_parents(_find(os.fspath(config)), ()), overrides)


def apply_overrides(values: dict[str, Any], overrides: Overrides) -> dict[str, Any]:
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_parse, overrides)
    for key, value in pairs:
        nested = _paths_as_text(value)
        for part in reversed(key.split(".")):
            nested = {part: nested}
        values = merge(values, nested)
    return values


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parent
    # A wheel holds them inside the package, and a checkout beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {f"{file.parent.name}/{file.stem}": file for file in sorted(folder.glob("*/*.yaml"))}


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


def _read_with_parents(file: Location, children: tuple[Location, ...]) -> dict[str, Any]:
    if file in children:
        raise InputError(f"{file}: it extends itself")
    values = _load(file.read_bytes(_MAX_BYTES), str(file)) or {}
    if not isinstance(values, dict):
        raise InputError(f"{file}: a config is a YAML mapping, with lines such as 'seed: 1'")
    parents = [
        _read_with_parents(_find(parent, file), (*children, file))
        for parent in parents_of(values, str(file))
    ]
    values.pop("extends", None)
    if isinstance(tuner := values.get("tuner"), dict) and "extends" in tuner:
        tuner["extends"] = [str(_find(parent, file)) for parent in parents_of(tuner, str(file))]
    return reduce(merge, [*parents, values])


def parents_of(values: dict[str, Any], source: str) -> list[str]:
    """The configs that these values extend. A later one wins over an earlier."""
    parents = values.get("extends") or []
    parents = [parents] if isinstance(parents, str) else parents
    if not isinstance(parents, list) or not all(isinstance(each, str) for each in parents):
        raise InputError(f"{source}: extends takes a config's name or path, or a list of them")
    return parents


def _load(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{source}: {line}not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not UTF-8 text: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(f"{source}: nested far deeper than any config") from None


def _parse(override: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not key:
        raise InputError(f"{override!r}: an override is key=value, as in trainer.epochs=5")
    if text.startswith(("[", "{")):
        return key, _load(text, override)
    return key, None if text in _NULLS else text


def _paths_as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _paths_as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_paths_as_text(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_nest = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_nest else value
    return merged
