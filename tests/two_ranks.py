"""Runs a function on two real processes of one Gloo group, without Ray."""

import os
import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing


def _join(rank, folder, function, arguments):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if os.uname().sysname == "Linux" else "lo0"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    torch.save(function(*arguments), f"{folder}/{rank}.pt")
    dist.destroy_process_group()


def on_two_ranks(function, *arguments):
    """Each rank's result."""
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(_join, (folder, function, arguments), nprocs=2)
        return [torch.load(f"{folder}/{rank}.pt") for rank in range(2)]
