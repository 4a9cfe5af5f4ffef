"""Files as data sets, annotation tools, spreadsheets and other captioners write them."""

import json
from pathlib import Path

import pytest

import dvcray
from dvcray import Event, InputError
from dvcray.annotations.files import read_annotations, read_predictions
from dvcray.events import AnnotatedVideo
from dvcray.outputs.predictions import write_predictions

LABELS, PREDICTIONS = (Path(__file__).parent / "data" / name for name in ("labels", "predictions"))
HEADER = "video,start,end,sentence\n"
POND = {"pond": AnnotatedVideo("pond", None, (Event(1.5, 6.25, "A duck lands."),))}
ELAN_TIMES = "\t".join(
    f"{name} - {notation}"
    for name in ("Begin Time", "End Time", "Duration")
    for notation in ("hh:mm:ss.ms", "ss.msec", "msec", "PAL")
)
ELAN_CELLS = (
    "00:00:01.500\t1.5\t1500\t00:00:01:12\t00:00:06.250\t6.25\t6250\t00:00:06:06\t"
    "00:00:04.750\t4.75\t4750\t00:00:04:18"
)
VIA = "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata"
VIA_ROW = '"1_a","[""pond.mp4""]",0,"[1.5,6.25]","[]","{""1"":""_DEFAULT"",""2"":""%s""}"'


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return read_annotations(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "video_id", "duration", "sentence", "spans"),
    [
        ("narrations.csv", "K1", None, "lift kettle", [(1, 3.4)]),
        ("windows.jsonl", "bakery_60.0_210.0", 150, "A baker shapes a loaf.", [(10, 24), (80, 96)]),
        ("elan.txt", "playroom", None, "A child stacks blocks.", [(1.2, 4.5)]),
        ("via.csv", "pond", None, "A duck lands.", [(1.5, 6.25)]),
        ("total.csv", "k", None, "a.", [(0, 5)]),
    ],
)
def test_a_sample_file_gives_its_events(name, video_id, duration, sentence, spans):
    video = AnnotatedVideo(video_id, duration, tuple(Event(*span, sentence) for span in spans))
    assert read_annotations(LABELS / name) == {video_id: video}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "epic.csv",
            "narration_id,participant_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,"
            "start_frame,stop_frame,narration,verb\n"
            "p_0,P1,pond,,00:00:01.50,00:00:06.25,90,375,A duck lands.,land",
        ),
        ("a.csv", "video,start,end,caption_ms,text\npond,1.5,6.25,1700,A duck lands."),
        ("a.csv", "videos,start,end,captions\npond,1.5,6.25,A duck lands."),
        ("a.csv", "video,file,start,end,text\npond,clips/pond.mp4,1.5,6.25,A duck lands."),
        ("a.csv", "vid,youtube_id,start,end,text\npond,v_pond,1.5,6.25,A duck lands."),
        ("a.csv", "video,start,start_ms,end,text\npond,1.5,1500,6.25,A duck lands."),
        (
            "a.jsonl",
            '{"video": "pond", "path": "a/pond.mp4", "span": [1.5, 6.25], "text": "A duck lands."}',
        ),
        (
            "pond.txt",
            f'"#file:///a/pond.eaf -- Mon"\n\n{ELAN_TIMES}\tdefault\n{ELAN_CELLS}\tA duck lands.',
        ),
        (
            "a.txt",
            f"{ELAN_TIMES}\tAction\tFile\tFile Path\n"
            f"{ELAN_CELLS}\tA duck lands.\tpond.eaf\tC:\\pond.eaf",
        ),
        ("pond.csv", "Begin Time - msec,End Time - msec,default\n1500,6250,A duck lands."),
        ("a.csv", f"{VIA}\n{VIA_ROW % 'A duck lands.'}"),
        (
            "a.csv",
            '# ATTRIBUTE = {"2":{"aname":"what","options":{"0":"A duck lands."}}}\n'
            f"{VIA}\n{VIA_ROW % 0}",
        ),
    ],
)
def test_other_forms_give_the_same_event(tmp_path, caplog, name, text):
    assert read(tmp_path, name, text) == POND
    assert not caplog.messages


