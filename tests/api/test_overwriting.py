"""No command destroys an input, an edited output or a file of unknown origin."""

import os
import shutil
from pathlib import Path

import pytest

import dvcray
from dvcray import InputError
from dvcray.outputs.predictions import write_predictions
from tests.video.numbered import of_fixed_size

SUBTITLES = "1\n00:00:01,000 --> 00:00:02,000\nMine.\n"
HAND = "video,start,end,sentence\nval0,0,1,Mine.\n"


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


def refused(cause, command, *arguments, **options):
    before = contents()
    with pytest.raises(InputError, match=cause):
        command(*arguments, **options)
    assert contents() == before


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work" / "s").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    write_predictions("pred.json", {"val0": [dvcray.Event(0, 2, "A model's.", 0.5)]})
    Path("hand.csv").write_text(HAND)
    Path("s/a.srt").write_text(SUBTITLES)


@pytest.fixture
def videos(footage):
    os.mkdir("videos")
    shutil.copy(footage / "videos" / "val0.mp4", "videos")
    return "videos"


@pytest.mark.parametrize(
    ("source", "out", "format"),
    [
        ("hand.csv", "s/../hand.csv", None),
        ("hand.csv#reviewed", "hand.csv", None),
        ("hand.csv", "soft.csv", None),
        ("hand.csv", "hard.csv", None),
        ("s/a.srt", "s", "srt"),
        ("s", "linked", "srt"),
    ],
)
def test_an_input_is_never_an_output(source, out, format):
    os.symlink("hand.csv", "soft.csv")
    os.link("hand.csv", "hard.csv")
    os.symlink("s", "linked")
    refused("an input", dvcray.convert, source, out, format=format, overwrite=True)


def test_our_own_output_is_an_input_once_it_is_read():
    dvcray.convert("hand.csv", "ours", format="srt")
    refused("an input", dvcray.convert, "ours", "ours", format="srt")


@pytest.mark.parametrize(
    ("theirs", "out", "format"),
    [
        ("hand.csv", "hand.csv", None),
        ("s/a.srt", "s/a.srt", None),
        ("s/val0.srt", "s", "srt"),
        ("tasks.xml", "tasks.json", "label-studio"),
    ],
)
def test_convert_replaces_a_strangers_file_only_on_request(theirs, out, format):
    Path(theirs).write_text("mine")
    refused(f"{theirs}: .*no record.*--overwrite", dvcray.convert, "pred.json", out, format=format)
    dvcray.convert("pred.json", out, format=format, overwrite=True)
    assert Path(theirs).read_text() != "mine"


def test_an_unedited_output_is_replaced_wherever_its_folder_goes():
    dvcray.convert("pred.json", "first/out.csv")
    shutil.move("first", "moved")
    dvcray.convert("hand.csv", "moved/out.csv")
    assert "Mine." in Path("moved/out.csv").read_text()
    Path("moved/out.csv").write_text(Path("moved/out.csv").read_text().replace("Mine", "Ours"))
    refused("has been edited", dvcray.convert, "pred.json", "moved/out.csv")


def test_a_report_replaces_only_a_report():
    for _ in range(2):
        dvcray.report("pred.json", "report.html")
    Path("index.html").write_text("<p>Mine.</p>")
    refused("no record", dvcray.report, "pred.json", "index.html")


def test_caption_keeps_edited_subtitles_and_those_behind_a_link(footage, videos):
    options = {"overrides": footage.tiny, "format": "srt"}
    for _ in range(2):
        dvcray.caption(videos, out="subs", **options)
    Path("subs/val0.srt").write_text(SUBTITLES)
    refused("has been edited", dvcray.caption, videos, out="subs", **options)
    os.symlink(videos, "link")
    Path("videos/val0.srt").write_text(SUBTITLES)
    refused("no record", dvcray.caption, videos, out="link", **options)
    dvcray.caption(videos, out="link", overwrite=True, **options)
    assert "Mine." not in Path("videos/val0.srt").read_text()


def test_caption_keeps_the_subtitles_of_a_namesake_but_follows_a_video(footage, videos):
    def caption(source):
        return dvcray.caption(source, out="subs", overrides=footage.tiny, format="srt")

    of_fixed_size(f"{videos}/val0.mp4")
    caption(videos)
    caption(moved := shutil.move(videos, "2023"))
    os.mkdir("2024")
    of_fixed_size(shutil.copy(footage / "videos" / "val1.mp4", "2024/val0.mp4"))
    refused("another config or video", caption, "2024")
    shutil.copy("2024/val0.mp4", moved)
    caption(moved)


def test_predict_keeps_its_inputs_and_an_edited_output(footage, videos, no_ray):
    def predict(source, out, **options):
        return dvcray.predict("pretrained", source, out, overrides=footage.tiny, **options)

    refused("an input", predict, videos, "hand.csv", videos_in="hand.csv", overwrite=True)
    refused("an input", predict, videos, "hand.csv", segments="hand.csv", overwrite=True)
    refused("an input", predict, videos, "videos/val0.mp4", overwrite=True)
    shutil.copytree(footage / "table", "table")
    refused("part of an input", predict, "table", "table/_manifest.json", overwrite=True)
    for _ in range(2):
        predict(videos, "videos/out.csv")
    with open("videos/out.csv", "a") as file:
        file.write("val0,1,2,Mine.\n")
    refused("has been edited", predict, videos, "videos/out.csv")


def test_train_replaces_only_the_model_of_the_same_config(toy, no_ray):
    def train(changes=None, **options):
        settings = toy.overrides({"name": "guarded", "trainer.epochs": 1} | (changes or {}))
        return dvcray.train("small/pdvc", settings, out="model", **options)

    train()
    first = Path("model/weights.safetensors").read_bytes()
    refused("another config", train, {"seed": 1})
    refused("an input", train, {"init_from": "model"}, overwrite=True)

    shutil.rmtree(".dvcray")
    refused("no record", train, {"seed": 1})
    refused("no record", train, {"name": "other"})
    train()

    labels = toy.labels("train")
    del labels["train1"]
    toy.relabel("train", labels)
    train()
    assert Path("model/weights.safetensors").read_bytes() != first
    train({"seed": 1}, overwrite=True)
