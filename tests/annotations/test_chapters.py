import json
from pathlib import Path

import pytest

from dvcray import Event, InputError
from dvcray.annotations.files import read_annotations
from dvcray.events import AnnotatedVideo

FILE = Path(__file__).parent / "data" / "labels" / "bench.info.json"
INFO = json.loads(FILE.read_text())
BARE = INFO | {"id": "stool", "chapters": None}
EVENTS = (Event(0, 30, "Cutting the legs"), Event(30, 95, "Gluing the seat"))
BENCH = {"bench": AnnotatedVideo("bench", 95, EVENTS)}


def test_chapters_are_events():
    assert read_annotations(FILE) == BENCH


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", f"{json.dumps(BARE)}\n{json.dumps(INFO)}"),
        ("a.json", json.dumps({"id": "PL", "_type": "playlist", "entries": [BARE, None, INFO]})),
    ],
    ids=["-j", "-J"],
)
def test_a_video_without_chapters_is_left_out_of_a_playlist(tmp_path, caplog, name, text):
    (tmp_path / name).write_text(text)
    assert read_annotations(tmp_path / name) == BENCH
    assert "such as 'stool', since they have no chapters: 1" in caplog.text


@pytest.mark.parametrize("beside", [[], ["A bench v1.2 [bench].mp4", "stool.mp4"]])
def test_a_folder_of_downloads_is_named_after_its_files(tmp_path, caplog, beside):
    filler = {"start_time": 0, "end_time": 1, "title": "<Untitled Chapter 1>"}
    infos = {
        "A bench v1.2 [bench]": INFO | {"chapters": [filler, *INFO["chapters"]]},
        "stool": BARE,
        "Woodwork [PL]": {"id": "PL", "_type": "playlist"},
    }
    for name, info in infos.items():
        (tmp_path / f"{name}.info.json").write_text(json.dumps(info))
    for name in (*beside, "archive.txt"):
        (tmp_path / name).touch()
    [video] = read_annotations(tmp_path).values()
    assert (video.id, video.events) == ("A bench v1.2 [bench]", EVENTS)
    assert "since they have no chapters: 1" in caplog.text
    assert "since they have no title: 1" in caplog.text


@pytest.mark.parametrize("info", [BARE, {key: INFO[key] for key in INFO.keys() - {"chapters"}}])
def test_no_chapters_at_all_is_an_error(tmp_path, info):
    (tmp_path / "stool.info.json").write_text(json.dumps(info))
    with pytest.raises(InputError, match="yt-dlp found no chapters"):
        read_annotations(tmp_path / "stool.info.json")
