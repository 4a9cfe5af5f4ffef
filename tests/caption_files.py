"""Writes one video's file as `caption --out` does."""

from dvcray.events import AnnotatedVideo
from dvcray.outputs.captions import captions_file, write_captions


def write_caption_file(folder, video_id, events, format_name):
    file = captions_file(folder, video_id, format_name)
    write_captions(file, [AnnotatedVideo(video_id, None, tuple(events), True)], format_name)
    return file
