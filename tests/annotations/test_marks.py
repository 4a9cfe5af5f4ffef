"""Which videos are model-labelled, in each format that can say so."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dvcray import Event, InputError
from dvcray.annotations.files import read_annotations
from dvcray.outputs.predictions import write_predictions
from dvcray.storage.location import Location
from tests.caption_files import write_caption_file

LABELS = Path(__file__).parent / "data" / "labels"
PREDICTIONS = {
    "a": [Event(0, 1, "x", 0.5), Event(1, 2, "y", 0.5)],
    "b": [Event(0, 1, "z")],
    "c": [],
}


def marked(source):
    return [key for key, video in read_annotations(source).items() if video.is_model_labelled]


def rows_of(file):
    return list(csv.reader(file.read_text().splitlines()))


def save(file, rows, **dialect):
    with file.open("w", newline="") as text:
        csv.writer(text, **dialect).writerows(rows)


@pytest.mark.parametrize("suffix", ["json", "csv", "parquet"])
def test_predictions_without_confidences_are_marked(tmp_path, suffix):
    write_predictions(file := tmp_path / f"p.{suffix}", {"b": PREDICTIONS["b"], "c": []})
    assert marked(file) == ["b", "c"]


@pytest.mark.parametrize("form", ["csv", "json", "text", "srt", "vtt"])
def test_a_folder_of_captions_is_marked(tmp_path, form):
    for key, events in PREDICTIONS.items():
        write_caption_file(Location.of(tmp_path), key, events, form)
    assert marked(tmp_path) == ["a", "b", "c"]


@pytest.mark.parametrize("form", ["text", "srt", "vtt"])
def test_text_stays_marked_until_a_word_changes(tmp_path, form):
    events = [Event(0, 1, "a café & <b> opens")]
    file = Path(write_caption_file(Location.of(tmp_path), "a", events, form))
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert marked(file) == marked(tmp_path) == ["a"]
    file.write_bytes(file.read_bytes().replace(b"opens", b"shuts"))
    assert marked(file) == marked(tmp_path) == []


def test_nothing_in_a_hidden_folder_is_a_label(tmp_path):
    write_caption_file(Location.of(tmp_path), "b", PREDICTIONS["b"], "json")
    write_caption_file(Location.of(tmp_path / ".dvcray" / "events"), "part-1", [], "json")
    assert marked(tmp_path) == ["b"]


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["TRUE", "TRUE", "TRUE", "TRUE"], ["a", "b", "c"]),
        (["FALSE", "", "TRUE", "no"], ["b"]),
        (["FALSE", "TRUE", "0", "TRUE"], ["a", "c"]),
    ],
)
def test_a_video_is_reviewed_once_all_its_rows_are_cleared(
    tmp_path, caplog, delimiter, cells, expected
):
    write_predictions(file := tmp_path / "p.csv", PREDICTIONS)
    header, *rows = rows_of(file)
    edited = [[*row[:-1], cell] for row, cell in zip(rows, cells, strict=True)]
    save(file, [header, *edited], delimiter=delimiter)
    assert marked(file) == expected
    assert ("line 2: its video stays model-labelled" in caplog.text) == (expected == ["a", "c"])


def test_the_mark_is_cleared_in_a_text_editor(tmp_path):
    write_predictions(file := tmp_path / "p.csv", PREDICTIONS)
    file.write_text(file.read_text().replace('"true"', '"false"', 2))
    [video] = read_annotations(f"{file}#reviewed").values()
    assert video.events == (Event(0, 1, "x"), Event(1, 2, "y"))
    file.write_text(file.read_text().replace('"false"', '"done"', 1))
    with pytest.raises(InputError, match="row 1: 'model_labelled' is true or false, not 'done'"):
        read_annotations(file)


def test_a_note_below_the_table_is_not_a_reviewed_video(tmp_path):
    write_predictions(file := tmp_path / "p.csv", PREDICTIONS)
    save(file, [*rows_of(file), ["Checked on Monday"]])
    with pytest.raises(InputError, match="line 6 has only 'Checked on Monday'"):
        read_annotations(file)


def test_the_remedy_that_a_refusal_names_works_for_a_table(tmp_path):
    with pytest.raises(InputError, match=r"put false in the column model_labelled .* add it"):
        read_annotations(f"{LABELS}/fixed.csv#reviewed")
    header, *rows = rows_of(LABELS / "fixed.csv")
    added = [[*row, str(row[0] != "val1")] for row in rows]
    save(file := tmp_path / "fixed.csv", [[*header, "model_labelled"], *added])
    [video] = read_annotations(f"{file}#reviewed").values()
    assert (video.id, video.events[0]) == ("val1", Event(0, 13, "Hand fixed."))


def test_the_remedy_that_a_refusal_names_works_for_json(tmp_path):
    write_predictions(file := tmp_path / "p.json", PREDICTIONS)
    with pytest.raises(InputError, match=r'add "reviewed": \["ID", ...\] beside "results"'):
        read_annotations(f"{file}#reviewed")
    document = json.loads(file.read_text())
    file.write_text(json.dumps(document | {"reviewed": ["a.mp4"]}))
    assert marked(file) == ["b", "c"]
    file.write_text(json.dumps(document | {"model_labelled": False}))
    assert marked(file) == []
    file.write_text(json.dumps(document | {"reviewed": ["typo"]}))
    with pytest.raises(InputError, match="'typo' is listed as reviewed, but is not a video"):
        read_annotations(file)


@pytest.mark.parametrize(("confidence", "expected"), [(0.5, ["a", "b"]), (None, [])])
def test_without_the_column_confidences_mark_the_whole_file(tmp_path, confidence, expected):
    titles = ["video", "start_seconds", "end_seconds", "sentence", "confidence"]
    rows = [["a", 0.0, 1.0, "x", confidence], ["b", 0.0, 1.0, "y", None]]
    pq.write_table(pa.table(list(zip(*rows, strict=True)), titles), tmp_path / "p.parquet")
    (tmp_path / "p.csv").write_text(
        f"{','.join(titles)},sentence_confidence\n"
        f'"a",0.0,1.0,"x",{confidence or ""},""\n"b",0.0,1.0,"y","",""\n'
    )
    assert marked(tmp_path / "p.parquet") == marked(tmp_path / "p.csv") == expected


@pytest.mark.parametrize(
    "record", [{"span": [0, 1], "text": "x"}, {"timestamps": [[0, 1]], "sentences": ["x"]}]
)
def test_records_have_the_mark_too(tmp_path, record):
    records = [record | {"video": "a", "model_labelled": True}, record | {"video": "b"}]
    (tmp_path / "a.json").write_text(json.dumps(records))
    assert marked(tmp_path / "a.json") == ["a"]
