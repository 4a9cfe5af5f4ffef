"""The commands that fill a feature table."""

import logging
from typing import Annotated

import typer

import dvcray
from dvcray.cli.printing import (
    DeviceOption,
    JsonOption,
    PrecisionOption,
    WorkersOption,
    print_json,
)
from dvcray.features.result import TableUpdate
from dvcray.features.spec import DEFAULT_BACKBONE, DEFAULT_STREAM, DEFAULT_TRANSCRIBER

log = logging.getLogger(__name__)

OutOption = Annotated[str, typer.Option(metavar="TABLE", help="The table to make or update.")]
TextEncoderOption = Annotated[
    str | None,
    typer.Option(help="What embeds the speech.", show_default="the table's own, or MiniLM"),
]
MaxFailedOption = Annotated[
    int, typer.Option(min=0, help="Exit with status 3 if more videos than this fail.")
]


def extract(
    videos: Annotated[list[str], typer.Argument(metavar="VIDEO_OR_FOLDER")],
    out: OutOption,
    backbone: Annotated[
        str, typer.Option(help="A transformers image or video model, by name or folder; or none.")
    ] = DEFAULT_BACKBONE,
    stream: Annotated[
        str, typer.Option(help="Another name adds these features beside the table's.")
    ] = DEFAULT_STREAM,
    speech: Annotated[
        str | None,
        typer.Option(
            metavar="WHISPER", help=f"Transcribe too, such as with {DEFAULT_TRANSCRIBER}."
        ),
    ] = None,
    text_encoder: TextEncoderOption = None,
    fps: Annotated[float, typer.Option(help="Frames sampled a second.")] = 1.0,
    image_size: Annotated[
        int | None,
        typer.Option(help="The side of a frame, in pixels.", show_default="the backbone's own"),
    ] = None,
    keyframes: Annotated[
        bool, typer.Option("--keyframes", help="Take a nearby keyframe, which decodes far faster.")
    ] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Take only the first videos, in order of id.")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Drop the videos that were deleted from these folders.")
    ] = False,
    max_failed: MaxFailedOption = 0,
    device: DeviceOption = "auto",
    workers: WorkersOption = None,
    precision: PrecisionOption = "auto",
    gpus_per_worker: Annotated[
        float, typer.Option(help="A fraction lets several workers share a GPU.")
    ] = 1.0,
    as_json: JsonOption = False,
) -> None:
    """Turn videos into a feature table. Run again, it does only what is new or changed."""
    update = dvcray.extract(
        videos,
        out,
        backbone=backbone,
        fps=fps,
        image_size=image_size,
        keyframes=keyframes,
        limit=limit,
        prune=prune,
        max_failed=max_failed,
        device=device,
        workers=workers,
        precision=precision,
        gpus_per_worker=gpus_per_worker,
        stream=stream,
        speech=speech,
        text_encoder=text_encoder,
    )
    _report(update, out, as_json)


def import_features(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE")],
    out: OutOption,
    fps: Annotated[float | None, typer.Option(help="Rows a second.")] = None,
    backbone: Annotated[
        str | None,
        typer.Option(help="The image model that made them, so that raw video can be captioned."),
    ] = None,
    annotations: Annotated[
        list[str] | None, typer.Option(metavar="FILE...", help="These give the durations.")
    ] = None,
    max_failed: MaxFailedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Turn .npy, .npz or HDF5 features into a feature table."""
    update = dvcray.import_features(
        sources,
        out,
        fps=fps,
        backbone=backbone,
        annotations=annotations or (),
        max_failed=max_failed,
    )
    _report(update, out, as_json)


def import_transcripts(
    sources: Annotated[list[str], typer.Argument(metavar="FILE_OR_FOLDER")],
    out: OutOption,
    annotations: Annotated[
        list[str] | None, typer.Option(metavar="FILE...", help="These give the durations.")
    ] = None,
    text_encoder: TextEncoderOption = None,
    max_failed: MaxFailedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Add SRT, VTT or Whisper's JSON to a feature table, as speech."""
    update = dvcray.import_transcripts(
        sources,
        out,
        annotations=annotations or (),
        text_encoder=text_encoder,
        max_failed=max_failed,
    )
    _report(update, out, as_json)


def _report(update: TableUpdate, out: str, as_json: bool) -> None:
    for failure in update.failed:
        log.warning(f"{failure.path}: {failure.reason}")
    if as_json:
        print_json(update.to_json())
    else:
        pruned = "" if update.pruned is None else f", {len(update.pruned):,} pruned"
        print(
            f"{out}: {update.written:,} written, {update.skipped:,} already there, "
            f"{len(update.failed):,} failed{pruned}"
        )
    if update.too_many_failed:
        log.error(
            f"{len(update.failed):,} failed, and --max-failed allows {update.max_failed}; "
            "the other videos are kept"
        )
        raise typer.Exit(3)
