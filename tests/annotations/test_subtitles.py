import json
import re
from pathlib import Path

import av
import pytest

import dvcray
from dvcray import Event, InputError
from dvcray.annotations.files import read_annotations, read_predictions
from dvcray.outputs.captions import render, write_captions
from dvcray.storage.location import Location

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
        write_captions(Location.of(tmp_path), key, events, form)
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
        write_captions(folder, "a", [], form)
    with pytest.raises(InputError, match="both for the video 'a'"):
        events_in(tmp_path)
    (tmp_path / "a.csv").unlink()
    (tmp_path / "val.json").write_text(json.dumps({"b": {"timestamps": [], "sentences": []}}))
    with pytest.raises(InputError, match=r"val.json: .* only the video that it is named after"):
        events_in(tmp_path)
    write_captions(folder, "a", [], "srt")
    assert list(events_in(tmp_path)) == ["a"]
    assert "passing over 1 files, such as val.json" in caplog.text