@pytest.mark.parametrize(
    ("name", "start", "end"), [("unicode-text.txt", 0, 15.2), ("utf16.srt", 1, 4.5)]
)
def test_utf_16_gives_its_events(name, start, end):
    [video] = read_annotations(LABELS / name).values()
    assert video.events == (Event(start, end, "A café owner\u2019s soup."),)


def test_coins_steps_are_events():
    unscrew = "unscrew the old bulb"
    steps = (Event(10, 18, unscrew), Event(22, 37, "screw in the new bulb"))
    assert read_annotations(LABELS / "steps.json", "train") == {
        "lamp01": AnnotatedVideo("lamp01", 64, steps)
    }
    assert read_annotations(LABELS / "steps.json", "test") == {
        "lamp02": AnnotatedVideo("lamp02", 50, (Event(4, 12, unscrew),))
    }


@pytest.mark.parametrize(
    ("other", "cells", "sentences", "is_in_doubt"),
    [
        *(
            (title, ["A pond,lands", "A pond,dives"], ["lands", "dives"], False)
            for title in ("Behaviour", "behavior", "label", "action")
        ),
        ("behaviour", [",lands", ",lands"], ["lands", "lands"], False),
        ("behaviour", ["A pond,lands", ",dives"], ["lands", "dives"], False),
        ("behaviour", ["blurry,a", ",b", ",c", "unsure,d"], ["a", "b", "c", "d"], False),
        ("behaviour", ["It lands,fly", "It dives,swim"], ["It lands", "It dives"], False),
        ("behaviour", ["A pond,lands"], ["A pond"], True),
        ("label", ["It dives,1", "It dives,2"], ["It dives", "It dives"], True),
        ("code", ["A pond,lands", "A pond,dives"], ["A pond", "A pond"], True),
    ],
)
def test_a_description_may_be_the_videos(tmp_path, caplog, other, cells, sentences, is_in_doubt):
    rows = "".join(f"pond,{n},{n + 1},{own}\n" for n, own in enumerate(cells))
    [video] = read(tmp_path, "a.csv", f"video,start,end,Description,{other}\n{rows}").values()
    assert [event.sentence for event in video.events] == sentences
    assert ("name it 'sentence'" in caplog.text) == is_in_doubt


def test_a_querys_duration_is_always_its_videos(tmp_path):
    queries = [
        {"query": "all", "duration": 150, "vid": "a", "relevant_windows": [[0.2, 150]]},
        {"query": "none", "duration": 60, "vid": "b", "relevant_windows": []},
    ]
    assert read(tmp_path, "a.jsonl", "\n".join(map(json.dumps, queries))) == {
        "a": AnnotatedVideo("a", 150, (Event(0.2, 150, "all"),)),
        "b": AnnotatedVideo("b", 60, ()),
    }


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        *(
            (f"n,{HEADER}1,pond,1.5,6.25,A duck lands.\n{row}", "line 3 looks like a total")
            for row in (",Total,0,5,", ",Grand Total:,,5,1", "TOTAL,,,5,", ",pond Total,,,1 event")
        ),
        (
            f"{ELAN_TIMES}\ttext\tgaze\n{ELAN_CELLS}\tA duck lands.\t\n{ELAN_CELLS}\t\tleft",
            "1 of 2 rows have nothing in the tier 'text'",
        ),
        (
            f"{VIA}\n{VIA_ROW % 'A duck lands.'}\n{VIA_ROW.replace(',6.25', '')}",
            "1 of 2 rows are not temporal segments",
        ),
    ],
)
def test_a_row_that_is_no_event_is_left_out_aloud(tmp_path, caplog, text, warning):
    assert read(tmp_path, "pond.csv", text) == POND
    assert warning in caplog.text


def test_a_video_may_be_named_total(tmp_path, caplog):
    assert list(read(tmp_path, "a.csv", HEADER + "Total,0,5,a sum is shown")) == ["Total"]
    assert not caplog.messages
    read_annotations(LABELS / "total.csv")
    assert "line 3 looks like a total, and is left out" in caplog.text


