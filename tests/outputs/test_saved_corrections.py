"""Corrections survive later rounds, other tabs and other browsers, and stay in their project."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from dvcray.annotations.files import read_annotations
from dvcray.video.synthetic import render_shapes_video
from tests.outputs.reports import (
    DOG,
    download,
    edit,
    press,
    reword,
    rows,
    texts,
    told,
    write_report,
)
from tests.video.numbered import of_fixed_size

FIRST = {"dog": DOG, "cat": [(0, 3, "a cat")], "bird": [(0, 2, "a bird")], "empty": []}
SECOND = {key: [(1, 9, f"a new {key}")] for key in FIRST}
HALF = [(0, 4, "a pup"), *DOG[1:]]


def forget(page):
    """Leaves what another browser has."""
    page.evaluate("() => localStorage.clear()")


def downloaded(page, folder):
    labels = read_annotations(download(page, folder / "latest.json"))
    return {key: told(video) for key, video in labels.items()}


@pytest.fixture
def first(page, tmp_path):
    """A report in which the dog's first event has been reworded."""
    url = write_report(tmp_path, {"p.json": FIRST})
    edit(page, url, "dog")
    reword(page, "a pup")
    return url


@pytest.fixture
def other_tab(page, first):
    tab = page.context.new_page()
    edit(tab, first, "dog")
    yield tab
    tab.close()


@pytest.mark.parametrize("where", ["same page", "same page, no labels", "another folder"])
def test_the_next_round_has_edits_from_before_and_after_the_download(page, first, tmp_path, where):
    file = download(page, tmp_path / "labels.json")
    press(page, "j")
    reword(page, "it leaps")
    edit(page, first, "cat")
    reword(page, "a kitten")
    edit(page, first, "empty")
    press(page, "n", "x", "Enter")

    folder = tmp_path / "next" if where == "another folder" else tmp_path
    labels = None if "no labels" in where else f"{file}#reviewed"
    edit(page, write_report(folder, {"p.json": SECOND}, labels=labels), "dog")
    assert texts(page, "#progress, #message") == ["", "2 of 4 reviewed, 1 started"]
    assert downloaded(page, tmp_path) == SECOND | {
        "dog": [HALF[0], (4, 10, "it leaps"), DOG[2]],
        "cat": [(0, 3, "a kitten")],
        "empty": [(0, 3, "x")],
    }


def test_the_file_alone_carries_a_half_reviewed_video_through_two_rounds(page, first, tmp_path):
    edit(page, first, "cat")
    press(page, "Delete")
    for number in (2, 3):
        file = download(page, tmp_path / f"labels{number}.json")
        forget(page)
        url = write_report(tmp_path / str(number), {"p.json": SECOND}, labels=f"{file}#reviewed")
        edit(page, url, "dog")
        assert texts(page, "#own-track .event.accepted") == ["a pup"]
        assert texts(page, "#progress") == ["0 of 4 reviewed, 2 started"]
        assert downloaded(page, tmp_path) == SECOND | {"dog": HALF, "cat": []}
    page.get_by_text("Copy p.json").click()
    assert rows(page) == SECOND["dog"]


def test_an_older_download_does_not_undo_a_newer_one(page, first, tmp_path):
    older = download(page, tmp_path / "labels.json")
    reword(page, "a hound")
    download(page, tmp_path / "labels (1).json")
    edit(page, write_report(tmp_path, {"p.json": SECOND}, labels=older), "dog")
    assert (rows(page)[0], texts(page, "#message")) == ((0, 4, "a hound"), [""])


@pytest.mark.parametrize(
    ("is_edited_here", "shown", "offered"),
    [(False, "a wolf", "a pup"), (True, "a hound", "a wolf")],
)
def test_work_done_elsewhere_and_work_done_here_are_both_kept(
    page, first, tmp_path, is_edited_here, shown, offered
):
    file = download(page, tmp_path / "labels.json")
    file.write_text(file.read_text().replace("a pup", "a wolf").replace("a bird", "an owl"))
    if is_edited_here:
        reword(page, "a hound")
    edit(page, write_report(tmp_path, {"p.json": SECOND}, labels=f"{file}#reviewed"), "dog")
    assert rows(page)[0][2] == shown
    assert "Two versions of the labels are shown for dog." in texts(page, "#message")[0]
    page.get_by_text("Copy labels").click()
    labels = downloaded(page, tmp_path)
    assert (labels["dog"][0][2], labels["bird"]) == (offered, [(0, 2, "an owl")])


