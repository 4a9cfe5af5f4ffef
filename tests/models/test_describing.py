import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

import dvcray
from dvcray import Event
from dvcray.api.model_argument import open_captioner
from dvcray.features.table import FeatureTable
from dvcray.models.describers.generation import decode
from dvcray.models.describers.interface import Clip
from dvcray.models.describers.sentences import first_sentence, without_afterthought
from dvcray.models.interface import Example
from dvcray.pipeline.clips import DescribeClips
from dvcray.pipeline.stage import Record
from dvcray.pipeline.streams import Producers
from dvcray.runtime.hardware import Hardware
from tests.local import decoded_clips, extract_locally
from tests.video.numbered import number_on, steady, write_numbered

CPU = Hardware.choose("cpu", "float32")


def test_the_real_describer_names_what_it_sees_in_whole_short_sentences(footage):
    small = {"model.describer.name": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"}
    small |= {"data.backbone": footage / "backbone"}
    picture = Image.new("RGB", (512, 512), "white")
    picture.paste("red", (128, 128, 384, 384))
    clip = Clip(Event(0, 1, ""), (0.5,), np.zeros(1), pixels=np.asarray(picture)[None])
    with open_captioner("pretrained", small, Producers()) as trained:
        trained.captioner.place_on(CPU)
        [[best, other]] = trained.captioner.describer.describe([clip])
        sign = Image.new("RGB", (512, 512), "white")
        ImageDraw.Draw(sign).text((30, 220), "Dr. Smith", fill="black", font_size=90)
        describer = trained.captioner.describer
        describer.prompter.first_words = "A sign says"
        prompt = describer.prompter.with_images(np.asarray(sign)[None], "What does the sign say?")
        [[(reading, _)]] = decode(describer.language_model, [prompt], 1, 20, 0.3)
    assert "Dr. Smith" in reading
    assert best.sentence.startswith("A red square")
    assert best.sentence.endswith(".")
    assert other.sentence != best.sentence
    assert 0.1 < best.confidence < 1
    assert len(trained.card.model.describer.revision) == 40


@pytest.mark.parametrize(
    ("answer", "sentence"),
    [
        ("A dog runs. It is brown.", "A dog runs."),
        ("  **A dog** runs,\n- and barks", "A dog runs."),
        ("<think>Hm. A cat?</think> A dog runs 3.5 km!", "A dog runs 3.5 km."),
        ('A sign says "stop."', "A sign says stop."),
        ("\u72d7\u5728\u8dd1\u3002\u5b83", "\u72d7\u5728\u8dd1\u3002"),
        ("<think>cut off", ""),
        ("Dr. Smith waves a U.S. flag. Then", "Dr. Smith waves a U.S. flag."),
        ("Sure! Here is one:\n1. A man cooks.", "A man cooks."),
        ("Of course! A dog runs.", "A dog runs."),
        ("Sure, here's a sentence: A dog runs.", "A dog runs."),
        ("**Description**\nA dog runs.", "A dog runs."),
        ("**Caption:** A dog runs.", "A dog runs."),
        ("# Scene\n\nA dog runs.", "A dog runs."),
        ("```text\nA dog runs.\n```", "A dog runs."),
        ("**A dog runs**\n", "A dog runs."),
        ("Here is a dog.", "Here is a dog."),
    ],
)
def test_an_answer_becomes_one_sentence(answer, sentence):
    assert first_sentence(answer) == sentence


def test_only_an_afterthought_is_dropped():
    assert without_afterthought("A man stands, holding a phone, waving.") == "A man stands."
    assert without_afterthought("A room with a TV, a couch.") == "A room with a TV, a couch."


def test_overlapping_events_get_the_frames_of_their_times_in_any_order(footage, tmp_path):
    write_numbered(tmp_path / "videos" / "a.mp4", steady(30))
    extract_locally(tmp_path / "videos", tmp_path / "table", footage / "backbone")
    [video] = FeatureTable.open(tmp_path / "table").read(["a"])
    spans = [(20, 30), (0, 30), (5, 6), (5, 6), (0, 12)]
    example = Example(video, tuple(Event(*span, "") for span in spans))
    size = {"model.describer.frame_width": 96, "model.describer.seconds_per_frame": 3}
    with open_captioner("pretrained", footage.tiny | size, Producers()) as trained:
        captioner = trained.captioner
    clips, times = decoded_clips(captioner, example), captioner.frame_times(example)
    assert [tuple(number_on(frame) / 10 for frame in clip.pixels) for clip in clips] == times
    assert [(clip.event.start_seconds, clip.event.end_seconds) for clip in clips] == spans
    assert max(map(len, times)) == 2


@pytest.mark.gpu
def test_a_gpu_describes_as_the_cpu_does(footage):
    video, options = footage / "videos" / "val0.mp4", {"overrides": footage.tiny}
    ours, theirs = (
        dvcray.caption(video, device=device, precision="float32", **options).events["val0"]
        for device in ("cuda", "cpu")
    )
    assert [event.sentence for event in ours] == [event.sentence for event in theirs]
    assert torch.cuda.max_memory_allocated()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "a list with an item for each of 2 clips, and it gave None"),
        ([[dvcray.Candidate("A cat.")]], "a list with an item for each of 2 clips"),
        ([["A cat."]] * 2, "each clip a list of dvcray.Candidate"),
        ([[dvcray.Candidate("A cat.", -2.5)]] * 2, r"confidences from 0 to 1, and it gave .-2.5"),
    ],
)
def test_a_describers_wrong_answer_is_named(answer, message):
    class Mistaken(dvcray.Describer):
        def describe(self, clips):
            return answer

    (stage := DescribeClips(Mistaken(dvcray.DescriberConfig(), None))).load(CPU)
    clip = Clip(Event(0, 1, ""), (0.5,), np.zeros(1))
    with pytest.raises(dvcray.InputError, match=f"Mistaken.describe must give {message}"):
        stage([Record("a", "a.mp4", clip)] * 2)
