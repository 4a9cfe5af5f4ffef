"""`predict`, `caption` and `ground`."""

import dataclasses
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

log = logging.getLogger(__name__)

ModelArgument = Annotated[
    str, typer.Argument(help="A model folder, or an MLflow URI such as models:/NAME/1.")
]


def predict(
    model: ModelArgument,
    table: Annotated[str, typer.Argument(help="A feature table.")],
    out: Annotated[str, typer.Option(help="The file to write: .json, .parquet or .csv.")],
    videos_in: Annotated[
        str | None, typer.Option(help="Only the videos of this annotation file.")
    ] = None,
    segments: Annotated[
        str | None, typer.Option(help="Describe the spans of this annotation file.")
    ] = None,
    device: DeviceOption = "auto",
    workers: WorkersOption = None,
    precision: PrecisionOption = "auto",
    batch_size: Annotated[int, typer.Option(min=1, help="Videos at a time on a worker.")] = 16,
    as_json: JsonOption = False,
) -> None:
    """Caption the videos of a feature table, with Ray Data."""
    result = dvcray.predict(
        model,
        table,
        out,
        videos_in=videos_in,
        segments=segments,
        device=device,
        workers=workers,
        precision=precision,
        batch_size=batch_size,
    )
    if as_json:
        print_json(result.to_json())
    else:
        print(f"Wrote the events of {result.num_videos:,} videos to {result.file}")


def caption(
    model: ModelArgument,
    videos: Annotated[list[str], typer.Argument(help="Video files, or folders of them.")],
    format: Annotated[str, typer.Option(help="text, json, srt, vtt or csv.")] = "text",
    out: Annotated[str | None, typer.Option(help="Write a file for each video here.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files that lie beside their videos.")
    ] = False,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Find and describe the events in video files."""
    from dvcray.outputs.captions import render

    result = dvcray.caption(
        model,
        videos,
        format=format,
        out=out,
        overwrite=overwrite,
        device=device,
        precision=precision,
    )
    if as_json or out is None:
        print(render(result.events, "json" if as_json else format), end="")
    else:
        print("\n".join(result.files))
    for path, reason in result.failed.items():
        log.error(f"{path}: {reason}")
    if result.failed:
        raise typer.Exit(3)


def ground(
    model: ModelArgument,
    video: Annotated[str, typer.Argument(help="A video file.")],
    sentences: Annotated[list[str], typer.Argument(help="Each in quotes.")],
    paragraph: Annotated[
        bool, typer.Option("--paragraph", help="The sentences tell the whole video, in order.")
    ] = False,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Find sentences in a video, with an SGR model."""
    from dvcray.outputs.captions import timeline

    events = dvcray.ground(
        model, video, sentences, paragraph=paragraph, device=device, precision=precision
    )
    if as_json:
        print_json({"events": [dataclasses.asdict(event) for event in events]})
    else:
        print("\n".join(timeline(events)))
