"""This process's place among the workers. With no process group, it is the only one."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import torch.distributed as dist
from torch import Tensor

from dvcray.runtime.groups import in_groups

T = TypeVar("T")


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def num_ranks() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def own_groups(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Ranks take whole groups in turn, so an item has the same company with any number of ranks."""
    return islice(in_groups(items, size), rank(), None, num_ranks())


def sum_over_ranks(tensor: Tensor) -> Tensor:
    """Sums in place."""
    if num_ranks() > 1:
        dist.all_reduce(tensor)
    return tensor


def gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    if num_ranks() == 1:
        return [value]
    values: list[Any] = [None] * num_ranks()
    dist.all_gather_object(values, value)
    return values
