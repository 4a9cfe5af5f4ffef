"""What the cluster has, what it may grow to, and which folders all its nodes share."""

import os
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dvcray.distributed.ray_internals import actors_reservations, cluster_config
from dvcray.errors import InputError
from dvcray.storage.location import Location

_MAX_PLANNED_NODES = 1024
"""Stands in for a group with no maximum."""


def node_resources() -> list[dict[str, float]]:
    """Of each node. An autoscaling cluster is judged by its maximum: its GPUs may be at zero."""
    return _at_full_size() or [node["Resources"] for node in _alive()]


def on_this_node() -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


def free_abandoned_reservations() -> None:
    """Frees what this job's dead trainers held. Ray Train does so only where the dashboard runs."""
    for reservation in actors_reservations().values():
        if reservation.is_abandoned:
            ray.util.remove_placement_group(reservation.group)


def require_shared(read: Mapping[str, Iterable[Location]], written: Mapping[str, Location]) -> None:
    """Refuses a local path that other nodes would not see. Each is named by its setting."""
    if len(node_resources()) < 2:
        return
    for setting, places in read.items():
        # A folder of videos is on one disk, so one of its files speaks for the rest.
        for place in {Path(each.path).parent: each for each in places if each.is_local}.values():
            _require_seen(setting, place, place)
    for setting, folder in written.items():
        if folder.is_local:
            # Other nodes may have a folder of the same name, such as a job's working directory.
            probe = folder / f".probe-{uuid.uuid4().hex}"
            probe.write_bytes(b"")
            try:
                _require_seen(setting, folder, probe)
            finally:
                probe.delete()


def _require_seen(setting: str, place: Location, probe: Location) -> None:
    own = ray.get_runtime_context().get_node_id()
    others = [node for node in _alive() if node["NodeID"] != own]
    exists: Any = ray.remote(num_cpus=0)(lambda path: os.path.exists(path))
    answers = [
        exists.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
        ).remote(probe.path)
        for node in others
    ]
    blind = [node for node, seen in zip(others, ray.get(answers), strict=True) if not seen]
    cause = f"node {blind[0]['NodeManagerAddress']} cannot see it" if blind else None
    if not others and os.stat(probe.path).st_dev == os.stat("/").st_dev:
        cause = "it is on this node's own disk, and the cluster will add others"
    if cause:
        raise InputError(
            f"{setting}: {place} is a local path, and {cause}. Use an s3:// URI, or a folder that "
            "is mounted at the same path on every node"
        )


def _alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _at_full_size() -> list[dict[str, float]]:
    config = cluster_config()
    return [
        dict(group.resources)
        for group in (config.node_group_configs if config else ())
        for _ in range(
            group.max_count if 0 <= group.max_count < _MAX_PLANNED_NODES else _MAX_PLANNED_NODES
        )
    ]
