"""The executor that runs a command's pipelines, training and trials on Ray, in one session.

It imports Ray, and starts it, only when there is work. A job that has finished is spared both.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from dvcray.pipeline.executor import Resources
from dvcray.pipeline.stage import Record, Stage

if TYPE_CHECKING:
    from dvcray.tracking.sweep import TrackedSweep
    from dvcray.training.history import Report
    from dvcray.training.inputs import RunInputs
    from dvcray.training.runs import RunFolder


class RayExecutor:
    def __init__(self) -> None:
        self._session = ExitStack()

    def close(self) -> None:
        self._session.close()

    def run(
        self, stages: Sequence[Stage], records: Sequence[Record], resources: Resources
    ) -> Generator[Record]:
        from dvcray.distributed.data_job import DataJobs

        self._start()
        return DataJobs().run(stages, records, resources)

    def train(
        self, inputs: RunInputs, folder: RunFolder, run_id: str, report: Callable[[Report], None]
    ) -> None:
        from dvcray.distributed import train_job

        train_job.require_fit_here(inputs)
        self._start()
        with closing(train_job.train_on_ray(inputs, folder, run_id)) as reports:
            for each in reports:
                report(each)

    def search(self, sweep: TrackedSweep) -> None:
        from dvcray.distributed import tune_job

        self._start()
        tune_job.search_on_ray(sweep)

    def _start(self) -> None:
        from dvcray.distributed.session import ray_session

        # Within a session that is running, another changes nothing.
        self._session.enter_context(ray_session())
