import json
import re
from pathlib import Path

import av
import pytest

import dvcray
from dvcray import Event, InputError
from dvcray.annotations.files import read_annotations, read_predictions
from dvcray.outputs.captions import render
from dvcray.storage.location import Location
from tests.caption_files import write_caption_file
from tests.speech.narration import ffmpeg

LABELS = Path(__file__).parent / "data" / "labels"
SOUP = (
    Event(0.4, 3.1, "first rinse the lentils"),
    Event(3.11, 6, "then warm a pot"),
    Event(6.01, 9, "and add cumin"),
)
CUE = "1\n00:00:01,000 --> 00:00:02,000\nx\n"
CAPTIONS = {
    "007": [Event(0, 2.5, "=1+1, café ## 2", 0.5), Event(2.5, 3725, "=1+1, café ## 2", 0.25)],
    "my.dog": [Event(1, 2, "350", 0.5)],
    "quiet": [],
}


def events_in(source):
    return {key: video.events for key, video in read_annotations(source).items()}


def sentences_of(tmp_path, *cues):
    """Each cue lasts until the next."""
    blocks = (f"{n}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{cue}\n" for n, cue in enumerate(cues))
    (tmp_path / "a.srt").write_text("\n".join(blocks))
    return [event.sentence for event in events_in(tmp_path / "a.srt")["a"]]


def test_youtubes_rolling_subtitles_give_each_line_once():
    assert events_in(LABELS / "soup.en.vtt") == {"soup": SOUP}


def test_a_cue_may_be_only_a_number():
    assert events_in(LABELS / "oven.en.vtt") == {"oven": (Event(0.16, 2.31, "350"),)}


@pytest.mark.parametrize("filler", [" \n", "\n", ""])
@pytest.mark.parametrize("name", ["soup.en", "oven.en"])
def test_rolling_subtitles_converted_to_srt_give_the_same(tmp_path, name, filler):
    def clock(ms):
        return f"00:00:{ms // 1000:02},{ms % 1000:03}"

    with av.open(LABELS / f"{name}.vtt") as container:
        cues = [(p.pts, p.pts + p.duration, bytes(p).decode()) for p in container.demux() if p.size]
    text = "".join(
        f"{number}\n{clock(start)} --> {clock(end)}\n{re.sub('<.*?>', '', lines)}\n\n"
        for number, (start, end, lines) in enumerate(cues, 1)
    )
    (tmp_path / f"{name}.srt").write_text(text.replace("\n \n", f"\n{filler}"))
    assert events_in(tmp_path) == events_in(LABELS / f"{name}.vtt")


def test_roll_up_captions_give_each_line_once(tmp_path):
    cues = "one", "one\ntwo", "one\ntwo\ntwo", "two\ntwo\nthree"
    assert sentences_of(tmp_path, *cues) == ["one", "two", "two", "three"]


def test_people_may_repeat_themselves(tmp_path):
    cues = "Run!", "Run!", "Run!\nWhy?", "A bear."
    assert sentences_of(tmp_path, *cues) == ["Run!", "Run!", "Run! Why?", "A bear."]


def test_dotted_names_keep_their_dots_and_sentences_lose_their_markup():
    kettle = (Event(1, 4, "A kettle boils."),)
    assert events_in(LABELS / "dotted") == {"my.dog": kettle, "my.cat": kettle, "talk": kettle}


@pytest.mark.parametrize(
    "tag", ["en", "EN", "eng", "en_US", "zh-Hans", "en-orig", "de-en", "en.forced", "mp4.en", "mp4"]
)
def test_a_language_tag_is_no_part_of_the_id(tmp_path, tag):
    (tmp_path / f"Dr. Who [a_b].{tag}.srt").write_text(CUE)
    assert list(events_in(tmp_path)) == ["Dr. Who [a_b]"]


@pytest.mark.parametrize("stem", ["my.cat", "take.2", "a.b.c", "news.tv", "s01.the-end"])
def test_other_endings_are_part_of_the_id(tmp_path, stem):
    (tmp_path / f"{stem}.srt").write_text(CUE)
    assert list(events_in(tmp_path / f"{stem}.srt")) == [stem]


@pytest.mark.parametrize(("name", "video"), [("dr.no.srt", "dr.no"), ("film.cat.srt", "film")])
def test_a_video_beside_its_subtitles_settles_the_id(tmp_path, name, video):
    (tmp_path / name).write_text(CUE)
    (tmp_path / f"{video}.mp4").touch()
    assert list(events_in(tmp_path)) == list(events_in(tmp_path / name)) == [video]


