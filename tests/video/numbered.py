"""Videos whose every frame shows its own number, in black and white stripes."""

import os
from fractions import Fraction

import av
import numpy as np

NUM_BITS = 12
MILLISECOND = Fraction(1, 1000)


def write_numbered(
    path, times_seconds, size=(192, 96), codec="libx264", options=None, muxing=None, first=0
):
    """One frame at each time. The last lasts as long as the one before it."""
    width, height = size
    ticks = [round(seconds * 1000) for seconds in times_seconds]
    path.parent.mkdir(parents=True, exist_ok=True)
    lengths = dict(zip(ticks, [*np.diff(ticks), ticks[-1] - ticks[-2]], strict=True))
    with av.open(str(path), "w", container_options=muxing) as container:
        stream = container.add_stream(codec, Fraction(1000, int(lengths[ticks[0]])), options)
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        if path.suffix != ".avi":
            stream.codec_context.time_base = MILLISECOND

        def mux(packets):
            for packet in packets:
                seconds = lengths[round(packet.pts * packet.time_base * 1000)] * MILLISECOND
                packet.duration = round(seconds / packet.time_base)
                container.mux(packet)

        for number, tick in enumerate(ticks, first):
            frame = av.VideoFrame.from_ndarray(stripes(number, size), format="rgb24")
            frame.pts, frame.time_base = tick, MILLISECOND
            mux(stream.encode(frame))
        mux(stream.encode())
    return path


def stripes(number, size=(192, 96)):
    width, height = size
    bits = (number >> (np.arange(width) * NUM_BITS // width)) & 1
    return np.tile((bits * 255).astype(np.uint8)[None, :, None], (height, 1, 3))


def write_pictures(path, pictures, rate=10, codec="libx264", options=None, pixel_aspect=None):
    """One frame for each RGB array, at exactly `rate`."""
    height, width, _ = pictures[0].shape
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, options, width=width, height=height)
        if pixel_aspect:
            stream.codec_context.sample_aspect_ratio = pixel_aspect
        for pixels in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path


def steady(seconds, rate=10):
    return np.arange(round(seconds * rate)) / rate


def number_on(pixels):
    height, width, _ = pixels.shape
    columns = ((np.arange(NUM_BITS) + 0.5) * width / NUM_BITS).astype(int)
    return int((pixels[height // 2, columns, 0] > 127) @ (1 << np.arange(NUM_BITS)))


def of_fixed_size(path, num_bytes=2**20):
    """Pads a video, as a recorder does that reserves each file ahead."""
    assert os.path.getsize(path) < num_bytes
    os.truncate(path, num_bytes)
    return path
