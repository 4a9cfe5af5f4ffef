"""The two executors. Commands use Ray's, unless a test has chosen the local one."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING

from dvcray.distributed.executor import RayExecutor
from dvcray.errors import DvcrayError
from dvcray.pipeline.executor import LocalPipeline, Resources
from dvcray.pipeline.stage import Record, Stage

if TYPE_CHECKING:
    from dvcray.tracking.sweep import TrackedSweep
    from dvcray.training.history import Report
    from dvcray.training.inputs import RunInputs
    from dvcray.training.runs import RunFolder


class LocalExecutor:
    """Does all that `RayExecutor` does in this process, as one worker."""

    def close(self) -> None:
        """It holds nothing."""

    def run(
        self, stages: Sequence[Stage], records: Sequence[Record], resources: Resources
    ) -> Generator[Record]:
        from dvcray.runtime.hardware import Hardware

        hardware = Hardware.choose(resources.device, resources.precision)
        yield from LocalPipeline(stages, hardware)(records)

    def train(
        self, inputs: RunInputs, folder: RunFolder, run_id: str, report: Callable[[Report], None]
    ) -> None:
        from dvcray.runtime.hardware import Hardware
        from dvcray.training.assembly import assemble_loop
        from dvcray.training.caches import fill_caches

        fill_caches(inputs, self)
        hardware = Hardware.choose(inputs.config.trainer.device, inputs.config.trainer.precision)
        assemble_loop(inputs, inputs.splits.table.read, folder.checkpoints, hardware, report).run()

    def search(self, sweep: TrackedSweep) -> None:
        """Runs one trial at a time, each to its end."""

        def train(run: RunInputs, own: RunFolder) -> Generator[Report]:
            reports: list[Report] = []
            self.train(run, own, "", reports.append)
            yield from reports

        while trial := sweep.start_next(concurrency=1):
            try:
                for report in sweep.runner.reports(trial, train):
                    sweep.note(trial, report)
            except DvcrayError as error:
                sweep.end(trial, str(error))
            else:
                sweep.end(trial)


Executor = RayExecutor | LocalExecutor

_chosen: list[type[Executor]] = [RayExecutor]


def open_executor() -> AbstractContextManager[Executor]:
    """Gives the executor of one command."""
    return closing(_chosen[-1]())


@contextmanager
def using_executor(kind: type[Executor]) -> Iterator[None]:
    _chosen.append(kind)
    try:
        yield
    finally:
        _chosen.pop()