def test_projects_that_share_ids_do_not_share_corrections(page, first, tmp_path):
    edit(page, first, "empty")
    press(page, "n", "x", "Enter")
    unrelated = SECOND | {"empty": []}
    edit(page, write_report(tmp_path / "other", {"p.json": unrelated}), "dog")
    assert downloaded(page, tmp_path) == unrelated
    reword(page, "a poodle")
    edit(page, first, "dog")
    assert rows(page) == HALF


def test_a_page_that_is_written_again_for_other_footage_starts_afresh(page, tmp_path):
    render_shapes_video(tmp_path / "a" / "dog.mp4")
    render_shapes_video(tmp_path / "b" / "fox.mp4")
    shutil.move(tmp_path / "b" / "fox.mp4", tmp_path / "b" / "dog.mp4")
    for folder in "ab":
        of_fixed_size(tmp_path / folder / "dog.mp4")

    def open_report(predicted, folder):
        url = write_report(tmp_path, {"p.json": predicted}, videos=tmp_path / folder, thumbnails=0)
        edit(page, url, "dog")

    open_report(FIRST, "a")
    reword(page, "a pup")
    open_report(SECOND, "b")
    assert rows(page) == SECOND["dog"]
    open_report(SECOND, "a")
    assert rows(page) == HALF


def test_undo_takes_back_only_its_own_tabs_change(page, other_tab):
    press(other_tab, "j")
    reword(other_tab, "it leaps")
    expect(page.locator("#editor textarea").nth(1)).to_have_value("it leaps")
    press(page, "Control+z")
    assert rows(page) == [DOG[0], (4, 10, "it leaps"), DOG[2]]
    press(page, "Control+y")
    assert rows(page) == [HALF[0], (4, 10, "it leaps"), DOG[2]]

    expect(other_tab.locator("#editor textarea").first).to_have_value("a pup")
    press(other_tab, "k")
    reword(other_tab, "a hound")
    expect(page.locator("#editor textarea").first).to_have_value("a hound")
    press(page, "Control+z")
    assert "Another tab has changed" in texts(page, "#message")[0]
    page.reload()
    assert [row[2] for row in rows(page)] == ["a hound", "it leaps", "it sleeps"]


def test_typing_goes_on_whatever_another_tab_does(page, other_tab):
    press(page, "j", "e", *"it ")
    expect(other_tab.locator("#editor textarea").nth(1)).to_have_value("it ")
    reword(other_tab, "a hound")
    expect(page.locator("#editor textarea").first).to_have_value("a hound")
    press(page, *"roams")
    expect(other_tab.locator("#editor textarea").nth(1)).to_have_value("it roams")
    press(other_tab, "j", "Delete")
    page.wait_for_function("() => pending")
    press(page, *" around", "Enter")
    page.reload()
    assert [row[2] for row in rows(page)] == ["a hound", "it roams around", "it sleeps"]


def test_a_tab_that_missed_a_change_does_not_overwrite_it(page, other_tab):
    other_tab.evaluate("() => { onstorage = null; }")
    reword(page, "a hound")
    other_tab.wait_for_function("() => JSON.stringify(localStorage).includes('a hound')")
    press(other_tab, "j", "Delete")
    assert rows(other_tab) == [(0, 4, "a hound"), DOG[2]]


def test_going_back_to_the_page_does_not_bring_back_an_older_sentence(page, other_tab):
    page.goto("about:blank")
    reword(other_tab, "a hound")
    page.go_back(wait_until="networkidle")
    assert (rows(page)[0][2], rows(other_tab)[0][2]) == ("a hound", "a hound")


@pytest.mark.parametrize("subset", ["", "#reviewed"])
def test_what_version_1_saved_and_downloaded_reaches_the_next_round(page, tmp_path, subset):
    """0.2.0 made these files. The dog and the cat were reworded after its download."""
    data = Path(__file__).parent / "data"
    url = write_report(tmp_path, {"p.json": SECOND}, labels=f"{data}/version-1-labels.json{subset}")
    edit(page, url, "dog")
    if subset:
        assert rows(page) == SECOND["dog"]
        page.get_by_text("Copy labels in the file").click()
    assert rows(page) == HALF

    forget(page)
    saved = json.loads((data / "version-1-storage.json").read_text())
    page.evaluate("(saved) => { Object.assign(localStorage, saved); }", saved)
    for _ in ("as version 1 saved them", "and as the download saved them again"):
        edit(page, url, "dog")
        assert texts(page, "#progress, #message") == ["", "2 of 4 reviewed, 1 started"]
        assert downloaded(page, tmp_path) == {
            "dog": [HALF[0], (4, 10, "it leaps"), DOG[2]],
            "cat": [(0, 3, "a kitten")],
            "bird": [(0, 2, "an owl")],
            "empty": SECOND["empty"] if subset else [],
        }
