import os
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import pytest

from dvcray.features.result import UnusableFile
from dvcray.storage.location import Location
from dvcray.video.backends import pictures_of
from dvcray.video.decoder import Decoder
from dvcray.video.sampling import Framing, sample_times
from dvcray.video.timeline import read_timeline
from tests.video.numbered import number_on, steady, write_numbered
from tests.video.playing import FRAMING, decode

VARIABLE = np.cumsum(np.random.default_rng(0).choice([0.02, 0.04, 0.3], 60)).round(2)
SHORT_GOP = {"g": "12"}
OPEN_GOP = {"x264-params": "open-gop=1:keyint=12:bframes=3:b-adapt=0:scenecut=0"}

# Of the video stream, by ffprobe. Where it gives none, of the file.
ZOO_SECONDS = {
    "av1_video.mkv": 5.0,
    "discard_first_keyframe.mp4": 1.0,
    "flipping_a_pancake.mkv": 10.381,
    "h265_10bits.mp4": 1.0,
    "h265_video.mp4": 1.0,
    "made_vfr_pancake.mp4": 10.234,  # The file's: the stream's stops short of its last frames.
    "msvd_klteYv1Uv9A_27_33.avi": 6.067,
    "nasa_13013.mp4": 13.013,
    "nasa_13013_hdr.mp4": 13.0,
    "nasa_13013_rotated.mp4": 0.567,
    "test_non_zero_start.mp4": 0.4,
    "testsrc2_vp9.webm": 1.0,
    "video_180.mov": 0.1,
    "video_90.mov": 0.1,
}


