"""`report`: predictions as one HTML file."""

import base64
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from dvcray.annotations.activities import read_activities
from dvcray.errors import InputError
from dvcray.events import match_ids
from dvcray.features.sources import Sources
from dvcray.features.table import FeatureTable
from dvcray.features.transcripts import read_transcripts
from dvcray.metrics.files import distinct_files, read_for_scoring
from dvcray.metrics.limits import check_events
from dvcray.outputs.report.content import event_rows, report_content
from dvcray.outputs.report.corrections import add_page_key, read_labels
from dvcray.outputs.report.page import render_page
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location, PathLike
from dvcray.storage.overwriting import OverwriteGuard
from dvcray.video.decoder import Decoder
from dvcray.video.discovery import find_videos
from dvcray.video.thumbnails import thumbnail_strip

log = logging.getLogger(__name__)

_MAX_MODELS = 12


def report(
    predictions: Sources,
    out: PathLike,
    *,
    references: Sources = (),
    videos: Sources = (),
    thumbnails: int = 200,
    labels: PathLike | None = None,
    activities: PathLike | None = None,
    features: PathLike | None = None,
    overwrite: bool = False,
) -> str:
    """Write a page that shows one or several predictions files, and return where it is.

    With `references` it has scores and errors. With `videos`, files or folders, it plays them from
    where they are, and the first `thumbnails` videos get thumbnails. Events can be corrected in the
    page, beginning from `labels` for the videos that it has, and from the first model for the rest.
    With `FILE#reviewed`, the videos that nobody has worked on begin from the first model too.
    The editor offers the lines of `activities`, or else the sentences if they are a closed list.
    The speech of the table `features` is shown as a transcript.
    """
    files, page = distinct_files(predictions), Location.of(out)
    if not 0 < len(files) <= _MAX_MODELS:
        raise InputError(f"there are {len(files)} predictions files; give from 1 to {_MAX_MODELS}")
    if not page.name.lower().endswith((".html", ".htm")):
        raise InputError(f"{out}: name an HTML file, such as report.html")
    if thumbnails < 0:
        raise InputError(f"the number of videos with thumbnails cannot be {thumbnails}")
    sources = find_videos(videos) if videos else {}
    inputs = [*files, *distinct_files(references), labels, activities, features]
    guard = OverwriteGuard(inputs, overwrite)
    guard.check(page)
    listed = () if activities is None else read_activities(activities)
    predicted, annotated = read_for_scoring(files, references)
    models = dict(zip(_names(files), predicted, strict=True))
    reference_names = _names(distinct_files(references)) if annotated else []
    labelled, reviews = ({}, {}) if labels is None else read_labels(labels)
    check_events({key: video.events for key, video in labelled.items()}, str(labels))
    content = report_content(models, annotated, labelled, reference_names, reviews, listed)
    for model in content["models"]:
        if model["missing"]:
            log.warning(f"{model['name']} lacks {model['missing']:,} of the references' videos")
    matches = match_ids((entry["id"] for entry in content["videos"]), sources, sources.get)
    video_files = {key: sources[match] for key, match in matches.items()}
    for entry in content["videos"]:
        add_page_key(entry, page, video_files.get(entry["id"]), files[0])
    if features is not None:
        _add_transcripts(content["videos"], FeatureTable.open(features))
    if sources:
        _add_videos(content["videos"], video_files, page, thumbnails)
    with guard.writing(page):
        page.write_bytes(render_page(content))
    return str(page)


def _names(files: Sequence[Location]) -> list[str]:
    """What is left of each path without the folders that all share."""
    paths = [PurePosixPath("/", file.uri) for file in files]
    shared = os.path.commonpath([path.parent for path in paths])
    return [str(path.relative_to(shared)) for path in paths]


def _add_transcripts(entries: Sequence[dict[str, Any]], table: FeatureTable) -> None:
    matches = match_ids((entry["id"] for entry in entries), table.entries, table.file_of)
    if not matches:
        raise InputError(f"{table.location}: it has none of the {len(entries):,} videos")
    transcripts = read_transcripts(table, matches.values())
    for entry in entries:
        if (video := transcripts.get(matches.get(entry["id"], ""))) and video.events:
            entry["speech"] = event_rows(video.events)
            entry["duration"] = max(entry["duration"], video.duration_seconds or 0)


def _add_videos(
    entries: Sequence[dict[str, Any]], files: Mapping[str, Location], page: Location, most: int
) -> None:
    found = [(entry, files[entry["id"]]) for entry in entries if entry["id"] in files]
    if len(found) < len(entries):
        log.warning(f"{len(entries) - len(found):,} of the {len(entries):,} videos have no file")
    for entry in entries:
        if (file := files.get(entry["id"])) is None:
            entry["no_player"] = "no file under --videos has this id"
        elif not (file.is_local and page.is_local):
            entry["no_player"] = "the page plays only local files, and only if it is local too"
        else:
            # Relative, so that the page can move together with its videos.
            entry["url"] = quote(Path(os.path.relpath(file, Path(page).parent)).as_posix())
    if len(found) > most:
        log.info(f"The first {most:,} videos get thumbnails; --thumbnails changes that")
    with closing(Decoder()) as decoder, Progress("Drawing", len(found[:most])) as progress:
        for entry, file in found[:most]:
            try:
                strip, entry["duration"] = thumbnail_strip(decoder, file, entry["duration"])
                entry["known_duration"] = round(entry["duration"], 3)
                entry["thumbnails"] = f"data:image/jpeg;base64,{base64.b64encode(strip).decode()}"
            except InputError as error:
                log.warning(f"no thumbnails for {error}")
            progress.advance()
