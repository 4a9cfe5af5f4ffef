"""What `train` does for a kind that needs no training: it scores the model and registers it."""

import dataclasses
import hashlib
import logging
import tempfile
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import dvcray
from dvcray.config.identity import stable_repr
from dvcray.distributed import predict_job, session
from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.features.table import FeatureTable
from dvcray.metrics.scorer import Scorer
from dvcray.outputs.predictions import write_predictions
from dvcray.outputs.report.content import report_content
from dvcray.outputs.report.page import render_page
from dvcray.storage.location import Location
from dvcray.tracking.datasets import record_datasets
from dvcray.tracking.model_source import model_folder
from dvcray.tracking.registry import register_model, registered_version
from dvcray.tracking.run import TrackedRun
from dvcray.training.config import RunConfig
from dvcray.training.export import add_backbone
from dvcray.training.preflight import require_lasting_storage, require_one_backbone, warn_of_leaks
from dvcray.training.runs import RunFolder
from dvcray.training.splits import (
    Videos,
    fingerprint_of,
    ids_in,
    open_table,
    prefer_reviewed,
    video_files,
    warn_of_model_labels,
    with_features,
)
from dvcray.training.untrained import UntrainedModel

log = logging.getLogger(__name__)

_SECTIONS = {"val": "best", "test": "test"}


def register_untrained(
    config: RunConfig, fresh: bool
) -> tuple[TrackedRun, int, dict[str, dict[str, float]], Mapping[str, Sequence[Videos]]]:
    """Returns the run, its version, and the scores and references of any `val` and `test`."""
    data = config.data
    if data.train:
        raise InputError(
            f"data.train: the kind {config.model.kind!r} learns nothing; data.val scores it"
        )
    if (data.val or data.test) and not data.features:
        raise InputError("scoring needs the videos: give data.videos=FOLDER")
    require_lasting_storage(config)
    table = open_table(data) if data.features else None
    untrained = UntrainedModel.of(config, table.spec if table else None, model_folder)
    model, references = untrained.model, {}
    if config.bundle_backbone:
        require_one_backbone(model.card.features, config.name)
    inner = model.segmenter.digest if model.segmenter else None
    identity = stable_repr((model.digest, inner, model.card.features))
    if table:
        table = table.as_in(model.card.features)
        for subset in (name for name in _SECTIONS if getattr(data, name)):
            files = [with_features(file, table, subset) for file in getattr(data, subset)]
            references[subset] = prefer_reviewed(files, f"data.{subset}")
        warn_of_model_labels(references.get("val", ()), references.get("test", ()))
        identity += fingerprint_of(table, *references.values())
    if segmenter := untrained.segmenter:
        held_out = (references.get(subset, ()) for subset in _SECTIONS)
        warn_of_leaks(f"the segmenter {config.segmenter}", segmenter.seen.uses, *held_out)
    fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:16]

    with RunFolder.locked(config, fingerprint, fresh) as folder:
        if not (run := TrackedRun.reopen(folder.mlflow_run_id())):
            tags = {"dvcray.version": dvcray.__version__, "dvcray.data_fingerprint": fingerprint}
            tags |= {"dvcray.storage": str(folder.location)}
            run = TrackedRun.create(
                config.experiment, config.name, dataclasses.asdict(config), tags
            )
            folder.remember(run.id)
        if (version := registered_version(run, config.name)) is not None:
            log.info("This model is already registered; --fresh would register it again")
        else:
            with run.running():
                version = _score_and_register(
                    config, untrained, table, references, run, fingerprint
                )
    metrics = run.client.get_run(run.id).data.metrics
    scores = {
        subset: {
            name: metrics[key]
            for name in config.score_names
            if (key := f"{_SECTIONS[subset]}/{name}") in metrics
        }
        for subset in references
    }
    return run, version, scores, references


def _score_and_register(
    config: RunConfig,
    untrained: UntrainedModel,
    table: FeatureTable | None,
    references: Mapping[str, Sequence[Videos]],
    run: TrackedRun,
    fingerprint: str,
) -> int:
    facts: dict[str, object] = {"data_fingerprint": fingerprint}
    with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
        artifacts, folder = Path(scratch, "artifacts"), Path(scratch, "model")
        if table and references:
            facts |= {"table": str(table.location), "table_fingerprint": table.fingerprint()}
            record_datasets(run, config.data, table)
            events = _predict(config, untrained, table, ids_in([*chain(*references.values())]))
            for subset, videos in references.items():
                own, scorer = {key: events[key] for key in ids_in(videos)}, Scorer(videos)
                result = scorer.aggregate(scorer.statistics(own))
                run.log_metrics(
                    {f"{_SECTIONS[subset]}/{k}": v for k, v in result.scores.items()}, 0
                )
                name = "validation" if subset == "val" else subset
                write_predictions(artifacts / "predictions" / f"{name}.json", own)
                if subset == "val":
                    facts |= {"scores": result.scores, "score_signature": str(result.signature)}
                    page = render_page(report_content({config.name: own}, videos))
                    (artifacts / "report.html").write_bytes(page)
            run.log_folder(artifacts)
        card = untrained.write(Location.of(folder), **facts)
        if config.bundle_backbone:
            add_backbone(card, folder)
        return register_model(run, folder, card)


def _predict(
    config: RunConfig, untrained: UntrainedModel, table: FeatureTable, ids: list[str]
) -> dict[str, list[Event]]:
    trainer = config.trainer
    options = trainer.device, trainer.workers, trainer.precision
    job = predict_job.PredictJob(
        untrained.model, table, ids, None, video_files(config.data), *options
    )
    with session.ray_session():
        return dict(predict_job.predicted_events(job))
