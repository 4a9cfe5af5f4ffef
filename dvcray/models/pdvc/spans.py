"""Span arithmetic. Inside PDVC a span is a centre and a length, as fractions of the duration."""

import torch
from torch import Tensor

_EPSILON = 1e-5


def start_and_end(spans: Tensor) -> tuple[Tensor, Tensor]:
    """(...) starts and (...) ends of (..., 2) centres and lengths."""
    centres, lengths = spans.unbind(-1)
    return centres - lengths / 2, centres + lengths / 2


def iou(first: Tensor, second: Tensor) -> Tensor:
    """(...) IoU of two (..., 2) tensors of centres and lengths, which broadcast."""
    (start, end), (other_start, other_end) = start_and_end(first), start_and_end(second)
    overlap = (torch.minimum(end, other_end) - torch.maximum(start, other_start)).clamp(min=0)
    return overlap / (first[..., 1] + second[..., 1] - overlap + _EPSILON)


def generalized_iou(first: Tensor, second: Tensor) -> Tensor:
    """(...) gIoU of two (..., 2) tensors of centres and lengths, which broadcast."""
    start, end = start_and_end(first)
    other_start, other_end = start_and_end(second)
    overlap = (torch.minimum(end, other_end) - torch.maximum(start, other_start)).clamp(min=0)
    union = first[..., 1] + second[..., 1] - overlap
    hull = torch.maximum(end, other_end) - torch.minimum(start, other_start)
    return overlap / (union + _EPSILON) - (hull - union) / (hull + _EPSILON)


def refine(references: Tensor, changes: Tensor) -> Tensor:
    """(..., 2) centres and lengths: the references, moved by (..., 2) changes to their logits.

    A (..., 1) reference is a centre alone, so the change gives the length outright.
    """
    logits = torch.logit(references, _EPSILON)
    return (changes + torch.nn.functional.pad(logits, (0, 2 - logits.shape[-1]))).sigmoid()
