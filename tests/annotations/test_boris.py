from pathlib import Path

import pytest

from dvcray import Event, InputError
from dvcray.annotations.files import read_annotations
from dvcray.events import AnnotatedVideo

LABELS = Path(__file__).parent / "data" / "labels"
EVENTS = (Event(2, 9.5, "pecks at grain"), Event(15.25, 21, "drinks from the trough"))
YARD = {"yard": AnnotatedVideo("yard", 60, EVENTS)}
OBSERVATION = (
    "Observation id,Description,Source,Time offset (s),Media duration (s),Subject,Behavior"
)
AGGREGATED = f"{OBSERVATION},Behavior type,Start (s),Stop (s),Duration (s),Media file name\n"
TABULAR = f"{OBSERVATION},Behavior type,Time,Media file name\n"
OLD_TABULAR = "Time,Media file path,Total length,FPS,Subject,Behavior,Comment,Status\n"
ONE_FILE = "o1,Morning,player #1:C:/clips/yard.mp4|player #2:side.mp4,100,60.000|61.000"
MOMENTS = [
    ("hen,pecks at grain", "START", "102.000"),
    ("hen,pecks at grain", "STOP", "109.500"),
    ("hen,flaps", "POINT", "112.000"),
    ("duck,drinks from the trough", "START", "115.250"),
    ("duck,drinks from the trough", "STOP", "121.000"),
]


def read(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    return read_annotations(tmp_path / "a.csv")


@pytest.mark.parametrize(("name", "has_point"), [("yard.tsv", True), ("yard_renamed.tsv", False)])
def test_aggregated_events_give_their_behaviours(caplog, name, has_point):
    assert read_annotations(LABELS / name) == YARD
    assert ("point events left out, since they have no length: 1" in caplog.text) == has_point


@pytest.mark.parametrize(
    "text",
    [
        AGGREGATED
        + f"{ONE_FILE},duck,drinks from the trough,STATE,115.250,121.000,5.750,Not found\n"
        f"{ONE_FILE},hen,pecks at grain,STATE,102.000,109.500,7.500,C:/clips/yard.mp4",
        TABULAR + "".join(f"{ONE_FILE},{','.join(moment)},yard.mp4\n" for moment in MOMENTS),
        f"Observation id,o1\nDescription,Morning\nTime offset (s),100.0\n\n{OLD_TABULAR}"
        + "".join(f"{time},yard.mp4,60.000,25,{who},,{kind}\n" for who, kind, time in MOMENTS),
        (LABELS / "yard.tsv")
        .read_text()
        .replace("(s)", "\uff08s\uff09")
        .replace(".", ",")
        .replace(",mp", ".mp"),
    ],
    ids=["aggregated", "tabular", "tabular of version 7", "saved again with decimal commas"],
)
def test_other_exports_give_the_same_events(tmp_path, text):
    assert read(tmp_path, text) == YARD


def test_each_subjects_start_meets_its_own_stop(tmp_path):
    rows = [
        ("1", "hen", "START"),
        ("2", "duck", "START"),
        ("3", "duck", "STOP"),
        ("4", "hen", "STOP"),
    ]
    text = "".join(f"{time},a.mp4,60,25,{who},eats,,{kind}\n" for time, who, kind in rows)
    assert read(tmp_path, OLD_TABULAR + text)["a"].events == (
        Event(1, 4, "eats"),
        Event(2, 3, "eats"),
    )


def test_files_played_in_a_row_get_their_own_times(tmp_path):
    spans = ["50,60", "55,70.1", "60,65"]
    row = "o1,,player #1:a.mp4;b.mp4,0,60.000;30.000,hen,eats,STATE,%s,1,a.mp4\n"
    assert read(tmp_path, AGGREGATED + "".join(row % span for span in spans)) == {
        "a": AnnotatedVideo("a", 60, (Event(50, 60, "eats"), Event(55, 60, "eats"))),
        "b": AnnotatedVideo("b", 30, (Event(0, 10.1, "eats"), Event(0, 5, "eats"))),
    }


def test_a_row_of_totals_is_no_event(tmp_path, caplog):
    total = "\t".join(["Total", *[""] * 3, "180", *[""] * 6, "29.25", "42.5"])
    assert read(tmp_path, (LABELS / "yard.tsv").read_text() + total) == YARD
    assert "line 5 names no behaviour" in caplog.text


def test_two_observations_of_a_video_are_merged_aloud(tmp_path, caplog):
    text = (LABELS / "yard.tsv").read_text().replace("yard1", "yard2", 1)
    assert read(tmp_path, text) == YARD
    assert "in several observations, such as 'yard.mp4'" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{OLD_TABULAR}1,a.mp4,60,25,hen,eats,,START", "line 2: 'eats' is not one of a START and"),
        (f"{OLD_TABULAR}1,a.mp4,60,25,hen,eats,,STOP", "line 2: 'eats' is not one of a START and"),
        ((LABELS / "yard.tsv").read_text().replace("yard.mp4", "b.mp4", 1), "plays several files"),
    ],
    ids=lambda value: value[-20:],
)
def test_times_that_cannot_be_known_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