def test_ids_that_a_spreadsheet_has_mangled_are_refused():
    with pytest.raises(InputError, match="line 2: a spreadsheet has mangled the id"):
        read_annotations(LABELS / "excel_id.csv")


@pytest.mark.parametrize(
    ("row", "warning"),
    [("1-Mar,0,1,x", "made a date of '1-Mar'"), ("a,0,1,#NAME?", "in place of 1")],
)
def test_other_harm_from_a_spreadsheet_is_warned_of(tmp_path, caplog, row, warning):
    read(tmp_path, "a.csv", HEADER + row)
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", HEADER + "a,0,1,x\n#NAME?,0,1,x", "line 3: a spreadsheet has mangled"),
        ("a.csv", "video;start;end;text\n7,23E+18;0;1;x", "a spreadsheet has mangled"),
        ("a.csv", "video,file,start,end,text\na,b.mp4,0,1,x", "'video' or 'file' could be the"),
        ("a.csv", "video,start,from,end,text\na,0,1,2,x", "'start' or 'from' could be the"),
        ("a.csv", "video,start,end,narration_timestamp\na,0,1,0:01", "no .* for the sentence"),
        ("a.csv", "video,start,end,caption,text\na,0,1,00:00:01.2,x", "caption holds times"),
        ("a.csv", "video,start_frame,end_frame,text\na,0,25,x", "'start_frame' counts frames"),
        ("a.jsonl", '{"video": "a", "startFrame": 0, "text": "x"}', "'startFrame' counts frames"),
        ("a.txt", f"{ELAN_TIMES}\thands\tgaze\n", "the tiers are 'hands', 'gaze'"),
        ("a.txt", "Begin Time - PAL\tEnd Time - PAL\ttext\n", "as ss.msec, and not as frames"),
        ("a.csv", f"{VIA}\n{VIA_ROW.replace('_DEFAULT', 'y')}", "the attributes are '1', '2'"),
        ("a.json", '{"project": {}, "attribute": {}, "metadata": {}}', "a VIA project"),
        ("a.boris", '{"observations": {}, "behaviors_conf": {}}', "a BORIS project"),
        ("a.txt", "a\n  0:00.0 - 0:01.0  x\n  0:02 y", "line 3: .* is not START - END"),
    ],
    ids=lambda value: value[:30],
)
def test_what_would_take_guesswork_is_named(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, text)


@pytest.mark.parametrize("reader", [read_annotations, read_predictions])
@pytest.mark.parametrize(
    ("name", "content"),
    [("a.eaf", b"<?xml"), ("a.pdf", b"%PDF-"), ("a.rtf", b"{\\rtf1"), ("a", b"\0\xff")],
)
def test_an_unknown_kind_is_told_the_known_ones(tmp_path, reader, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=r"this kind of file is not read; .*\.csv.*\.srt"):
        reader(tmp_path / name)


@pytest.mark.parametrize("name", ["p.json", "p.parquet", "p.csv", "p.out"])
def test_predictions_are_taken_as_labels(tmp_path, name):
    write_predictions(tmp_path / name, {"pond": [Event(1.5, 6.25, "A duck lands.", 0.5)], "b": []})
    assert read_annotations(tmp_path / name) == POND | {"b": AnnotatedVideo("b", None, ())}


def test_timechats_predictions_are_scored(caplog):
    result = dvcray.evaluate(PREDICTIONS / "bare.json", PREDICTIONS / "bare-labels.json")
    assert result.scores["f1"] == pytest.approx(100)
    assert not caplog.messages


def test_references_in_milliseconds_are_warned_of(caplog):
    dvcray.evaluate(PREDICTIONS / "bare.json", LABELS / "milliseconds.csv")
    assert "6 s and 6000 s. Check that both are in seconds" in caplog.text


def test_an_id_that_itself_starts_with_the_prefix_is_scored():
    result = dvcray.evaluate(PREDICTIONS / "v_id.json", PREDICTIONS / "v_id-labels.json")
    assert (result.videos.scored, result.videos.references) == (2, 2)
    assert result.scores["f1"] == pytest.approx(100)