@pytest.mark.parametrize(
    ("name", "times", "codec", "options"),
    [
        ("steady.mp4", steady(6), "libx264", SHORT_GOP),
        ("variable.mp4", VARIABLE - VARIABLE[0], "libx264", SHORT_GOP),
        ("variable-late.mp4", VARIABLE + 5, "libx264", SHORT_GOP),
        ("variable-late.mkv", VARIABLE + 5, "libx264", SHORT_GOP),
        ("variable.webm", VARIABLE, "libvpx-vp9", SHORT_GOP),
        ("open-gop.mp4", steady(6), "libx264", OPEN_GOP),
        ("h264.avi", steady(6), "libx264", SHORT_GOP),
        ("b-frames.avi", steady(6), "mpeg4", {"g": "12", "bf": "2"}),
        ("broadcast.ts", steady(6) + 1, "libx264", SHORT_GOP),
        ("é ü: 100%.flv", steady(6), "libx264", SHORT_GOP),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_sample_is_the_frame_shown_at_its_time(decoder, tmp_path, name, times, codec, options):
    file = write_numbered(tmp_path / name, times, codec=codec, options=options)
    duration, frames = decode(decoder, file)
    starts = times - times[0]
    assert duration == pytest.approx(starts[-1], abs=0.31)
    shown = np.searchsorted(starts, sample_times(duration, 3) + 1e-9, side="right") - 1
    assert [number_on(frame) for frame in frames] == shown.tolist()


def test_a_recording_that_states_no_duration_decodes(decoder, tmp_path):
    file = write_numbered(tmp_path / "a.webm", steady(3), codec="libvpx", muxing={"live": "1"})
    duration, frames = decode(decoder, file, fps=1)
    assert duration == pytest.approx(3, abs=0.1)
    assert [number_on(frame) for frame in frames] == [5, 15, 25]


def test_a_rate_above_the_videos_repeats_frames(decoder, tmp_path):
    _, frames = decode(decoder, write_numbered(tmp_path / "a.mp4", steady(3, rate=1)), fps=2)
    assert [number_on(frame) for frame in frames] == [0, 0, 1, 1, 2, 2]


def test_sample_times_are_the_middles_of_whole_steps():
    assert sample_times(3.0, 1).tolist() == sample_times(3.5, 1).tolist() == [0.5, 1.5, 2.5]
    assert sample_times(0.2, 1).tolist() == [0.1]


@pytest.mark.parametrize("width", [24, 34, 66, 130, 194, 258])
def test_every_width_decodes_to_three_channels(decoder, tmp_path, width):
    file = write_numbered(tmp_path / "a.mp4", steady(1), size=(width, 24), first=2048 + 1024 + 512)
    _, frames = decode(decoder, file, framing=Framing(224, 224))
    assert frames.shape == (3, 224, 224, 3)
    assert frames[:, :, 190:].min() > 200 > 50 > frames[:, :, 90:140].max()


@pytest.mark.parametrize(("name", "seconds"), ZOO_SECONDS.items())
def test_awkward_files_come_out_upright_and_whole(decoder, shared_data, name, seconds):
    file = shared_data / "video-zoo" / name
    duration, frames = decode(decoder, file, fps=1, framing=Framing(32, 32))
    assert duration == pytest.approx(seconds, abs=0.1)
    with av.open(str(file)) as container:
        stream = container.streams.best("video")
        delay = stream.start_time * stream.time_base - container.start_time / av.time_base
        pictures = container.decode(stream)
        picture = next(pictures)
        seconds = picture.time - delay + sample_times(duration, 1)[0]
        while (upcoming := next(pictures, None)) and upcoming.time <= seconds + 1e-6:
            picture = upcoming
    stored = np.asarray(picture.to_image().resize((32, 32), 2), float)
    assert np.abs(np.rot90(stored, picture.rotation // 90) - frames[0]).mean() < 6


def test_the_two_decoders_agree_on_awkward_files(shared_data):
    with closing(Decoder("decord")) as usual, closing(Decoder("pyav")) as pyav:
        for name in ZOO_SECONDS:
            file = shared_data / "video-zoo" / name
            first, second = (decode(each, file, 1, Framing(32, 32))[1] for each in (usual, pyav))
            assert np.abs(first - second.astype(float)).mean() < 1, name


@pytest.mark.parametrize(("use_decord", "name"), [(True, "decord"), (False, "pyav")])
def test_a_small_clip_goes_to_the_decoder_that_is_asked_for(tmp_path, use_decord, name):
    path = str(write_numbered(tmp_path / "a.mp4", steady(3), options=OPEN_GOP))
    pictures = pictures_of(path, read_timeline(path, lambda: None), use_decord)
    assert pictures.__name__ == f"{name}_pictures"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_frames_do_not_pile_up_behind_a_slow_reader(tmp_path):
    """Tiny packets are what let decord run far ahead. Decoded whole, these are 1.1 GB."""
    with av.open(str(tmp_path / "still.mp4"), "w") as container:
        stream = container.add_stream(
            "libx264", 30, {"preset": "ultrafast"}, width=1280, height=720
        )
        still = av.VideoFrame.from_ndarray(np.zeros((1080, 1280), np.uint8), "yuv420p")
        for still.pts in range(400):
            container.mux(stream.encode(still))
        container.mux(stream.encode())
    decoder = Decoder("decord")
    for _ in decoder.frames(Location.of(tmp_path / "still.mp4"), 1, Framing(512, 512), 1):
        time.sleep(0.1)
    status = Path(f"/proc/{decoder.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 250 * 1024


def failure_of(decoder, file):
    with pytest.raises(UnusableFile) as caught:
        decode(decoder, file)
    assert caught.value.failure.path == str(file)
    return caught.value.failure.reason


@pytest.mark.parametrize("name", ["index-last.mp4", "index-first.mp4", "a.mkv", "a.avi"])
def test_a_truncated_file_fails(decoder, tmp_path, name):
    muxing = {"movflags": "faststart"} if "first" in name else None
    file = write_numbered(tmp_path / name, steady(30), muxing=muxing)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    assert "cut short" in failure_of(decoder, file)


def test_files_that_are_not_videos_fail_and_the_next_one_decodes(decoder, tmp_path):
    good = write_numbered(tmp_path / "good.mp4", steady(1))
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile good.mp4\n")
    with av.open(str(tmp_path / "sound.mp4"), "w") as container:
        stream = container.add_stream("aac", 8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux([*stream.encode(silence), *stream.encode()])
    assert failure_of(decoder, tmp_path / "empty.mp4") == "the file is empty"
    assert "not a video" in failure_of(decoder, tmp_path / "playlist.mp4")
    assert "audio only" in failure_of(decoder, tmp_path / "sound.mp4")
    assert "No such file" in failure_of(decoder, tmp_path / "absent.mp4")
    endless = write_numbered(tmp_path / "endless.mkv", np.array([0, 1, 10**5]))
    assert "over the limit of 24" in failure_of(decoder, endless)
    assert len(decode(decoder, good)[1]) == 3


@pytest.mark.parametrize(
    ("fault", "words"), [(signal.SIGSTOP, "hung: no progress for 3 s"), (signal.SIGKILL, "crashed")]
)
def test_a_decoder_that_hangs_or_dies_fails_one_video(decoder, tmp_path, fault, words):
    file = Location.of(write_numbered(tmp_path / "a.mp4", steady(20)))
    frames = decoder.frames(file, 10, Framing(224, 224), batch_size=1, deadline_seconds=3)
    next(frames)
    victim = decoder.pid
    os.kill(victim, fault)
    with pytest.raises(UnusableFile, match=words):
        list(frames)
    with pytest.raises(ProcessLookupError):
        os.kill(victim, 0)
    assert len(decode(decoder, file, fps=1)[1]) == 20


def test_an_abandoned_video_leaves_no_frames_for_the_next(decoder, tmp_path):
    first = write_numbered(tmp_path / "a.mp4", steady(5))
    second = write_numbered(tmp_path / "b.mp4", steady(1), first=100)
    next(decoder.frames(Location.of(first), 10, FRAMING, batch_size=1))
    assert number_on(decode(decoder, second, fps=1)[1][0]) == 105
