"""Parses a config's YAML, with merge keys, and with limits on what its aliases expand to."""

from typing import Any

import yaml

from dvcray.errors import InputError

NULLS = ("", "null", "~")
MAX_DEPTH = 64
TOO_DEEP = f"nested far deeper than any config, over the limit of {MAX_DEPTH} levels"
_MAX_EXPANDED_SIZE = 2**19
"""Values and their characters, which is more than the largest file holds without aliases."""


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Mappings, lists, nulls and text. `source` names where they came from, for the message."""
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        kind = "" if isinstance(error, _Refusal) else "not valid YAML: "
        raise InputError(f"{source}: {line}{kind}{problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not UTF-8 text: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(f"{source}: {TOO_DEEP}") from None


class _Refusal(yaml.MarkedYAMLError):
    """YAML that parses, but is no config."""

    def __init__(self, node: yaml.Node, problem: str) -> None:
        super().__init__(problem=problem, problem_mark=node.start_mark)


class _TextLoader(yaml.BaseLoader):
    """Leaves values as text for their fields to convert: YAML would read `007` as seven."""

    def construct_document(self, node: Any) -> Any:
        _measure(node, {})
        return super().construct_document(node)

    def construct_scalar(self, node: Any) -> Any:
        return None if not node.style and node.value in NULLS else super().construct_scalar(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """A mapping's own keys win over those that `<<` merges in."""
        merged, own, seen = {}, {}, set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _Refusal(key, "a key is a name, not a list or a mapping")
            if key.value in seen:
                raise _Refusal(key, f"the key {key.value!r} appears twice")
            seen.add(key.value)
            if key.value == "<<" and not key.style:
                merged = self._merged(value)
            else:
                own[key.value] = self.construct_object(value, deep)
        return merged | own

    def _merged(self, node: yaml.Node) -> dict[str, Any]:
        """Merges the mappings of a `<<` key. The earlier wins, as YAML has it."""
        merged: dict[str, Any] = {}
        for each in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            if not isinstance(each, yaml.MappingNode):
                raise _Refusal(each, "<< takes a mapping, as in <<: *name, or a list of them")
            for key, value in self.construct_object(each).items():
                merged.setdefault(key, value)
        return merged


def _measure(node: yaml.Node, known: dict[yaml.Node, tuple[int, int] | None]) -> tuple[int, int]:
    """The size and depth with every alias written out, found by visiting each node once."""
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value), 0
    if node in known:
        if (measures := known[node]) is None:
            raise _Refusal(node, "this value holds an alias of itself, so it has no end")
        return measures
    known[node] = None
    is_mapping = isinstance(node, yaml.MappingNode)
    children = [each for pair in node.value for each in pair] if is_mapping else node.value
    size = depth = 1
    for child in children:
        child_size, child_depth = _measure(child, known)
        size, depth = size + child_size, max(depth, child_depth + 1)
    if depth > MAX_DEPTH:
        raise _Refusal(node, TOO_DEEP)
    if size > _MAX_EXPANDED_SIZE:
        limit = f"{_MAX_EXPANDED_SIZE:,} characters"
        raise _Refusal(node, f"with its aliases written out, this is over the limit of {limit}")
    known[node] = size, depth
    return size, depth
