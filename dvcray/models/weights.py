"""Works with state dictionaries."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


def under(prefix: str, tensors: Mapping[str, T]) -> dict[str, T]:
    """Keeps the tensors whose names begin with `prefix`, and strips it."""
    return {key[len(prefix) :]: value for key, value in tensors.items() if key.startswith(prefix)}
