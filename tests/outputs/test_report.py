"""The page is tested in Chromium, if that is on the PATH."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import dvcray
from dvcray import Event
from dvcray.annotations.activitynet import as_activitynet
from dvcray.events import AnnotatedVideo
from dvcray.outputs.predictions import write_predictions
from dvcray.outputs.report.content import report_content
from dvcray.video.synthetic import render_shapes_video

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"> ${x} <!--"
expect.set_options(timeout=60_000)


def test_errors_are_counted_by_hand():
    truth = (Event(0, 10, "a dog runs"), Event(10, 12, "a cat sleeps"), Event(20, 50, "rain"))
    guesses = [Event(1, 13, "a dog runs"), Event(0, 6, "A dog runs."), Event(23, 50, "snow")]
    references = {"a": AnnotatedVideo("a", 50, truth), "b": AnnotatedVideo("b", 9, truth[:1])}
    content = report_content({"m": {"v_a": guesses}}, [references])
    timing, repetition = (content["models"][0][part] for part in ("timing", "repetition"))
    assert (timing["missed"], timing["extra"], timing["found"]) == (2, 1, 2)
    assert (timing["boundary_seconds"], timing["late_seconds"]) == ([2, 1.5], [2, 1.5])
    lengths = [(group["events"], group["found"], group["meteor"]) for group in timing["by_length"]]
    assert lengths == [(1, 0, None), (2, 50, 100), (1, 100, 0)]
    assert (repetition["repeats"], repetition["commonest"][0]) == (1, ("a dog runs", 2))
    assert [video["id"] for video in content["videos"]] == ["b", "a"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(offline=True), []
    page.on("pageerror", errors.append)
    yield page
    page.close()
    assert errors == []


def test_a_click_seeks_the_player_and_captions_stay_text(page, tmp_path):
    videos = [render_shapes_video(tmp_path / "my videos" / f"{n}.mp4") for n in ("good", "<b>é #1")]
    (tmp_path / "truth.json").write_text(json.dumps(as_activitynet(videos)))
    predictions = {video.id: video.events for video in videos}
    write_predictions(tmp_path / "right.json", predictions)
    write_predictions(tmp_path / "wrong.json", predictions | {"<b>é #1": [Event(0, 99, HOSTILE)]})
    files = [tmp_path / "wrong.json", tmp_path / "right.json"]
    out = tmp_path / "pages" / "report.html"
    dvcray.report(files, out, references=tmp_path / "truth.json", videos=tmp_path / "my videos")

    page.goto(out.as_uri())
    expect(page.locator("#video h2")).to_have_text("<b>é #1")
    page.wait_for_function("() => document.querySelector('video').readyState > 0")
    second = videos[1].events[1]
    page.locator(".event").nth(1).click()
    expect(page.locator("#now p").first).to_contain_text(second.sentence)
    expect(page.locator("#now p").nth(1)).to_contain_text(HOSTILE)
    seconds = page.locator("video").evaluate("video => video.currentTime")
    assert seconds == pytest.approx(second.start_seconds, abs=0.01)
    assert page.locator("img").evaluate("image => image.naturalWidth") == 1120
    assert (page.title(), page.locator("b").count()) == ("dvcray report", 0)


def test_a_model_that_skips_videos_is_named(page, tmp_path, caplog):
    (tmp_path / "truth.csv").write_text("video,start,end,text\na,0,1,a dog\nb,0,1,a cat")
    write_predictions(tmp_path / "p.json", {"a": [Event(0, 1, "a dog")]})
    dvcray.report(tmp_path / "p.json", tmp_path / "r.html", references=tmp_path / "truth.csv")
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator("#scores")).to_contain_text("p.json lacks 1 of the references' videos")
    assert "p.json lacks 1 of" in caplog.text


def test_many_videos_are_searched_sorted_and_walked_by_keyboard(page, tmp_path):
    predictions = {f"v{n}": [Event(0, n + 1, f"thing {n}.")] for n in range(5000)}
    write_predictions(tmp_path / "many.json", predictions)
    dvcray.report(tmp_path / "many.json", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("#list tbody tr").count() < 200

    page.keyboard.press("/")
    page.keyboard.type("THING 123")
    expect(page.locator("#count")).to_have_text("11 of 5,000 videos")
    for keys, chosen in [
        (["Enter", "ArrowDown"], "v1230"),
        (["End"], "v1239"),
        (["Shift+Tab", "Enter"], "v123"),
        (["Enter"], "v1239"),
    ]:
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator("#video h2")).to_have_text(chosen)
