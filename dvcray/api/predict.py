"""`predict`: a model over a feature table or a folder of videos, through Ray Data."""

import hashlib
import logging
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

from dvcray.annotations.files import read_annotations
from dvcray.api.model_argument import open_captioner
from dvcray.config.files import Overrides
from dvcray.config.identity import stable_repr
from dvcray.distributed import forking, predict_job, session
from dvcray.distributed.extraction import Extraction
from dvcray.distributed.predict_job import PredictJob
from dvcray.errors import InputError
from dvcray.features.result import Failure
from dvcray.features.table import FeatureTable
from dvcray.inference.batches import Segments
from dvcray.outputs.journal import Journal
from dvcray.outputs.predictions import write_predictions_stream
from dvcray.runtime.choices import require_choices
from dvcray.storage.location import Location, PathLike
from dvcray.storage.lock import WriterLock
from dvcray.storage.overwriting import OverwriteGuard
from dvcray.training.splits import with_features
from dvcray.video.discovery import StampedVideos, find_stamped_videos, match_videos

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PredictResult:
    file: str
    num_videos: int
    failed: tuple[Failure, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"file": self.file, "videos": self.num_videos, "failed": [*map(asdict, self.failed)]}


@forking.stopped_if_unused()
def predict(
    model: PathLike,
    table: PathLike,
    out: PathLike,
    *,
    overrides: Overrides = (),
    features: PathLike | None = None,
    videos_in: PathLike | None = None,
    segments: PathLike | None = None,
    device: str = "auto",
    workers: int | None = None,
    precision: str = "auto",
    batch_size: int = 16,
    overwrite: bool = False,
) -> PredictResult:
    """Caption many videos into a predictions file: Parquet or CSV by its suffix, or JSON.

    `table` is a feature table, or a folder of videos. Their features go into the table `features`,
    if it is given, whose rows are reused. `videos_in` keeps to the videos of an annotation file.
    With `segments`, another such file, the model describes that file's spans instead of finding its
    own. Videos that fail are listed in the result, and the same call tries only those again.
    A file that was edited, or that dvcray did not write, is replaced only with `overwrite`.
    """
    require_choices(device, precision)
    if batch_size < 1:
        raise InputError(f"the batch size must be at least 1, not {batch_size}")
    if (file := Location.of(out)).is_folder():
        raise InputError(f"{out}: this is a folder; name a file, such as predictions.json")
    labels = videos_in or segments
    videos = None if FeatureTable.exists(table) else _find_videos(table, labels, features)
    if features is not None and videos is None:
        raise InputError(f"{table}: this is a table already; --features goes with videos")
    sources = [table] if videos is None else [each for each, _ in videos.values()]
    guard = OverwriteGuard([model, *sources, features, videos_in, segments], overwrite)
    guard.check(file)
    forking.preload(predict_job.__name__)
    partial = Location(f"{file}.partial")
    named = table if videos is None else features
    known = FeatureTable.open(named).spec if named and FeatureTable.exists(named) else None

    with open_captioner(model, overrides, known) as trained:
        place = Location.of(named or partial / f"features-{_digest(trained.card.features)}")
        if known and videos is None:
            trained.card.features.require_within(known, str(place))
        if trained.card.spec.needs_segments and segments is None:
            raise InputError(f"{model}: this model only describes given segments; pass --segments")
        if videos is None and not trained.card.spec.reads_frames:
            opened = FeatureTable.open(place).as_in(trained.card.features)
            chosen = _choose_videos(opened, opened.durations, videos_in, segments)
            job = PredictJob(trained, opened, *chosen, None, device, workers, precision, batch_size)
            with session.ray_session(), guard.writing(file):
                return PredictResult(
                    str(file), write_predictions_stream(file, predict_job.predicted_events(job))
                )

        forking.preload(*forking.FOR_PRETRAINED)
        with _locked(partial), session.ray_session():
            failed: tuple[Failure, ...] = ()
            files = None
            if videos:
                extraction = Extraction(
                    device, workers, precision, bundled=trained.bundled_backbone
                )
                failed = extraction.complete(place, videos, trained.card.features)
                paths = {failure.path for failure in failed}
                files = {key: each for key, (each, _) in videos.items() if str(each) not in paths}
                if not files:
                    raise _all_failed(failed)
            opened = FeatureTable.open(place).as_in(trained.card.features)
            chosen = _choose_videos(opened, files or opened.durations, videos_in, segments)
            job = PredictJob(
                trained, opened, *chosen, files, device, workers, precision, batch_size
            )
            result = _resume(job, partial, file, failed, guard)
    if not result.failed:
        partial.delete()
    return result


def _resume(
    job: PredictJob,
    partial: Location,
    file: Location,
    failed: tuple[Failure, ...],
    guard: OverwriteGuard,
) -> PredictResult:
    """Captions what the journal lacks, and then writes all of it to `file`."""
    model = job.model
    identity = repr((model.card.model, model.digest, model.segmenter and model.segmenter.digest))
    stamps = {
        key: _digest((job.table.fingerprint([key]), job.segments and job.segments[key]))
        for key in job.ids
    }
    with closing(Journal(partial / f"events-{_digest(identity)}", stamps)) as journal:
        if done := {key for key, _ in journal.read()}:
            log.info(f"Resuming: {len(done):,} of {len(job.ids):,} videos are done")
        if due := [key for key in job.ids if key not in done]:
            for video in predict_job.captioned_videos(replace(job, ids=due)):
                if video.failure:
                    failed += (video.failure,)
                else:
                    done.add(video.video_id)
                    journal.add(video.video_id, video.events)
    if not done:
        raise _all_failed(failed)
    with guard.writing(file):
        count = write_predictions_stream(file, journal.read())
    return PredictResult(str(file), count, tuple(sorted(failed)))


def _digest(value: object) -> str:
    return hashlib.sha256(stable_repr(value).encode()).hexdigest()[:16]


def _all_failed(failed: Collection[Failure]) -> InputError:
    first = min(failed)
    return InputError(f"all {len(failed):,} videos failed, such as {first.path}: {first.reason}")


@contextmanager
def _locked(folder: Location) -> Iterator[None]:
    lock = WriterLock(folder, "file of predictions")
    lock.acquire()
    try:
        yield
    finally:
        lock.release()
        if not folder.children():
            folder.delete()


def _find_videos(
    folder: PathLike, labels: PathLike | None, table: PathLike | None
) -> StampedVideos:
    if not (Location.of(folder).is_folder() or Location.of(folder).is_file()):
        raise InputError(f"{folder}: no such feature table or folder of videos")
    videos = find_stamped_videos(folder, table)
    if labels is None:
        return videos
    if not (wanted := match_videos(read_annotations(labels, "val"), videos)):
        raise InputError(f"{labels}: none of its videos is in {folder}")
    return {key: videos[key] for key in sorted(wanted.values())}


def _choose_videos(
    table: FeatureTable,
    among: Collection[str],
    videos_in: PathLike | None,
    segments: PathLike | None,
) -> tuple[list[str], Segments | None]:
    ids, spans = set(among), None
    if videos_in is not None:
        ids &= set(with_features(videos_in, table))
    if segments is not None:
        spans = {key: video.events for key, video in with_features(segments, table).items()}
        if videos_in is not None and (lacking := len(ids - set(spans))):
            log.warning(
                f"{lacking:,} videos of {videos_in} are not in {segments}, and are left out"
            )
        ids &= set(spans)
    if not ids:
        raise InputError(f"{table.location}: there is no video to predict")
    return sorted(ids), spans
