"""Asks the cluster for room, which makes an autoscaler start nodes, and waits until it has some."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import ray
from ray.util.placement_group import PlacementGroup

from dvcray.distributed.capacity import cluster_capacity
from dvcray.distributed.planning import WorkerPlan, shrunk
from dvcray.distributed.session import embedded_cores
from dvcray.errors import DvcrayError
from dvcray.runtime.waits import FOR_NODES

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_BETWEEN_LINES = 60
_MAX_REQUESTS = 256


def wait_for_room(plan: WorkerPlan, copies: int = 1, may_shrink: bool = False) -> WorkerPlan:
    """Asks for this many copies of the plan's workers, and returns when one whole copy fits.

    With `may_shrink`, it settles for a smaller plan that fits the live nodes, and returns that.
    """
    if embedded_cores():
        return plan
    started, limit, next_line = time.monotonic(), FOR_NODES.seconds, 0.0
    while True:
        with _requests(plan, min(copies, _MAX_REQUESTS)) as groups:
            ready = [group.ready() for group in groups]
            while not may_shrink or (smaller := shrunk(plan, cluster_capacity())) == plan:
                if ray.wait(ready, timeout=_SECONDS_BETWEEN_LOOKS, fetch_local=False)[0]:
                    return plan
                waited = time.monotonic() - started
                if waited >= limit:
                    raise DvcrayError(
                        f"after {limit:g} s the cluster has no room for {_shortage(plan)}. See "
                        f"`ray status`, ask for less, or raise {FOR_NODES.variable}"
                    )
                if waited >= next_line:
                    next_line += _SECONDS_BETWEEN_LINES
                    log.info(f"Waiting up to {limit - waited:,.0f} s for {_shortage(plan)}")
        plan = smaller


@contextmanager
def _requests(plan: WorkerPlan, copies: int) -> Iterator[list[PlacementGroup]]:
    with ExitStack() as made:
        groups = []
        for _ in range(copies):
            groups.append(ray.util.placement_group([plan.resources] * plan.num_workers))
            made.callback(ray.util.remove_placement_group, groups[-1])
        yield groups


def _shortage(plan: WorkerPlan) -> str:
    free, total = ray.available_resources(), ray.cluster_resources()
    each = " and ".join(f"{amount:g} {name}" for name, amount in plan.resources.items())
    now = " and ".join(
        f"{free.get(name, 0):g} of {total.get(name, 0):g} {name}s" for name in plan.resources
    )
    return f"{plan.num_workers} worker{'s' * (plan.num_workers > 1)} with {each}; free now: {now}"
