import json
import logging
import os

import pytest
from typer.testing import CliRunner

import dvcray
from dvcray import Event, InputError
from dvcray.annotations.files import read_annotations, read_predictions
from dvcray.cli.main import app
from dvcray.outputs.predictions import write_predictions

LABELS = {
    "007": {"duration": 12.5, "timestamps": [[0, 4.5], [3, 12.5]], "sentences": ["=1+1", "é, 米"]},
    "my.dog": {"timestamps": [[1, 2]], "sentences": ['it says "woof"'], "model_labelled": True},
    "quiet": {"duration": 3, "timestamps": [], "sentences": []},
}
PREDICTIONS = {"a": [Event(0.25, 4, "a dog runs", 0.5, 0.25)], "b": []}


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "labels.json").write_text(json.dumps(LABELS))
    return tmp_path / "labels.json"


def events_in(source):
    return {key: video.events for key, video in read_annotations(source).items()}


def marks_in(source):
    return [video.is_model_labelled for video in read_annotations(source).values()]


@pytest.mark.parametrize(
    ("out", "format", "marks", "warning"),
    [
        ("out.json", None, [False, True, False], ""),
        ("out.json", "label-studio", [False, True, False], "without --videos"),
        ("out.json", "submission", [False, True, False], ""),
        ("out.csv", None, [False, True, False], ""),
        ("out.PARQUET", None, [False, True, False], ""),
        ("out.txt", None, [False, True, False], ""),
        ("folder", "srt", [False, True, False], ""),
        ("folder", "vtt", [False, True, False], ""),
    ],
)
def test_labels_come_back_from_every_format(labels, tmp_path, caplog, out, format, marks, warning):
    result = dvcray.convert(labels, tmp_path / out, format=format)
    assert (result.num_videos, all(map(os.path.isfile, result.files))) == (3, True)
    assert warning in caplog.text if warning else not caplog.text
    assert (events_in(tmp_path / out), marks_in(tmp_path / out)) == (events_in(labels), marks)


def test_predictions_keep_their_confidences_and_their_mark(tmp_path):
    write_predictions(source := tmp_path / "0.json", PREDICTIONS)
    for name in ("1.parquet", "2.csv", "3.json"):
        dvcray.convert(source, source := tmp_path / name)
        assert read_predictions(source) == PREDICTIONS
    dvcray.convert(source, tmp_path / "4.json", format="activitynet")
    assert marks_in(tmp_path / "4.json") == [True, True]
    with pytest.raises(InputError, match="none is reviewed"):
        read_annotations(f"{tmp_path}/4.json#reviewed")


def test_reviewed_videos_can_be_picked_and_stay_a_persons(labels, tmp_path, caplog):
    caplog.set_level(logging.INFO, "dvcray")
    assert len(read_annotations(labels, "train")) == 3
    assert "1 of its 3 videos are model-labelled; labels.json#reviewed" in caplog.text
    dvcray.convert(f"{labels}#reviewed", tmp_path / "out.json", format="submission")
    assert marks_in(tmp_path / "out.json") == [False, False]
    labels.write_text(json.dumps({"a": LABELS["007"] | {"model_labelled": "no"}}))
    with pytest.raises(InputError, match="'model_labelled' is true or false"):
        read_annotations(labels)


def test_what_is_mended_or_merged_is_said(tmp_path, caplog):
    rows = "video,start,end,text,split\na,5,2,late,train\na,-1,1,early,train\nb,1,1,brief,val"
    (source := tmp_path / "in.csv").write_text(rows)
    dvcray.convert(source, tmp_path / "all.json")
    assert "subsets (train, val) are merged" in caplog.text
    assert events_in(tmp_path / "all.json") == events_in(source)
    dvcray.convert(f"{source}#train", tmp_path / "a.srt")
    assert events_in(tmp_path / "a.srt") == {"a": (Event(0, 1, "early"), Event(2, 5, "late"))}
    assert "1 with start and end swapped, 1 clipped" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("labels.json", "this is an input"),
        ("out.xlsx", "end its name in one of"),
        ("out.csv --format label-studio", "must end in .json"),
        ("out.json --format elan", "must be one of"),
        ("out.srt", "holds one video, and there are 3"),
        (". --format csv", "this is a folder"),
        (". --format srt", "no record of writing it"),
        ("out.json --videos .", "goes with --format label-studio"),
        ("out.json --fps nan", "fps must be from 1"),
    ],
)
def test_bad_arguments_write_nothing(labels, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    for name in ("quiet.mp4", "quiet.srt"):
        (tmp_path / name).write_text("mine")
    words = ["convert", "labels.json", "--out", *arguments.split()]
    with pytest.raises(InputError, match=cause):
        CliRunner().invoke(app, words, catch_exceptions=False)
    assert sorted(os.listdir()) == ["labels.json", "quiet.mp4", "quiet.srt"]


@pytest.mark.parametrize(("key", "cause"), [("../up", "file's name"), ("\ud83d", "not Unicode")])
def test_an_id_stays_an_id(labels, tmp_path, key, cause):
    labels.write_text(json.dumps(LABELS | {key: LABELS["007"]}))
    with pytest.raises(InputError, match=cause):
        dvcray.convert(labels, tmp_path / "out", format="vtt")
    assert os.listdir(tmp_path) == ["labels.json"]


def test_the_command_prints_one_document_with_no_heavy_imports(labels, tmp_path, run_cli):
    (tmp_path / "my videos").mkdir()
    (tmp_path / "my videos" / "7.webm").touch()
    options = ["--format", "label-studio", "--videos", tmp_path / "my videos", "--json"]
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = run_cli("convert", labels, "--out", tmp_path / "tasks.json", *options, env=environment)
    files = [str(tmp_path / name) for name in ("tasks.json", "tasks.xml")]
    assert json.loads(done.stdout) == {"files": files, "format": "label-studio", "videos": 3}
    [task, *_] = json.loads((tmp_path / "tasks.json").read_text())
    assert task["data"]["video"] == "/data/local-files/?d=my%20videos/7.webm"
    assert "2 videos, such as 'my.dog', have no file" in done.stderr
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "ray", "mlflow"}
