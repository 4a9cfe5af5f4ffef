"""Runs the jobs in the test's own process, for tests of everything but Ray."""

from contextlib import contextmanager, nullcontext
from unittest.mock import patch

from dvcray.errors import DvcrayError
from dvcray.features.spec import FeatureSpec
from dvcray.features.writer import TableWriter
from dvcray.inference.batches import predict_batch
from dvcray.runtime.groups import in_groups
from dvcray.runtime.hardware import Hardware
from dvcray.storage.location import Location
from dvcray.sweeps.trial import trial_reports
from dvcray.sweeps.trial_queue import TrialQueue
from dvcray.tracking.model_source import model_folder
from dvcray.training import loading
from dvcray.training.assembly import assemble_loop
from dvcray.training.splits import load_splits
from dvcray.video.discovery import find_videos


def load_inputs(config):
    return loading.load_inputs(config, load_splits(config.data), model_folder)


def loop_of(inputs, checkpoints, report=lambda report: None):
    if table := inputs.sentence_table:
        from dvcray.text.encoder import TextEncoder

        for sentences in inputs.sentences_by_split():
            if new := sorted(sentences - table.sentences()):
                table.add(new, TextEncoder(table.encoder, table.revision).embed(new))
    hardware = Hardware.choose(inputs.config.trainer.device, inputs.config.trainer.precision)
    return assemble_loop(inputs, inputs.splits.table.read, checkpoints, hardware, report)


def _train(inputs, folder, run_id=None):
    reports = []
    loop_of(inputs, folder.checkpoints, reports.append).run()
    yield from reports


def _search(space, folder, state, sweep_log, inputs):
    queue = TrialQueue(space, state, concurrency=1)
    while trial := queue.start_next():
        sweep_log.started(trial)
        try:
            for report in trial_reports(trial, space, folder, load_inputs, _train):
                queue.note(trial, report)
                sweep_log.reported(trial, report)
        except DvcrayError as error:
            queue.end(trial, str(error))
        else:
            queue.end(trial)
        sweep_log.ended(trial)


def _predict(model, table, ids, spans=None, device="auto", workers=None, precision="auto", size=16):
    hardware = Hardware.choose(device, precision)
    model.captioner.to(hardware.device)
    for group in in_groups(ids, size):
        events = predict_batch(model, list(table.read(group)), hardware, spans)
        yield from zip(group, events, strict=True)


def extract_in_process(videos, table, backbone, image_size=None):
    from dvcray.video.backbone import Backbone
    from dvcray.video.featurizer import Featurizer

    hardware = Hardware.choose("cpu", "float32")
    spec = FeatureSpec((Backbone(str(backbone), hardware, None, image_size).stream_spec(1.0),))
    featurizer = Featurizer(spec, hardware)
    with TableWriter(Location.of(table)) as writer:
        writer.use_spec(spec)
        for video_id, file in find_videos(videos).items():
            writer.add(featurizer.features_of(video_id, file))


@contextmanager
def without_ray():
    """`train`, `sweep`, `predict` and `promote` do all else as ever. No trial is stopped early."""
    # Imported first, so that they bind the real session.
    from dvcray.distributed import predict_job, session, train_job, tune_job

    with (
        patch.object(train_job, "train_on_ray", _train),
        patch.object(tune_job, "search_on_ray", _search),
        patch.object(predict_job, "predicted_events", _predict),
        patch.object(session, "ray_session", nullcontext),
    ):
        yield
