"""What a cluster can hold. Ray never publishes an autoscaler's maximum, so users declare it."""

import os
from dataclasses import dataclass, field

from dvcray.config.parsing import parse_yaml
from dvcray.config.settings import Settings, non_negative
from dvcray.config.validation import validate
from dvcray.distributed.nodes import live_nodes
from dvcray.distributed.session import embedded_cores
from dvcray.errors import InputError

SHAPE_VARIABLE = "DVCRAY_CLUSTER"
SHAPE_EXAMPLE = "'[{nodes: 2, cpus: 48, gpus: 4}]'"
_HEAD = "node:__internal_head__"


@dataclass(frozen=True)
class NodeGroup(Settings):
    """Worker nodes of one kind."""

    nodes: int = field(metadata={"gt": 0, "le": 10_000})
    """The most that the autoscaler may start."""
    cpus: float = field(metadata={"gt": 0})
    gpus: int = non_negative(0)


@dataclass(frozen=True)
class Capacity:
    nodes: tuple[tuple[float, float], ...]
    """The CPUs and GPUs of each node that has any."""
    is_limit: bool
    """Whether no more can come. Otherwise these are only the nodes that are up now."""
    real_cores: int | None = None
    """The cores behind an embedded Ray, which declares a few more."""

    @property
    def gpus(self) -> float:
        return sum(gpus for _, gpus in self.nodes)

    @property
    def cores(self) -> float:
        """The CPUs that workers may hold. Ray Data hangs in silence unless some stay free."""
        cpus = sum(cpus for cpus, _ in self.nodes)
        return self.real_cores or max(cpus - len(self.nodes), cpus / 2)


def cluster_capacity() -> Capacity:
    """Gives the declared shape if there is one, or else the live nodes. Needs a running Ray."""
    live = [node["Resources"] for node in live_nodes()]
    groups = [] if embedded_cores() else declared_groups()
    if groups:
        live = [node for node in live if _HEAD in node]
    nodes = [(node.get("CPU", 0), node.get("GPU", 0)) for node in live]
    nodes += [(group.cpus, group.gpus) for group in groups for _ in range(group.nodes)]
    is_limit = bool(groups or embedded_cores())
    return Capacity(tuple(filter(any, nodes)), is_limit, embedded_cores())


def declared_groups() -> list[NodeGroup]:
    groups = parse_yaml(os.environ.get(SHAPE_VARIABLE, ""), SHAPE_VARIABLE) or []
    groups = [groups] if isinstance(groups, dict) else groups
    if not isinstance(groups, list):
        raise InputError(f"{SHAPE_VARIABLE}: list the groups of workers, as in {SHAPE_EXAMPLE}")
    return [
        validate(NodeGroup, group, f"{SHAPE_VARIABLE}: group {number}")
        for number, group in enumerate(groups, 1)
    ]
