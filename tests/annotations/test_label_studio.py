"""Label Studio's tasks and exports. Its own package is heavy, so that test skips without it."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import dvcray
from dvcray import Event, InputError
from dvcray.annotations.files import read_annotations
from dvcray.outputs.predictions import write_predictions

DATA = {"video": "s3://bucket/a.mp4", "fps": 25}


def region(first, last, *text, key="r", label="event"):
    ranges = {"ranges": [{"start": first, "end": last}]}
    values = [{"timelinelabels": [label]}, *[{"text": [*text]}] * bool(text)]
    return [{"id": key, "value": ranges | value} for value in values]


def task(*results, data=DATA, **fields):
    return {"data": data, "annotations": [{"result": [*results], **fields}]}


@pytest.fixture
def read(tmp_path):
    def read(*tasks):
        (tmp_path / "export.json").write_text(json.dumps(tasks))
        return read_annotations(tmp_path / "export.json")

    return read


@pytest.fixture
def written(tmp_path):
    events = [
        Event(0, 2, "<b>first</b>", 0.25),
        Event(2, 3.51, "second", 0.75),
        Event(4, 4.001, "x"),
    ]
    write_predictions(tmp_path / "p.json", {"a": events})
    dvcray.convert(tmp_path / "p.json", tmp_path / "tasks.json", format="label-studio", fps=10)
    return json.loads((tmp_path / "tasks.json").read_text()), (tmp_path / "tasks.xml").read_text()


def test_frames_count_from_one_at_the_configs_rate(written):
    [own], config = written
    [prediction] = own["predictions"]
    frames = [tuple(result["value"]["ranges"][0].values()) for result in prediction["result"]]
    assert frames[::2] == frames[1::2] == [(1, 20), (21, 35), (41, 41)]
    assert prediction["score"] == 0.5
    tags = {tag.get("name"): tag for tag in ElementTree.fromstring(config)}
    assert float(tags["video"].get("frameRate")) == own["data"]["fps"] == 10
    assert all(tags[r["from_name"]].tag.lower() == r["type"] for r in prediction["result"])


def test_its_own_package_takes_the_tasks_and_their_export_is_read(written, tmp_path):
    pytest.importorskip("label_studio_sdk")
    from label_studio_sdk.converter import Converter
    from label_studio_sdk.label_interface import LabelInterface

    [own], config = written
    interface = LabelInterface(config)
    interface.validate()
    assert interface.validate_prediction(own["predictions"][0], return_errors=True) == []
    done = {"id": 1, "data": own["data"], "annotations": [own["predictions"][0] | {"id": 1}]}
    (tmp_path / "done.json").write_text(json.dumps([done]))
    for kind in ("JSON", "JSON_MIN"):
        converter = Converter(config, project_dir=None, download_resources=False)
        converter.convert(str(tmp_path / "done.json"), str(tmp_path / kind), kind, is_dir=False)
    [video] = read_annotations(tmp_path / "JSON" / "result.json").values()
    assert (video.events[1], video.is_model_labelled) == (Event(2, 3.5, "second"), False)
    with pytest.raises(InputError, match="export as JSON, not JSON-MIN"):
        read_annotations(tmp_path / "JSON_MIN" / "result.json")


def test_an_export_of_version_1_23_is_read():
    """Its server took two tasks of ours, and one sentence was changed in its editor."""
    [video] = read_annotations(Path(__file__).parent / "data/labels/label_studio.json").values()
    assert (video.id, video.is_model_labelled, len(video.events)) == ("talk", False, 3)
    assert video.events[1] == Event(6, 21, "A man sits.")


def test_sentences_join_their_regions_by_id(read, caplog):
    late, early = region(51, 101, "it", "ends", key="a"), region(1, 25, "it begins", key="b")
    others = [*region(26, 50, key="c"), *region(30, 30, key="d", label="Kickflip")]
    others += [{"id": "e", "value": {"choices": ["blurry"]}}, {"type": "relation"}]
    results = [late[1], early[0], *others, early[1], late[0]]
    [video] = read(task(*results, data=DATA | {"duration": 4.02})).values()
    assert video.events == (
        Event(0, 1, "it begins"),
        Event(1, 2, ""),
        Event(1.16, 1.2, "Kickflip"),
        Event(2, 4.02, "it ends"),
    )
    assert "regions with no sentence: 1" in caplog.text
    assert "not spans of time: 1" in caplog.text


def test_the_sound_track_template_counts_seconds(read):
    values = ({"labels": ["Trick"]}, {"text": ["he jumps"]})
    results = [{"id": "r", "value": {"start": 1.5, "end": 3} | value} for value in values]
    assert read(task(*results, data={"video_url": "a.mp4"}))["a"].events == (
        Event(1.5, 3, "he jumps"),
    )


@pytest.mark.parametrize(
    "url",
    [
        "/data/upload/3/0a1b2c3d-my%20dog.mp4",
        "/data/local-files/?d=videos/my%20dog.mp4",
        "https://example.com/my%20dog.MP4?signature=a.b",
    ],
)
def test_a_video_is_named_by_its_address(read, url):
    assert read(task(data={"title": "x", "video": url})).keys() == {"my dog"}


def test_each_task_gives_its_last_annotation_or_else_its_prediction(read, caplog):
    def one(sentence, **fields):
        return {"result": region(1, 25, sentence), **fields}

    tasks = {
        "twice": {"annotations": [one("new", updated_at="2"), one("old", updated_at="1")]},
        "true": {"annotations": [one("true", ground_truth=True), one("new", updated_at="2")]},
        "predicted": {"annotations": [], "predictions": [one("guess")]},
        "skipped": {"annotations": [one("no", was_cancelled=True)], "predictions": [one("guess")]},
        "untouched": {"annotations": [], "predictions": [17]},
    }
    videos = read(*(own | {"data": DATA | {"video_id": key}} for key, own in tasks.items()))
    found = {key: (v.events[0].sentence, v.is_model_labelled) for key, v in videos.items()}
    assert found == {"twice": ("new", False), "true": ("true", False), "predicted": ("guess", True)}
    assert "skipped or have no annotation: 2" in caplog.text
    assert "ground truth or last is read: 2" in caplog.text


def test_an_unsubmitted_draft_is_read_and_is_not_reviewed(caplog):
    video = read_annotations(Path(__file__).parent / "data/labels/draft.json")["val0"]
    assert (video.events[0], video.is_model_labelled) == (Event(0, 5, "HAND DRAFT"), True)
    assert "read from a draft, which may be unfinished until it is submitted: 1" in caplog.text


def test_a_draft_that_is_not_read_is_counted(read, caplog):
    guess, draft = ([{"result": region(1, 25, text)}] for text in ("guess", "draft"))
    tasks = {
        "edited again": task(*region(1, 25, "submitted")) | {"drafts": draft},
        "only its id": {"predictions": guess, "drafts": [3]},
        "from nothing": {"drafts": draft},
    }
    videos = read(*(own | {"data": DATA | {"video_id": key}} for key, own in tasks.items()))
    found = [(video.events[0].sentence, video.is_model_labelled) for video in videos.values()]
    assert found == [("submitted", False), ("guess", True), ("draft", False)]
    assert "a draft that is not read; submit it, and export again: 2" in caplog.text


def test_an_unknown_rate_is_asked_for(read, tmp_path):
    with pytest.raises(InputError, match=r"task 1 counts frames.*--fps 24"):
        read(task(*region(31, 60, "a"), data={"video": "a.mp4"}))
    dvcray.convert(tmp_path / "export.json", tmp_path / "labels.json", fps=30)
    assert read_annotations(tmp_path / "labels.json")["a"].events == (Event(1, 2, "a"),)


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([task(), task()], "task 2 and task 1 are both for"),
        ([task(), 3], "task 2 has no 'data'"),
        ([task(data={"text": "a"})], "no address of a video"),
        ([task(*region(1, None, "a"))], "region 'r': None is not a finite number"),
        ([task(*region(1, 2, 3))], "a sentence is text"),
        ([task(*region(1, 2, "a"), data=DATA | {"fps": 0})], "frame rate 0 is not"),
        ([task("x")], "'result' must be a list of objects"),
        ([{"video": "a.mp4", "annotation_id": 1, "lead_time": 2}], "not JSON-MIN or CSV"),
    ],
)
def test_a_bad_export_is_refused_by_place(read, tasks, cause):
    with pytest.raises(InputError, match=cause):
        read(*tasks)
