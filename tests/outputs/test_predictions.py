import csv
import json
import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dvcray
from dvcray.annotations.files import read_predictions
from dvcray.errors import InputError
from dvcray.events import Event
from dvcray.outputs.predictions import write_predictions, write_predictions_stream

PREDICTIONS = {
    'vidéo "1"': [Event(0.1, 2.5, "sauté\nit", 0.25), Event(3.0, 1.0, "")],
    "empty": [],
}
EVENT = {"timestamp": [0, 1], "sentence": "stir"}
NAMES = ["p.json", "p.parquet", "p.csv"]
TEMPTING = [
    *("=1+1", "+a", "-a", "@a", "\t=a", "\r=a", " =a", "'=a", "007", "1e5", "12345678901234567890"),
    *("3-1", "Mar-1", "1:30", "1:30 pm", "50%", "$5", "TRUE", "#N/A"),
]
TEXTS = st.text() | st.text("'=\"1e ,\r\n\0") | st.sampled_from([*TEMPTING, "Total", "a.mp4"])
TIMES = st.floats(allow_nan=False, allow_infinity=False)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("predictions", [PREDICTIONS, {}])
def test_what_is_written_is_read_back(tmp_path, name, predictions):
    write_predictions(tmp_path / "new" / name, predictions)
    assert read_predictions(tmp_path / "new" / name) == predictions


@pytest.mark.parametrize("name", NAMES)
@given(
    st.dictionaries(
        TEXTS, st.lists(st.builds(Event, TIMES, TIMES, TEXTS, st.none() | TIMES), max_size=2)
    )
)
def test_any_text_and_time_comes_back_exactly(tmp_path_factory, name, predictions):
    file = tmp_path_factory.getbasetemp() / name
    write_predictions(file, predictions)
    assert list(read_predictions(file).items()) == list(predictions.items())


def test_the_suffix_picks_the_format(tmp_path):
    for name in ("p.PARQUET", "p.csv"):
        write_predictions(tmp_path / name, {"a": [Event(0, 1.5, "stir", 0.5, 0.25)], "b": []})
    assert pq.read_table(tmp_path / "p.PARQUET").to_pydict() == {
        "video": ["a", "b"],
        "start_seconds": [0, None],
        "end_seconds": [1.5, None],
        "sentence": ["stir", None],
        "confidence": [0.5, None],
        "sentence_confidence": [0.25, None],
        "model_labelled": [True, True],
    }
    assert (tmp_path / "p.csv").read_text() == (
        "video,start_seconds,end_seconds,sentence,confidence,sentence_confidence,model_labelled\n"
        '"a",0.0,1.5,"stir",0.5,0.25,"true"\n"b","","","","","","true"\n'
    )


@pytest.mark.parametrize("name", ["csv", "p.out", "p.txt", "p.tsv", "p.jsonl", "p.srt", "p.xlsx"])
def test_any_other_name_gets_json_and_is_read_back(tmp_path, name):
    write_predictions(tmp_path / name, PREDICTIONS)
    assert json.loads((tmp_path / name).read_bytes())["results"]["empty"] == []
    assert read_predictions(tmp_path / name) == PREDICTIONS


@pytest.mark.parametrize("name", ["p.parquet", "p.csv"])
def test_json_that_an_earlier_version_wrote_under_a_tables_name_opens(tmp_path, name):
    (tmp_path / name).write_text(
        '{"format": "dvcray predictions file", "format_version": 1, "version": "VERSION 1.0", '
        '"external_data": {"used": true, "details": "features from a pretrained backbone"}, '
        '"results": {\n"a": [{"timestamp": [0.0, 1.0], "sentence": "stir", "confidence": 0.5}]'
        "\n}}\n"
    )
    assert read_predictions(tmp_path / name) == {"a": [Event(0, 1, "stir", 0.5)]}
    assert dvcray.inspect(tmp_path / name)["events"] == 1


def test_no_cell_is_a_formula_a_number_or_a_date_to_a_spreadsheet(tmp_path):
    plain = ["a1", "v_007", "2 eggs", "may be", "'tis"]
    write_predictions(tmp_path / "p.csv", {text: [Event(0, 1, text)] for text in TEMPTING + plain})
    with (tmp_path / "p.csv").open(newline="") as file:
        cells = [(row["video"], row["sentence"]) for row in csv.DictReader(file)]
    assert cells == [(text, text) for text in [f"'{text}" for text in TEMPTING] + plain]


