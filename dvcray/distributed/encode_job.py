"""Encodes a run's frames through Ray Data, each once, into the cache that runs share."""

import logging
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import ray

from dvcray.distributed.nodes import require_shared
from dvcray.distributed.packing import packed, unpacked
from dvcray.distributed.planning import WorkerPlan
from dvcray.distributed.pools import bounded_pixels, in_a_pool, in_decoding_tasks
from dvcray.distributed.reading import read_table
from dvcray.distributed.session import user_errors_unwrapped
from dvcray.features.spec import FeatureSpec
from dvcray.features.table import videos_in
from dvcray.runtime.hardware import Hardware, claim_cores, memory_advice
from dvcray.runtime.progress import Progress
from dvcray.training.frames import MissingFrames
from dvcray.training.inputs import RunInputs

log = logging.getLogger(__name__)

_MAX_DECODING_TASKS = 4096
_FRAMES_ON_A_CPU = 2


def encode_frames(inputs: RunInputs, plan: WorkerPlan) -> None:
    """Adds what the cache lacks, if the model needs one. Needs a running Ray."""
    if (missing := MissingFrames.of(inputs)) is None:
        return
    require_shared({"data.videos": missing.files.values()}, {})
    log.info(f"Encoding {len(missing):,} frames on {plan.device}; {plan}")
    table, ids, shared = inputs.splits.table, list(missing.names), ray.put(missing)
    size = missing.model.batch_size("cuda") if plan.device == "cuda" else _FRAMES_ON_A_CPU
    framing = missing.model.framing
    with bounded_pixels(plan, 4 * size * framing.width * framing.height * 3):
        videos = read_table(table, ids, 1, min(len(ids), _MAX_DECODING_TASKS))
        videos.context.execution_options.preserve_order = False
        frames = in_decoding_tasks(videos, partial(_decode, shared=shared, spec=table.spec), plan)
        arguments = shared, plan, inputs.config.trainer.precision
        counts = in_a_pool(frames, _Encoder, arguments, plan, size)
    with user_errors_unwrapped(), Progress("Encoding", len(missing), "frames") as progress:
        for row in counts.iter_rows():
            progress.advance(row["count"])


def _decode(
    rows: pa.Table, shared: "ray.ObjectRef[MissingFrames]", spec: FeatureSpec
) -> Iterator[pa.Table]:
    missing = ray.get(shared)
    for video in videos_in(rows, spec):
        yield from (packed([frame]) for frame in missing.decode(video))


class _Encoder:
    def __init__(
        self, shared: "ray.ObjectRef[MissingFrames]", plan: WorkerPlan, precision: str
    ) -> None:
        claim_cores(plan.num_threads)
        self._missing, self._choices = ray.get(shared), (plan.device, precision)

    def __call__(self, rows: pa.Table) -> pa.Table:
        self._missing.model.place_on(Hardware.choose(*self._choices))
        with memory_advice("Lower model.describer.batch_size"):
            self._missing.encode(unpacked(rows))
        return pa.table({"count": [len(rows)]})
