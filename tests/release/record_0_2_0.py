"""What 0.2.0 added: speech, `pretrained`, writers, `predict`'s unfinished work, and corrections."""

import json
import os
import shutil
from contextlib import suppress
from unittest.mock import patch

import dvcray
from tests.release import browser
from tests.release.record import interrupted_at
from tests.release.record_0_1_0 import COMMON, FLOAT32, PDVC, SGR

WHISPER = "openai/whisper-tiny"
DESCRIBER = {"name": "{data}/describer", "frame_width": 32, "frame_height": 32, "max_tokens": 10}
SEEN = {"data": COMMON["data"] | {"streams": ["features"]}}
UNTRAINED = {
    "extends": "pretrained",
    "data": {"features": "{data}/table", "streams": ["features"], "val": "{data}/val.json"},
    "trainer": {"device": "cpu", "precision": "float32", "workers": 1},
    "model": {"describer": DESCRIBER | {"seconds_per_frame": 3}},
}
UNSAVED = {"extends": "pretrained", "data": {"backbone": "{data}/backbone"}}
TUNED = COMMON | {"trainer": COMMON["trainer"] | {"epochs": 8, "validate_every": 8}}
WRITER = TUNED | SEEN | {"extends": "small/writer"}
WRITER |= {"model": {"describer": DESCRIBER, "lora": {"rank": 2, "last_layers": 2}}}
STEPS = {"extends": "small/speech-steps", "optimizer": COMMON["optimizer"], "model": PDVC}
STEPS |= {"trainer": {"workers": 1, "batch_size": 4}}
CONFIGS = {
    "pretrained": UNTRAINED | {"name": "shapes"},
    "unsaved": UNSAVED | {"model": {"describer": DESCRIBER}},
    "checked": UNSAVED | {"model": {"describer": DESCRIBER | {"check": True, "candidates": 4}}},
    "plus": COMMON | SEEN | {"extends": "small/pdvc-plus", "model": PDVC},
    "writer": WRITER | {"name": "shapes", "segmenter": "models:/plus/1"},
    "speech": TUNED
    | {"extends": "small/speech", "data": COMMON["data"] | {"streams": ["speech"]}}
    | {"segmenter": STEPS}
    | {"model": {"describer": {"name": "{data}/t5", "max_tokens": 10}, "lora": {"rank": 2}}},
    "sgr": COMMON
    | SEEN
    | {
        "extends": "small/sgr",
        "model": SGR,
        "trainer": COMMON["trainer"] | {"epochs": 40, "validate_every": 20},
    },
    "unfinished-run": WRITER | {"trainer": TUNED["trainer"] | {"epochs": 12, "validate_every": 6}},
}
MODELS = ["pretrained", "checked", "plus", "writer", "speech", "sgr"]
CURVES = ["plus", "shapes", "speech-segmenter", "speech"]
"""The finished runs that have losses. `shapes` is the writer."""

SHORT_SGR = "train {data}/sgr.yaml name=short-sgr trainer.epochs=12"
"""Stands in for the stored SGR's curve, whose 40 epochs blow up one CPU's rounding."""

VAL = f"--videos-in {{data}}/val.json {FLOAT32}"
PREDICTIONS = {
    **{name: f"{{stored}}/{name} {{data}}/table {VAL}" for name in MODELS},
    "spans": f"{{stored}}/writer {{data}}/table --segments {{data}}/val.json {FLOAT32}",
    "listening": f"{{data}}/pretrained.yaml {{data}}/table {VAL} "
    "model.speech.enabled=true data.streams=[features,speech]",
}
"""The arguments of `predict` that made each file."""

UNFINISHED = {"config": "{data}/unsaved.yaml", "model": "{stored}/writer"}
"""What each unfinished `predict` was given as its model."""

