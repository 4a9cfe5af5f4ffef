"""The statistics that PDVC fits in one pass over the training videos, before the first epoch."""

import heapq
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from dvcray.models.interface import Example
from dvcray.models.pdvc.batch import TrainingBatch, to_device
from dvcray.models.pdvc.consensus import mean_frames
from dvcray.models.pdvc.model import PDVC
from dvcray.models.pdvc.proposals import span_fits
from dvcray.runtime.groups import in_groups

_VIDEOS_AT_ONCE = 16


class _Reference(NamedTuple):
    priority: tuple[int, str, int]
    """A hash by which every rank keeps the same sample, if there are too many references."""
    features: Tensor
    centre: Tensor
    words: Tensor


def fit_to_training_set(model: PDVC, examples: Iterable[Example], is_continued: bool) -> None:
    """Fits whichever are enabled of the count prior, span prior, standardiser and MBR reranker.

    A continued model keeps the moments and the spans' prior, since its weights rely on them.
    """
    config, standardizer, proposer = model.config, model.inputs.standardizer, model.proposer
    if is_continued:
        standardizer = proposer = None
    wants_counts = config.count_prior == "training" and not config.given_segments
    wants_batches = standardizer or proposer or model.consensus
    if not (wants_counts or wants_batches):
        return
    counts: list[int] = []
    sums = torch.zeros(2, model.feature_width, dtype=torch.float64)
    total_fits = torch.zeros((), dtype=torch.float64)
    references: list[_Reference] = []
    for group in in_groups(examples, _VIDEOS_AT_ONCE):
        counts += [min(len(example.events), config.max_events) for example in group]
        if not wants_batches:
            continue
        # One word more than is ever written tells a sentence that is cut from one that just fits.
        batch = TrainingBatch.collate(
            group, model.num_input_frames, model.vocabulary, config.caption.max_words + 1
        ).to(model.device)
        frames = model.frames(batch.videos)
        sums += torch.stack([frames.double(), frames.double().square()]).mean(2).sum(1).cpu()
        if proposer:
            fits = span_fits(proposer.spans, batch.segments.spans)
            total_fits = total_fits + fits.double().sum(0)
        for reference in _references(group, batch, frames) if model.consensus else ():
            is_full = len(references) == config.consensus.max_sentences
            (heapq.heappushpop if is_full else heapq.heappush)(references, reference)

    if wants_counts:
        model.criterion.fit_count_prior(counts)
    if standardizer:
        standardizer.fit(*sums / len(counts))
    if proposer:
        proposer.fit_prior(total_fits, len(counts))
    if model.consensus:
        _, *columns = zip(*sorted(references), strict=True)
        model.consensus.fit(*map(torch.stack, columns))


def _references(
    examples: list[Example], batch: TrainingBatch, frames: Tensor
) -> Iterable[_Reference]:
    in_use = batch.segments.in_use()
    videos, slots = to_device(in_use, frames.device)
    spans = batch.segments.spans[videos, slots]
    pooled, centres = mean_frames(frames, videos, spans).cpu(), spans[:, 0].cpu()
    for video, slot, features, centre in zip(*in_use, pooled, centres, strict=True):
        video_id = examples[video].video.id
        priority = (zlib.crc32(f"{slot} {video_id}".encode()), video_id, slot)
        yield _Reference(
            priority, features.clone(), centre, torch.tensor(batch.words[video, slot, :-1])
        )
