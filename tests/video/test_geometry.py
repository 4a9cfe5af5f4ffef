"""Display matrices, and sizes that change within a video."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from dvcray.storage.location import Location
from dvcray.video.sampling import Framing
from dvcray.video.thumbnails import thumbnail_strip
from tests.video.numbered import write_pictures
from tests.video.playing import INPUTS, decode, ffmpeg_frames, needs_ffmpeg

SQUASHING, CROPPING = Framing(64, 64), Framing(64, 64, keeps_aspect=True)
# The matrix's a, b, c and d. Then the quarters as shown, in reading order, of one stored as "rgbk".
MATRICES = {
    (1, 0, 0, 1): "rgbk",
    (0, 1, -1, 0): "brkg",
    (-1, 0, 0, -1): "kbgr",
    (0, -1, 1, 0): "gkrb",
    (-1, 0, 0, 1): "grkb",
    (1, 0, 0, -1): "bkrg",
    (0, 1, 1, 0): "rbgk",
    (0, -1, -1, 0): "kgbr",
}


def with_matrix(file, matrix):
    """Writes the display matrix into an MP4's track header."""
    a, b, c, d = (value << 16 for value in matrix)
    data = bytearray(file.read_bytes())
    struct.pack_into(">9i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d, 0, 0, 0, 1 << 30)
    file.write_bytes(data)
    return file


def write_quarters(file, matrix):
    colours = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [0, 0, 0]]], np.uint8)
    return with_matrix(write_pictures(file, [colours.repeat(72, 0).repeat(128, 1)] * 10), matrix)


def quarters_of(pixels):
    height, width, _ = pixels.shape
    middles = pixels[height // 4 :: height // 2, width // 4 :: width // 2].reshape(4, 3)
    return "".join("rgb"[colour.argmax()] if colour.max() > 127 else "k" for colour in middles)


def square_on_black(width, height, pixel_aspect=1):
    """A white square in the middle, half as tall or wide as the picture as shown."""
    side = min(width * pixel_aspect, height) / 2
    left, top = round((width - side / pixel_aspect) / 2), round((height - side) / 2)
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[top:-top, left:-left] = 255
    return pixels


def white_sizes(frames):
    """(frames, 2): the width and height of what is white."""
    white = frames.min(axis=3) > 160
    return np.stack([white.any(axis=1).sum(axis=1), white.any(axis=2).sum(axis=1)], axis=1)


def test_a_mirrored_video_has_its_red_quarter_top_right(decoder):
    for frame in decode(decoder, INPUTS / "mirrored.mp4", 1, SQUASHING)[1]:
        is_red = (frame[16::32, 16::32, 0] > 200) & (frame[16::32, 16::32, 1] < 60)
        assert is_red.tolist() == [[False, True], [False, False]]


@pytest.mark.parametrize(("matrix", "shown"), MATRICES.items(), ids=str)
def test_every_display_matrix_applies_to_frames_and_thumbnails(decoder, tmp_path, matrix, shown):
    file = write_quarters(tmp_path / "a.mp4", matrix)
    assert {quarters_of(frame) for frame in decode(decoder, file, 3, SQUASHING)[1]} == {shown}
    strip = np.asarray(Image.open(io.BytesIO(thumbnail_strip(decoder, Location.of(file), 1)[0])))
    assert {quarters_of(frame) for frame in np.hsplit(strip, 10)} == {shown}


@needs_ffmpeg
@pytest.mark.parametrize(("matrix", "shown"), MATRICES.items(), ids=str)
def test_ffmpeg_reads_the_matrices_alike(tmp_path, matrix, shown):
    file = write_quarters(tmp_path / "a.mp4", matrix)
    assert quarters_of(ffmpeg_frames(file, 1, SQUASHING)[0]) == shown


@pytest.mark.parametrize("matrix", [(1, 0, 0, 1), (0, 1, -1, 0), (0, 1, 1, 0)], ids=str)
def test_wide_pixels_are_cropped_as_shown(decoder, tmp_path, matrix):
    pictures = [square_on_black(200, 160, 2)] * 10
    file = with_matrix(
        write_pictures(tmp_path / "a.mp4", pictures, pixel_aspect=Fraction(2)), matrix
    )
    np.testing.assert_allclose(white_sizes(decode(decoder, file, 1, CROPPING)[1]), 32, atol=2)


def test_a_square_stays_square_when_the_video_turns_portrait(decoder):
    _, frames = decode(decoder, INPUTS / "turns_portrait.ts", 1, CROPPING)
    assert white_sizes(frames[2:]).tolist() == [[32, 32]] * 2


def write_changing(file, codec, shapes):
    """A second of each shape, in one stream."""
    # Transport streams carry H.264's parameters with each keyframe, where they may change.
    suffix = ".ts" if codec == "libx264" else ".webm"
    with av.open(str(file), "w") as container:
        stream = None
        for second, (width, height, aspect) in enumerate(shapes):
            pictures = [square_on_black(width, height, aspect)] * 10
            part = file.with_name(f"{second}{suffix}")
            write_pictures(part, pictures, codec=codec, pixel_aspect=Fraction(aspect))
            with av.open(str(part)) as source:
                template = source.streams.video[0]
                stream = stream or container.add_stream_from_template(template)
                shift = round(second / template.time_base) - template.start_time
                for packet in source.demux():
                    if packet.size:
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = stream
                        container.mux(packet)
    return file


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.ts", "libx264"),
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx"),
        ("a.webm", "libvpx-vp9"),
    ],
)
def test_each_frame_is_framed_by_its_own_size(decoder, tmp_path, name, codec):
    file = write_changing(tmp_path / name, codec, [(256, 128, 1), (128, 256, 1), (320, 320, 1)])
    cropped, squashed = (decode(decoder, file, 10, framing)[1] for framing in (CROPPING, SQUASHING))
    np.testing.assert_allclose(white_sizes(cropped), np.full((30, 2), 32), atol=2)
    expected = np.repeat([(16, 32), (32, 16), (32, 32)], 10, axis=0)
    np.testing.assert_allclose(white_sizes(squashed), expected, atol=2)


@pytest.mark.parametrize("name", ["a.ts", "a.mp4"])
def test_the_pixels_aspect_may_change_alone(decoder, tmp_path, name):
    """Broadcasts go between 4:3 and 16:9 in this way."""
    file = write_changing(tmp_path / name, "libx264", [(256, 128, 1), (256, 128, 2)])
    sizes = white_sizes(decode(decoder, file, 10, CROPPING)[1])
    np.testing.assert_allclose(sizes, np.full((20, 2), 32), atol=2)
