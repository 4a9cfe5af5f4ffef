from datetime import date, time, timedelta
from pathlib import Path

import openpyxl
import pytest

from dvcray import Event, InputError
from dvcray.annotations.files import read_annotations, read_predictions

HEADER = ["video", "start", "end", "sentence"]


@pytest.fixture
def save(tmp_path):
    def save(**sheets):
        """A cell is a value, or a value and its number format."""
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            sheet.sheet_state = "hidden" if title == "hidden" else "visible"
            for y, row in enumerate(rows, 1):
                for x, cell in enumerate(row, 1):
                    value, *number_format = cell if isinstance(cell, tuple) else [cell]
                    sheet.cell(y, x, value)
                    if number_format:
                        [sheet.cell(y, x).number_format] = number_format
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return save


def table(*videos):
    return [HEADER, *([video, 0, 1, "x"] for video in videos)]


def test_a_sheet_is_read_as_a_table(save):
    rows = [[7, 1.234, 0.1 + 2.2, 'Olá, "café"\nagain'], [], ["b.mp4", "0:02", 4, "y"]]
    file = save(labels=[["Kitchen labels"], [], *([None, *row] for row in [HEADER, *rows])])
    expected = {"7": [Event(1.234, 2.3, 'Olá, "café"\nagain')], "b": [Event(2, 4, "y")]}
    assert read_predictions(file) == expected


@pytest.mark.parametrize(
    ("start", "end", "span"),
    [
        ((time(0, 1, 2, 500_000), "mm:ss.0"), (time(1, 2, 5), "h:mm:ss"), (62.5, 3725)),
        ((time(0, 0), "h:mm:ss"), (timedelta(minutes=2), "[h]:mm:ss"), (0, 120)),
        ((time(0, 15), "h:mm"), (time(1, 30), "h:mm"), (15, 90)),
        ((time(23, 50), "h:mm"), (timedelta(hours=25, minutes=30), "[h]:mm:ss"), (1430, 1530)),
    ],
)
def test_a_time_is_read_as_it_was_typed(save, start, end, span):
    assert read_predictions(save(a=[HEADER, ["a", start, end, "x"]])) == {"a": [Event(*span, "x")]}


def test_sheets_of_labels_are_merged_and_the_rest_are_named(save, caplog):
    file = save(notes=[["Read me"]], Monday=table("a"), Tuesday=table("b"), hidden=table("c"))
    assert list(read_annotations(file, "train")) == ["a", "b"]
    assert "a.xlsx#notes: no header" in caplog.text
    assert "'hidden' is hidden" in caplog.text
    assert list(read_annotations(f"{file}#Tuesday")) == ["b"]


def test_a_sheet_may_be_a_subset(save):
    assert list(read_annotations(save(Train=table("a"), Validation=table("b")), "val")) == ["b"]


def test_a_tools_export_is_known_in_a_workbook(save):
    export = Path(__file__).parent / "data" / "labels" / "yard.tsv"
    rows = [line.split("\t") for line in export.read_text().splitlines()]
    assert read_annotations(save(events=rows)) == read_annotations(export)


def test_an_id_that_became_a_date_is_warned_of(save, caplog):
    read_annotations(save(a=table((date(2024, 3, 1), "d-mmm"))))
    assert "made a date of '01-Mar'" in caplog.text


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"draft": table("a"), "final": table("a")}, "on the sheets 'draft' and 'final'.*#final"),
        ({"one": table("a"), "two": [HEADER, [], ["b", 0, "?", "x"]]}, "#two: line 3, end"),
        ({"notes": [["Read me"]]}, "no header names"),
        ({"a": table(1.23456789012345e18)}, "mangled the id"),
        ({}, "no videos found"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(save, sheets, message):
    with pytest.raises(InputError, match=message):
        read_annotations(save(**sheets))