REPORTS = {
    "first": "report {stored}/pretrained.json --out {scratch}/first.html",
    "second": "report {stored}/pretrained.json --out {scratch}/second.html "
    "--labels {stored}/first-labels.json#reviewed",
}
# Rewording, accepting, moving, splitting, adding and deleting. Anything but a key is typed.
CORRECTIONS = {
    "first": {
        "val0": ["e", 'A zebra says "olé" <b>& grazes.', "Enter", "r"],
        "val1": ["e", "Only this one is reworded.", "Enter"],
        "val2": ["ArrowRight", "s", "a"],
        "val3": ["Delete", "n", "一个新的事件。", "Enter", "r"],
    },
    "second": {
        "val0": ["e", "Reworded again, after the download.", "Enter"],
        "val4": ["a"],
    },
}
KEYS = {"a", "e", "n", "r", "s", "Enter", "Delete", "ArrowRight"}

EXTRACT = f"extract {{data}}/videos --out {{data}}/table --speech {WHISPER} {FLOAT32}"
COMMANDS = [
    *(f"train {{data}}/{name}.yaml --out {{stored}}/{name}" for name in MODELS),
    *(
        f"caption {{stored}}/{name} {{data}}/videos/val0.mp4 {FLOAT32}"
        for name in ("pretrained", "checked", "writer", "sgr")
    ),
    f"caption {{stored}}/speech {{data}}/videos/talk.mp4 {FLOAT32}",
    f"caption models:/shapes@champion {{data}}/videos/val1.mp4 {FLOAT32}",
    f"caption models:/shapes/2 {{data}}/videos/val1.mp4 {FLOAT32}",
    *(f"inspect {{stored}}/{name}" for name in ("pretrained", "checked", "writer", "speech")),
    "inspect {data}/table",
    "search {data}/table red --top 3",
    "evaluate {stored}/writer.json {data}/val.json --intervals --blind-from {data}/train.json",
    "evaluate {stored}/writer.json {stored}/first-labels.json#reviewed",
    "inspect {stored}/first-labels.json",
    "promote shapes --version 2 --dry-run",
]
"""Each prints the same when it is run again, without Ray, on what was stored."""


def unfinished_predict(name):
    return (
        f"predict {UNFINISHED[name]} {{data}}/unfinished-{name} "
        f"--out {{stored}}/unfinished-{name}.json {FLOAT32}"
    )


# Tests import this module under later versions, so only the functions import what is not public.
def write_data(data):
    from dvcray.annotations.activitynet import as_activitynet
    from dvcray.video.synthetic import render_shapes_video
    from tests.release import networks
    from tests.speech.narration import SCRIPT, voice, write_video
    from tests.text.encoders import save_tiny_encoder
    from tests.toy_set import SENTENCES

    said = dict(zip(["red", "green", "blue", "yellow"], SENTENCES, strict=True))
    (data / "said").mkdir(parents=True)
    examples = []
    for split, count in {"train": 8, "val": 5}.items():
        files = [data / "videos" / f"{split}{number}.mp4" for number in range(count)]
        videos = [*map(render_shapes_video, files)]
        (data / f"{split}.json").write_text(json.dumps(as_activitynet(videos)))
        for file, video in zip(files, videos, strict=True):
            examples += networks.captioned_frames(file, video.events)[::6]
            cues = (
                f"{number}\n00:00:{event.start_seconds + 1:02.0f},000 --> "
                f"00:00:{event.end_seconds - 1:02.0f},000\n{said[event.sentence.split()[1]]}\n\n"
                for number, event in enumerate(video.events, 1)
            )
            (data / "said" / f"{video.id}.srt").write_text("".join(cues))
    write_video(data / "videos" / "talk.mp4", 8, voice({1: SCRIPT[3]}), "-b:a", "24k")
    # A video's stamp holds its time, of which an archive keeps only whole seconds exactly.
    for file in data.glob("videos/*"):
        os.utime(file, (1_700_000_000, 1_700_000_000))

    frames, sentences = map(list, zip(*examples, strict=True))
    networks.save_backbone(data / "backbone", frames, sentences)
    questions = [f"What {each}? Answer in a few words." for each in ("do you see", "is happening")]
    prompts = [(questions[0], 1), (questions[0], 2), (questions[1], 1)]
    networks.save_describer(data / "describer", frames, sentences, prompts)
    prompts = [f"Narration: {said[each.split()[1]]}\nWhat is the step?" for each in sentences]
    networks.save_reader(data / "t5", prompts, sentences)
    save_tiny_encoder(data / "encoder", "bert")


