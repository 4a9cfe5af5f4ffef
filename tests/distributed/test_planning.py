"""Plans for given nodes. What Ray says of its nodes is tested on the local cluster."""

import pytest

from dvcray import InputError
from dvcray.distributed.capacity import Capacity, declared_groups
from dvcray.distributed.planning import (
    idle_gpus_advice,
    plan_pool,
    plan_trials,
    plan_workers,
    shrunk,
)
from dvcray.pipeline.executor import Resources
from dvcray.runtime.waits import FOR_NODES

LONE_HEAD = Capacity((), is_limit=False)
ONE_NODE_UP = Capacity(((16, 0),), is_limit=False)
DECLARED = Capacity(((48, 4),) * 2 + ((16, 0),) * 4, is_limit=True)


@pytest.mark.parametrize(
    ("capacity", "device", "asked", "planned"),
    [
        (LONE_HEAD, "auto", None, ("cpu", 1)),
        (LONE_HEAD, "auto", 6, ("cpu", 6)),
        (LONE_HEAD, "cuda", None, ("cuda", 1)),
        (LONE_HEAD, "cuda", 16, ("cuda", 16)),
        (ONE_NODE_UP, "auto", None, ("cpu", 2)),
        (ONE_NODE_UP, "cpu", 100, ("cpu", 100)),
        (ONE_NODE_UP, "cuda", 8, ("cuda", 8)),
        (DECLARED, "auto", None, ("cuda", 8)),
        (DECLARED, "cpu", 3, ("cpu", 3)),
    ],
)
def test_what_may_come_is_planned(capacity, device, asked, planned):
    plan = plan_workers(capacity, device, asked)
    assert (plan.device, plan.num_workers) == planned
    assert plan.cpus_per_worker > 0


def test_only_what_can_never_fit_is_refused():
    with pytest.raises(InputError, match="9 workers cannot fit: the GPUs hold 8"):
        plan_workers(DECLARED, "cuda", 9)
    with pytest.raises(InputError, match="has no GPU"):
        plan_workers(Capacity(((16, 0),), is_limit=True), "cuda", 1)


def test_a_gpus_worker_fits_on_that_gpus_node():
    plan = plan_workers(Capacity(((2, 4), (64, 0)), is_limit=True), "auto", None, 0.5)
    assert (plan.num_workers, plan.cpus_per_worker) == (8, 1 / 8)


@pytest.mark.parametrize(
    ("capacity", "asked", "concurrency"),
    [(LONE_HEAD, None, 1), (LONE_HEAD, 5, 5), (DECLARED, None, 4), (DECLARED, 9, 4)],
)
def test_trials_fill_a_known_cluster_and_are_asked_of_an_unknown_one(capacity, asked, concurrency):
    assert plan_trials(capacity, "cuda", 2, 1, most=20, asked=asked)[0] == concurrency


def test_a_run_shrinks_only_where_lost_nodes_are_not_known_to_come_back():
    left = Capacity(((48, 4),), is_limit=False)
    undeclared = plan_workers(Capacity(DECLARED.nodes, is_limit=False), "auto", None)
    assert shrunk(undeclared, left).num_workers == 4
    assert shrunk(undeclared, LONE_HEAD) == shrunk(undeclared, ONE_NODE_UP) == undeclared
    assert shrunk(plan_workers(DECLARED, "auto", None), left).num_workers == 8


def test_a_batch_that_leaves_gpus_idle_is_named():
    plan = plan_workers(DECLARED, "auto", None, most=1)
    assert "a batch of 1 uses only 1 of the 8 GPUs" in idle_gpus_advice(DECLARED, plan, None)
    assert idle_gpus_advice(DECLARED, plan, 1) is None
    assert idle_gpus_advice(DECLARED, plan_workers(DECLARED, "auto", None), None) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{nodes: 2, cpu: 4}]", "group 1: .*did you mean 'cpus'"),
        ("[{nodes: 0, cpus: 4}]", "nodes: .*greater than 0"),
        ("2x8", "list the groups of workers"),
        ("[{nodes: 2", "not valid YAML"),
    ],
)
def test_a_bad_declaration_is_named(monkeypatch, text, message):
    monkeypatch.setenv("DVCRAY_CLUSTER", text)
    with pytest.raises(InputError, match=f"DVCRAY_CLUSTER: .*{message}"):
        declared_groups()


@pytest.mark.parametrize("text", ["5m", "-1", "nan"])
def test_a_bad_limit_is_named(monkeypatch, text):
    monkeypatch.setenv("DVCRAY_NODE_WAIT_SECONDS", text)
    with pytest.raises(InputError, match="give a number of seconds"):
        _ = FOR_NODES.seconds


def test_the_user_can_limit_a_workers_threads(monkeypatch):
    machine = Capacity(((10, 0),), is_limit=True, real_cores=8)
    assert str(plan_workers(machine, "cpu", None)) == "1 worker of 8 threads"
    monkeypatch.setenv("DVCRAY_THREADS", " 3")
    plan = plan_workers(machine, "cpu", None)
    assert (str(plan), plan.resources) == ("1 worker of 3 threads", {"CPU": 3})
    for text in ("0", "-1", "two", "1.5"):
        monkeypatch.setenv("DVCRAY_THREADS", text)
        with pytest.raises(InputError, match="DVCRAY_THREADS"):
            plan_workers(machine, "cpu", None)


@pytest.mark.parametrize(("limit", "words"), [("", "4 workers of 2"), ("1", "4 workers of 1")])
def test_a_limit_on_threads_takes_no_backbones_away(monkeypatch, limit, words):
    monkeypatch.setenv("DVCRAY_THREADS", limit)
    plan = plan_pool(Capacity(((10, 0),), True, 8), Resources("cpu"), most=99, is_light=True)
    assert str(plan).startswith(words)
