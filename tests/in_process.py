"""Runs the jobs in the test's own process, for tests of everything but Ray."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest.mock import patch

import dvcray
from dvcray.errors import DvcrayError
from dvcray.features.result import UnusableFile
from dvcray.features.spec import FeatureSpec
from dvcray.inference.batches import caption_stream
from dvcray.runtime.hardware import Hardware
from dvcray.speech.spec import stream_stamp
from dvcray.sweeps.trial import trial_reports
from dvcray.sweeps.trial_queue import TrialQueue
from dvcray.tracking.model_source import model_folder
from dvcray.training import preflight
from dvcray.training.assembly import assemble_loop
from dvcray.training.frames import MissingFrames
from dvcray.training.splits import load_splits


def load_inputs(config):
    return preflight.load_inputs(config, load_splits(config.data), model_folder)


def loop_of(inputs, checkpoints, report=lambda report: None):
    if table := inputs.sentence_table:
        from dvcray.text.encoder import TextEncoder

        for sentences in inputs.sentences_by_split():
            if new := sorted(sentences - table.sentences()):
                table.add(new, TextEncoder(table.encoder, table.revision).embed(new))
    if missing := MissingFrames.of(inputs):
        for video in inputs.splits.table.read(missing.names):
            missing.encode(list(missing.decode(video)))
    hardware = Hardware.choose(inputs.config.trainer.device, inputs.config.trainer.precision)
    return assemble_loop(inputs, inputs.splits.table.read, checkpoints, hardware, report)


def _train(inputs, folder, run_id=None):
    reports = []
    loop_of(inputs, folder.checkpoints, reports.append).run()
    yield from reports


def _search(space, folder, state, sweep_log, inputs):
    from dvcray.distributed.tune_job import _Shared

    queue = TrialQueue(space, state, concurrency=1)
    splits = {config.data: each.splits for config, each in inputs.items()}
    load = _Shared(space, folder, None, splits, {}).load
    while trial := queue.start_next():
        sweep_log.started(trial)
        try:
            for report in trial_reports(trial, space, folder, load, _train):
                queue.note(trial, report)
                sweep_log.reported(trial, report)
        except DvcrayError as error:
            queue.end(trial, str(error))
        else:
            queue.end(trial)
        sweep_log.ended(trial)


def _predict(job):
    hardware, files = Hardware.choose(job.device, job.precision), job.files or {}
    job.model.captioner.place_on(hardware)
    videos = [replace(v, source=str(files.get(v.id, v.source))) for v in job.table.read(job.ids)]
    return caption_stream(job.model, videos, hardware, job.segments, job.batch_size)


def _extract(extraction, writer, videos, stream, framing):
    from dvcray.inference.streams import StreamMaker

    hardware, failed = Hardware.choose("cpu", "float32"), []
    featurizer = StreamMaker(FeatureSpec((stream,)), hardware, extraction.bundled)
    for video_id, (file, stamp) in videos.items():
        try:
            writer.add(
                featurizer.features_of(video_id, file), stream_stamp(stamp, stream.transcriber)
            )
        except UnusableFile as error:
            failed.append(error.failure)
    return tuple(failed)


def extract_in_process(videos, table, backbone, image_size=None):
    with without_ray():
        dvcray.extract(videos, table, backbone=backbone, image_size=image_size)


@contextmanager
def without_ray():
    """The commands do all else as ever. No trial is stopped early."""
    # Imported first, so that they bind the real session.
    from dvcray.distributed import extraction, forking, predict_job, session, train_job, tune_job

    with (
        patch.object(train_job, "train_on_ray", _train),
        patch.object(tune_job, "search_on_ray", _search),
        patch.object(predict_job, "captioned_videos", _predict),
        patch.object(extraction.Extraction, "add", _extract),
        patch.object(forking, "preload"),
        patch.object(session, "ray_session", nullcontext),
    ):
        yield