def interrupt_predict(recorder, name):
    """Stops after two videos of four, and blanks those files, so that redoing them would fail."""
    from dvcray.outputs.journal import Journal

    (videos := recorder.data / f"unfinished-{name}").mkdir()
    for number in range(4):
        shutil.copy2(recorder.data / "videos" / f"val{number}.mp4", videos)
    add, done = Journal.add, []

    def add_and_stop(journal, video_id, events):
        add(journal, video_id, events)
        done.append(videos / f"{video_id}.mp4")
        if len(done) == 2:
            raise KeyboardInterrupt

    model = UNFINISHED[name].format(data=recorder.data, stored=recorder.stored)
    out = recorder.stored / f"unfinished-{name}.json"
    with patch.object(Journal, "add", add_and_stop), suppress(KeyboardInterrupt):
        dvcray.predict(model, videos, out, precision="float32", device="cpu")
    assert len(done) == 2
    for file in done:
        before = file.stat()
        file.write_bytes(bytes(before.st_size))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def correct_in_the_report(recorder):
    """Keeps the browser's local storage and the downloaded labels, after each of two reports."""
    stored = recorder.stored
    with browser.new_page() as page:
        for name, command in REPORTS.items():
            recorder.run(command)
            for video, presses in CORRECTIONS[name].items():
                page.goto("about:blank")
                page.goto(f"{(stored.parent / f'{name}.html').as_uri()}#video={video}")
                page.keyboard.press("c")
                for each in presses:
                    (page.keyboard.press if each in KEYS else page.keyboard.insert_text)(each)
            browser.download_labels(page, stored / f"{name}-labels.json")
            saved = page.evaluate("() => ({ ...localStorage })")
            (stored / f"{name}-local-storage.json").write_text(json.dumps(saved, indent=1))


def prune(workspace):
    """Deletes the weights in finished runs' checkpoints, to keep the fixture small."""
    for file in workspace.glob("runs/*/*/checkpoints/*.safetensors"):
        if "unfinished-run" not in str(file):
            file.unlink()


def record(recorder):
    from dvcray.distributed import forking, session

    data, run = recorder.data, recorder.run
    write_data(data)
    recorder.write_configs(CONFIGS)
    forking.preload(*forking.FOR_TRAINING, *forking.FOR_PRETRAINED)
    with session.ray_session():
        run(f"extract {{data}}/videos --out {{data}}/table --backbone {{data}}/backbone {FLOAT32}")
        run("import-transcripts {data}/said --out {data}/table --text-encoder {data}/encoder")
        run(EXTRACT)
        for command in COMMANDS[: len(MODELS)]:
            run(command)
        for name, arguments in PREDICTIONS.items():
            run(f"predict {arguments} --out {{stored}}/{name}.json")
        run("promote shapes --version 1")
        run("promote shapes --version 2")
    correct_in_the_report(recorder)
    for command in COMMANDS[len(MODELS) :]:
        run(command)
    for name in UNFINISHED:
        interrupt_predict(recorder, name)
    with interrupted_at("Epoch  2/"):
        dvcray.train(data / "unfinished-run.yaml")

    prune(recorder.stored / "workspace")
    recorder.archive()
    run("train {data}/unfinished-run.yaml")
    run(SHORT_SGR)
    for name in UNFINISHED:
        run(unfinished_predict(name))
        shutil.copy(
            recorder.stored / f"unfinished-{name}.json", recorder.out / f"resumed-{name}.json"
        )