@pytest.mark.parametrize(
    "text",
    [
        "video,start_seconds,end_seconds,sentence,confidence\n'007,0,1.5,'=stir,0.5\nb,,,,\n",
        "\ufeffvideo;start_seconds;end_seconds;sentence;confidence\r\n'007;0;1,5;'=stir;0,5\r\nb;;;;",
    ],
)
def test_a_csv_that_a_spreadsheet_saved_again_is_read(tmp_path, text):
    (tmp_path / "p.csv").write_bytes(text.encode())
    assert read_predictions(tmp_path / "p.csv") == {"007": [Event(0, 1.5, "=stir")], "b": []}


def test_every_command_gives_the_same_from_each_format(tmp_path):
    video = {"duration": 9, "timestamps": [[0, 4]], "sentences": ["a dog runs"]}
    (labels := tmp_path / "labels.json").write_text(json.dumps({"007": video, "b": video}))
    results = []
    for file in (tmp_path / name for name in NAMES):
        write_predictions(file, {"007": [Event(0, 4, "a dog runs", 0.5)], "b": []})
        page = dvcray.report(file, tmp_path / "report.html", references=labels)
        assert "a dog runs" in Path(page).read_text()
        comparison = dvcray.compare(tmp_path / "p.json", file, labels, resamples=100)
        results.append((dvcray.evaluate(file, labels), comparison, dvcray.inspect(file)))
    assert results[0] == results[1] == results[2]
    evaluation, _, facts = results[0]
    assert evaluation.scores["soda_c"] == pytest.approx(50)
    assert (evaluation.videos.scored, facts["videos"], facts["events"]) == (2, 2, 1)


def test_a_bad_parquet_file_is_refused_with_the_cause(tmp_path):
    file, row = tmp_path / "p.parquet", {"video": ["a"], "start_seconds": [0], "sentence": ["x"]}
    newer = {"dvcray": json.dumps({"format": "dvcray predictions file", "format_version": 2})}
    for table, message in [
        (pa.table(row), "no column 'end_seconds'"),
        (pa.table(row | {"end_seconds": [None]}), "row 1: None is not a finite"),
        (pa.table(row, metadata=newer), "format version 2"),
    ]:
        pq.write_table(table, file)
        with pytest.raises(InputError, match=message):
            read_predictions(file)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match="not readable as Parquet"):
        read_predictions(file)


def test_the_file_is_a_challenge_submission(tmp_path):
    event = Event(np.float32(0), np.float32(1), "stir", np.float32(0.5))
    assert write_predictions_stream(tmp_path / "p.json", iter([("a", [event])])) == 1
    document = json.loads((tmp_path / "p.json").read_bytes())
    assert document["results"] == {"a": [EVENT | {"confidence": 0.5}]}
    assert document.keys() >= {"version", "external_data", "format_version"}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("second", "message"),
    [(("a", []), "'a' comes twice"), (("b", [Event(0, math.inf, "")]), "'b': .* not finite")],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, name, second, message):
    write_predictions(tmp_path / name, PREDICTIONS)
    with pytest.raises(InputError, match=message):
        write_predictions_stream(tmp_path / name, [("a", []), second])
    assert read_predictions(tmp_path / name) == PREDICTIONS
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_a_folder_in_the_files_place_is_refused_before_any_work(tmp_path):
    videos = iter(PREDICTIONS.items())
    with pytest.raises(InputError, match="is a folder"):
        write_predictions_stream(tmp_path, videos)
    assert dict(videos) == PREDICTIONS


def test_other_programs_files_are_read(tmp_path):
    event = {"timestamp": ["1.5", "2"], "sentence": "stir", "proposal_score": 0.3}
    (tmp_path / "p.json").write_text(json.dumps({"results": {"a": [event]}}))
    assert read_predictions(tmp_path / "p.json") == {"a": [Event(1.5, 2, "stir")]}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "no 'results'"),
        ({"a": {"timestamps": [], "sentences": []}}, "no 'results'"),
        ({"results": [EVENT]}, "no 'results'"),
        ({"format": "dvcray predictions file", "format_version": 2}, "format version 2"),
        ({"results": {"a": EVENT}}, "video 'a': its events must be a list"),
        ({"results": {"a": [EVENT, {"timestamp": [0, 1]}]}}, "event 2 has no 'sentence'"),
        ({"results": {"a": [EVENT | {"sentence": None}]}}, "event 1: a sentence is text"),
        ({"results": {"a": [EVENT | {"timestamp": [0, math.nan]}]}}, "event 1: nan is not"),
        ({"results": {"a": [EVENT | {"timestamp": [1]}]}}, "event 1: a timestamp is"),
        ({"results": {"a": [EVENT | {"confidence": "high"}]}}, "event 1: the confidence 'high'"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, document, message):
    (tmp_path / "p.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"p.json: .*{message}"):
        read_predictions(tmp_path / "p.json")