@pytest.mark.parametrize("form", ["text", "json", "srt", "vtt", "csv"])
def test_the_folder_that_caption_wrote_is_labels_and_predictions(tmp_path, caplog, form):
    for key, events in CAPTIONS.items():
        write_caption_file(Location.of(tmp_path), key, events, form)
    expected = {
        key: tuple(Event(e.start_seconds, e.end_seconds, e.sentence) for e in events)
        for key, events in CAPTIONS.items()
    }
    assert events_in(tmp_path) == expected
    assert read_predictions(tmp_path) == {key: list(events) for key, events in expected.items()}
    assert (dvcray.inspect(tmp_path)["videos"], caplog.messages) == (3, [])


def test_the_text_that_caption_prints_is_labels(tmp_path):
    (tmp_path / "all.txt").write_text(render(dict(reversed(CAPTIONS.items())), "text"))
    counts = {key: len(events) for key, events in events_in(tmp_path / "all.txt").items()}
    assert counts == {"quiet": 0, "my.dog": 1, "007": 2}


def test_no_file_in_a_folder_is_passed_over_or_merged_unannounced(tmp_path, caplog):
    folder = Location.of(tmp_path)
    for form in ("json", "csv"):
        write_caption_file(folder, "a", [], form)
    with pytest.raises(InputError, match="both for the video 'a'"):
        events_in(tmp_path)
    (tmp_path / "a.csv").unlink()
    (tmp_path / "val.json").write_text(json.dumps({"b": {"timestamps": [], "sentences": []}}))
    with pytest.raises(InputError, match=r"val.json: .* only the video that it is named after"):
        events_in(tmp_path)
    write_caption_file(folder, "a", [], "srt")
    assert list(events_in(tmp_path)) == ["a"]
    assert "passing over 1 files, such as val.json" in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.srt", ""),
        ("a.srt", "\ufeff\r\n"),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\n<i></i>\n"),
        ("a.vtt", "WEBVTT\nKind: captions\n\nNOTE to do\n"),
        ("a.sbv", ""),
        ("a.ass", "[Script Info]\n"),
        ("a.ttml", ""),
    ],
)
def test_an_empty_file_is_no_video_in_which_nothing_happens(tmp_path, caplog, name, content):
    (tmp_path / name).write_text(content)
    for source in (tmp_path / name, tmp_path):
        with pytest.raises(InputError, match=rf"{name}.* no subtitles"):
            events_in(source)
    (tmp_path / "b.srt").write_text(CUE)
    assert list(events_in(tmp_path)) == ["b"]
    assert f"{name}, hold no subtitles" in caplog.text


@pytest.mark.parametrize("suffix", [".ass", ".ttml"])
def test_what_ffmpeg_converts_gives_the_same_events(tmp_path, suffix):
    (tmp_path / "a.srt").write_text(CUE.replace("x", "<i>Salt</i>, oil\n& café"))
    ffmpeg("-i", tmp_path / "a.srt", file := tmp_path / f"a{suffix}")
    assert events_in(file) == {"a": (Event(1, 2, "Salt, oil & café"),)}


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.sbv", "0:00:01.000,0:00:02.000\nx\n\n0:00:03.000,0:0x\ny\n", "line 4: .* not a time"),
        ("a.ttml", "<tt", "cannot be read as TTML"),
        ("a.ass", "[Events]\nDialogue: 0,soon,late,Default,,0,0,0,,x", "cannot be read as ASS"),
    ],
)
def test_broken_subtitles_are_explained(tmp_path, name, content, words):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=words):
        events_in(tmp_path / name)


@pytest.mark.parametrize(
    "cues",
    [
        ["<u>Oil</u> the chain", "Oil <u>the</u> chain", "Oil the <u>chain</u>"],
        ["Oil the chain", "<b>Oil</b> the\nchain", "Oil the chain", "Oil the\n<b>chain</b>"],
        ['<font color="#0f0">Oil</font> the chain', '<font color="#0f0">Oil the</font> chain'],
        [r"{\c&HFF&}Oil{\r} the chain", r"Oil {\c&HFF&}the{\r} chain"],
    ],
)
def test_words_that_are_highlighted_in_turn_are_one_event(tmp_path, cues):
    assert sentences_of(tmp_path, *cues) == ["Oil the chain"]
    assert events_in(tmp_path)["a"][0].end_seconds == len(cues)


def test_a_highlighted_line_may_be_said_twice(tmp_path):
    cues = ["<u>Go</u> on.", "Go <u>on.</u>"] * 2 + ["Run!", "<i>Run!</i>"]
    assert sentences_of(tmp_path, *cues) == ["Go on.", "Go on.", "Run!", "Run!"]
