"""Skipping frames must give the pixels that decoding them all gives."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dvcray.pipeline.decoding import DecodeFrames, raw_video
from dvcray.storage.location import Location
from dvcray.video.backends import decord_pictures, pyav_pictures
from dvcray.video.decoder import Decoder
from dvcray.video.frames import frames_of
from dvcray.video.needed_frames import needed_pictures
from dvcray.video.sampling import WHOLE, FrameRequest, Framing, Part, on_keyframes, sample_times
from dvcray.video.timeline import read_timeline
from tests.video.numbered import steady, stripes, write_numbered, write_pictures
from tests.video.playing import FRAMING, numbers_on

PYRAMID = "keyint=12:bframes=3:b-adapt=0:scenecut=0"
X265 = "keyint=12:bframes=4:b-adapt=0:log-level=none:pools=none"
TRUSTED = {
    "phone.mp4": ("libx264", {"x264-params": "keyint=9:bframes=0"}),
    "pyramid.mkv": ("libx264", {"x264-params": PYRAMID}),
    "open.mp4": ("libx264", {"x264-params": f"{PYRAMID}:open-gop=1"}),
    "open.flv": ("libx264", {"x264-params": f"{PYRAMID}:open-gop=1"}),
    "layers.mp4": ("libx265", {"x265-params": f"{X265}:temporal-layers=3"}),
    "open-hevc.mkv": ("libx265", {"x265-params": f"{X265}:open-gop=1"}),
    "closed-hevc.mp4": ("libx265", {"x265-params": f"{X265}:open-gop=0"}),
    "radl.mp4": ("libx265", {"x265-params": f"{X265}:min-keyint=12:scenecut=0:open-gop=0:radl=2"}),
    "vp8.webm": ("libvpx", {"g": "12"}),
    "hidden-frames.webm": ("libvpx-vp9", {"g": "20", "auto-alt-ref": "1", "lag-in-frames": "16"}),
    "av1.mp4": ("libsvtav1", {"g": "16", "preset": "12"}),
}
MISLEADING = {
    "refresh.mp4": ("libx264", {"x264-params": "keyint=8:intra-refresh=1:bframes=0"}),
    "interlaced.mp4": ("libx264", {"x264-params": f"{PYRAMID}:interlaced=1"}),
}
SIZE = Framing(128, 64)


def panning(count, height=64):
    """Noise that moves, so that a frame decoded from a wrong reference differs."""
    noise = np.random.default_rng(0).integers(256, size=(height // 4, 32, 3), dtype=np.uint8)
    return [np.roll(noise.repeat(4, 0).repeat(4, 1), n, axis=1) for n in range(count)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("codecs")
    # As root, SVT-AV1 gives its caller's thread real-time priority. Every later process would
    # inherit that, and starve the other tests, so this thread is thrown away.
    with ThreadPoolExecutor(1) as pool:
        written = {
            name: pool.submit(write_pictures, folder / name, panning(60), 10, codec, options)
            for name, (codec, options) in (TRUSTED | MISLEADING).items()
        }
    return {name: str(each.result()) for name, each in written.items()}


def pixels(path, when, backend, part=WHOLE, framing=SIZE):
    _, *frames = frames_of(path, FrameRequest(when, framing, False, part, backend), lambda: None)
    return frames


def needed(path, times):
    timeline = read_timeline(path, lambda: None)
    return list(needed_pictures(path, timeline, np.array(times), lambda: None))


@pytest.mark.parametrize("name", TRUSTED | MISLEADING)
@settings(max_examples=8)
@given(times=st.lists(st.floats(0, 6), min_size=1, max_size=6).map(sorted))
def test_any_samples_have_the_pixels_of_decoding_in_order(files, name, times):
    np.testing.assert_array_equal(*(pixels(files[name], times, b) for b in ("auto", "pyav")))
    if name in TRUSTED:
        assert len(needed(files[name], times)) == len(times)


@pytest.mark.parametrize("name", MISLEADING)
def test_skipping_gives_up_on_packets_that_mislead(files, name):
    assert needed(files[name], [4.0]) == []


def test_real_files_have_the_pixels_of_decoding_in_order(shared_data):
    paths = [p for p in (shared_data / "video-zoo").iterdir() if p.suffix in (".mp4", ".mkv")]
    assert paths
    for path in map(str, paths):
        np.testing.assert_array_equal(*(pixels(path, 0.7, b) for b in ("auto", "pyav")), path)


def test_a_skipped_keyframe_still_sets_the_size_of_later_ones(tmp_path):
    """The second recording states its parameters once, in a group that no sample needs."""
    with av.open(str(path := tmp_path / "joined.mkv"), "w") as container:
        stream = container.add_stream("libx264", 10, width=128, height=64)
        for first, height in ((0, 64), (20, 32)):
            encoder = av.CodecContext.create("libx264", "w")
            encoder.width, encoder.height, encoder.pix_fmt = 128, height, "yuv420p"
            encoder.time_base, encoder.options = Fraction(1, 10), {"g": "5", "bf": "0"}
            encoder.flags |= av.codec.context.Flags.global_header
            frames = [av.VideoFrame.from_ndarray(each) for each in panning(20, height)]
            packets = [packet for frame in (*frames, None) for packet in encoder.encode(frame)]
            for number, coded in enumerate(packets):
                packet = av.Packet(encoder.extradata * (number == 0) + bytes(coded))
                packet.stream, packet.is_keyframe = stream, coded.is_keyframe
                packet.time_base, packet.pts = encoder.time_base, first + number
                container.mux(packet)
    *_, expected = pyav_pictures(str(path), read_timeline(str(path), lambda: None))
    [picture] = needed(str(path), [3.95])
    assert picture.pixels().shape == (32, 128, 3)
    np.testing.assert_array_equal(picture.pixels(), expected.pixels())


@pytest.mark.parametrize(("name", "firsts"), [("a.mp4", [0, 2, 4]), ("a.avi", [0])])
def test_parts_make_up_the_whole_and_an_untrusted_file_is_one_part(tmp_path, name, firsts):
    file = Location.of(write_numbered(tmp_path / name, steady(7), options={"g": "12"}))
    with closing(Decoder()) as decoder:
        runs = [r for n in range(3) for r in decoder.frames(file, 1, FRAMING, 9, part=Part(n, 3))]
    assert [run.first for run in runs] == firsts
    assert numbers_on(np.concatenate([run.pixels for run in runs])) == list(range(5, 70, 10))


def test_parts_of_clips_make_up_the_whole(files):
    path, clips = files["open.mp4"], Framing(128, 64, num_frames=4)
    parts = [clip for n in range(4) for clip in pixels(path, 1.0, "auto", Part(n, 4), clips)]
    np.testing.assert_array_equal(parts, pixels(path, 1.0, "pyav", framing=clips))


def test_only_a_file_that_would_keep_other_decoders_idle_is_divided(tmp_path):
    files = {"gone": Location.of(tmp_path / "gone"), "remote": Location("s3://bucket/a.mp4")}
    for name, mib in {"long": 600, "middling": 100, "short": 100}.items():
        with (tmp_path / name).open("wb") as file:
            file.truncate(mib * 2**20)
        files[name] = Location.of(tmp_path / name)
    assert parts_of(files, 8) == dict.fromkeys(files, 1) | {"long": 6}
    assert parts_of({"short": files["short"]}, 64) == {"short": 6}


def parts_of(files, num_decoders):
    videos = [raw_video(key, file) for key, file in files.items()]
    return Counter(
        each.video_id for each in DecodeFrames(None, FRAMING, 60).divided(videos, num_decoders)
    )


def test_a_sample_moves_only_to_the_nearest_keyframe_of_its_own_step():
    keyframes = np.array([0.0, 2.1, 2.6, 2.95, 3.0, 5.2])
    assert on_keyframes(sample_times(5.3, 1), keyframes, 1).tolist() == [0, 1.5, 2.6, 3, 4.5]


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_keyframes_come_with_their_true_times(decoder, tmp_path, name):
    options = {"x264-params": "keyint=17:scenecut=0"}
    file = Location.of(write_numbered(tmp_path / name, steady(6), options=options))
    [run] = decoder.frames(file, 1, FRAMING, 9, keyframes=True)
    assert run.times_seconds == pytest.approx([0, 1.7, 2.5, 3.4, 4.5, 5.1])
    assert numbers_on(run.pixels) == [0, 17, 25, 34, 45, 51]


def test_a_narrow_video_keeps_the_pixels_that_decord_gives(tmp_path):
    path = str(write_pictures(tmp_path / "a.mp4", [each[:, :96].copy() for each in panning(20)]))
    np.testing.assert_array_equal(*(pixels(path, 1.0, b) for b in ("auto", "decord")))


@pytest.mark.parametrize("name", ["closed-hevc.mp4", "radl.mp4"])
def test_narrow_hevc_that_decord_cannot_read_gives_every_frame(tmp_path, name):
    pictures = [stripes(number, (160, 96)) for number in range(30)]
    path = str(write_pictures(tmp_path / name, pictures, 10, *TRUSTED[name]))
    assert numbers_on(pixels(path, 10.0, "auto", framing=FRAMING)) == list(range(30))
    taken_over = decord_pictures(path, read_timeline(path, lambda: None))
    assert numbers_on([each.pixels() for each in taken_over]) == list(range(30))
