"""The losses on detections. Each is a sum, over layers and videos alike."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from dvcray.models.pdvc.batch import Segments
from dvcray.models.pdvc.decoder import Detections
from dvcray.models.pdvc.proposals import Proposals, span_fits
from dvcray.models.pdvc.spans import generalized_iou

FOCAL_ALPHA = 0.25
FOCAL_GAMMA = 2

# The share of ActivityNet Captions' training videos that have 0, 1, 2, ... events.
_ACTIVITYNET_PRIOR = (
    *(0.0, 0.0, 0.1934, 0.4121, 0.1889, 0.0781, 0.0510, 0.0313, 0.0185, 0.0084, 0.0066),
    *(0.0045, 0.0022, 0.0018, 0.0006, 0.0005, 0.0005, 0.0002, 0.0003, 0.0004, 0.0003),
)
_COUNT_TOLERANCE = 2.0


class Criterion(nn.Module):
    def __init__(self, max_count: int) -> None:
        super().__init__()
        shares = (_ACTIVITYNET_PRIOR + (0.0,) * max_count)[: max_count + 1]
        self.count_prior = nn.Buffer(torch.tensor(shares))
        """(max_count + 1,) the share of videos that have each number of events."""

    def fit_count_prior(self, counts: Iterable[int]) -> None:
        num_classes = len(self.count_prior)
        classes = torch.tensor(list(counts), dtype=torch.long).clamp(max=num_classes - 1)
        self.count_prior.copy_(classes.bincount(minlength=num_classes) / max(len(classes), 1))

    def forward(self, layers: Detections, segments: Segments, matches: Tensor) -> dict[str, Tensor]:
        """`matches` is (4, pairs): the layer, video, query and slot of each."""
        layer, video, query, slot = matches
        _, num_videos, num_queries = layers.logits.shape
        matched = (layer * num_videos + video) * num_queries + query
        logits = layers.logits.flatten()
        spans = layers.spans.flatten(0, 2).index_select(0, matched)
        return {
            "focal": focal_loss(logits, torch.zeros_like(logits).index_fill_(0, matched, 1.0)),
            "giou": (1 - generalized_iou(spans, segments.spans[video, slot])).sum(),
            "counter": counter_loss(layers.count_logits, segments.counts, self.count_prior),
        }


def focal_loss(logits: Tensor, is_event: Tensor) -> Tensor:
    """Summed over logits and targets (0 or 1) of one shape."""
    entropy = functional.binary_cross_entropy_with_logits(logits, is_event, reduction="none")
    error = (logits.sigmoid() - is_event).abs()
    balance = FOCAL_ALPHA * is_event + (1 - FOCAL_ALPHA) * (1 - is_event)
    return (balance * error**FOCAL_GAMMA * entropy).sum()


def proposal_loss(proposals: Proposals, true_spans: Tensor) -> Tensor:
    """Sums the mean cross-entropy of each video's spans, for (videos, slots, 2) true spans."""
    targets = span_fits(proposals.all_spans, true_spans)
    logits = proposals.all_logits
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return entropy.mean(-1).sum()


def counter_loss(logits: Tensor, counts: Tensor, prior: Tensor) -> Tensor:
    """Sums the mean loss over classes, for (..., videos, classes) logits and (videos,) counts.

    Each class is its own yes-or-no question. Common counts weigh less, and so do near misses.
    """
    classes = torch.arange(len(prior), device=logits.device)
    misses = (classes - counts.clamp(max=len(prior) - 1)[:, None]).to(logits.dtype)
    is_count = (misses == 0).to(logits.dtype)
    weights = (1 - prior) * (is_count + 1 - torch.exp(-(misses**2) / (2 * _COUNT_TOLERANCE**2)))
    entropy = functional.binary_cross_entropy_with_logits(
        logits, is_count.expand_as(logits), reduction="none"
    )
    return (weights * entropy).mean(-1).sum()
