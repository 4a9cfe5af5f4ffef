"""Videos with a synthesised voice, noise or a tune, made by FFmpeg."""

import subprocess

import numpy as np

from dvcray.annotations.words import split_words

SCRIPT = {
    3: "First we chop the onion into small pieces.",
    10: "Then heat some oil in a large pan.",
    33: "Finally add the rice and stir it well.",
}
NOISE = "anoisesrc=color=pink:amplitude=0.3:seed=1"
TUNE = (
    "aevalsrc='0.2*exp(-3*mod(t,0.5))*(sin(2*PI*t*220*pow(2,mod(floor(2*t)*5,12)/12))"
    "+0.5*sin(4*PI*t*220*pow(2,mod(floor(2*t)*5,12)/12)))+0.1*sin(2*PI*110*t)'"
)


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def voice(script):
    """A filter graph that says each sentence at its second."""
    parts = [
        f"flite=text='{text}':voice=slt,adelay={1000 * second}[s{second}]"
        for second, text in script.items()
    ]
    names = "".join(f"[s{second}]" for second in script)
    return f"{';'.join(parts)};{names}amix=inputs={len(script)}:normalize=0,apad"


def write_video(file, seconds, sound=None, *options, late_seconds=0):
    inputs = ["-f", "lavfi", "-i", "testsrc=size=64x48:rate=5"]
    if sound:
        inputs += ["-itsoffset", late_seconds, "-f", "lavfi", "-i", sound]
    file.parent.mkdir(exist_ok=True)
    ffmpeg(*inputs, "-t", seconds, "-pix_fmt", "yuv420p", *options, file)
    return file


def write_tracks(file, seconds, sounds, *options):
    inputs = [word for sound in sounds for word in ("-f", "lavfi", "-i", sound)]
    maps = [word for number in range(len(sounds)) for word in ("-map", number)]
    ffmpeg(
        *inputs, *maps, "-t", seconds, "-c:a", "flac", "-disposition:a:0", "default", *options, file
    )
    return file


def word_error_rate(heard, said):
    heard, said = (split_words(" ".join(each)) for each in (heard, said))
    costs = np.arange(len(said) + 1)
    for word in heard:
        best = np.r_[costs[0] + 1, np.minimum(costs[1:] + 1, costs[:-1] + (np.array(said) != word))]
        costs = np.minimum.accumulate(best - np.arange(len(best))) + np.arange(len(best))
    return costs[-1] / len(said)
