"""Runs a command, and watches the memory of all its processes."""

import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Usage:
    """Memory is each process's own peak. Ray's object store is shared, and has its own bound."""

    seconds: float
    driver_mib: float
    largest_other_mib: float

    def __str__(self) -> str:
        return (
            f"{self.seconds:.1f} s; driver {self.driver_mib:.0f} MiB, "
            f"largest other process {self.largest_other_mib:.0f} MiB"
        )


def run_measured(command: list[str]) -> Usage:
    peaks: dict[int, float] = {}
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        job = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for process in (job, *job.children(recursive=True)):
                    memory = process.memory_info()
                    own_mib = (memory.rss - getattr(memory, "shared", 0)) / 2**20
                    peaks[process.pid] = max(peaks.get(process.pid, 0), own_mib)
            time.sleep(0.25)
        if job.returncode:
            output.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{output.read()}")
    driver_mib = peaks.pop(job.pid)
    return Usage(time.perf_counter() - started, driver_mib, max(peaks.values(), default=0))
