"""The cluster's live nodes, and which folders they all share."""

import os
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dvcray.distributed.ray_internals import actors_reservations
from dvcray.errors import InputError
from dvcray.storage.location import Location


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def on_this_node() -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


def free_abandoned_reservations() -> None:
    """Frees what this job's dead trainers held. Ray Train does so only where the dashboard runs."""
    for reservation in actors_reservations().values():
        if reservation.is_abandoned:
            ray.util.remove_placement_group(reservation.group)


def require_shared(read: Mapping[str, Iterable[Location]], written: Mapping[str, Location]) -> None:
    """Refuses a local path that other nodes would not see. Call it once they are up."""
    if len(live_nodes()) < 2:
        return
    for setting, places in read.items():
        # A folder of videos is on one disk, so one of its files speaks for the rest.
        folders = set()
        for place in (each for each in places if each.is_local):
            # What is missing here too is left to its reader, which may do without it.
            if (folder := Path(place).parent) not in folders and os.path.exists(place):
                folders.add(folder)
                _require_seen(setting, place, place)
    for setting, output in written.items():
        if output.is_local:
            # Other nodes may have a folder of the same name, such as a job's working directory.
            probe = output / f".probe-{uuid.uuid4().hex}"
            probe.write_bytes(b"")
            try:
                _require_seen(setting, output, probe)
            finally:
                probe.delete()


def _require_seen(setting: str, place: Location, probe: Location) -> None:
    own = ray.get_runtime_context().get_node_id()
    others = [node for node in live_nodes() if node["NodeID"] != own]
    exists: Any = ray.remote(num_cpus=0)(lambda path: os.path.exists(path))
    answers = [
        exists.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
        ).remote(probe.path)
        for node in others
    ]
    blind = [node for node, seen in zip(others, ray.get(answers), strict=True) if not seen]
    if blind:
        raise InputError(
            f"{setting}: {place} is a local path, and node {blind[0]['NodeManagerAddress']} "
            "cannot see it. Use an s3:// URI, or a folder that is mounted at the same path on "
            "every node"
        )
