"""Operations over the batches of all workers, through which gradients flow."""

from typing import Any

import torch
from torch import Tensor, nn

from dvcray.runtime import ranks


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return ranks.sum_over_ranks(tensor.clone(memory_format=torch.contiguous_format))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return ranks.sum_over_ranks(gradient.clone(memory_format=torch.contiguous_format))


def shared_sum(tensor: Tensor) -> Tensor:
    """The sum of every worker's tensor. Each receives the gradients of all workers' losses."""
    total: Tensor = _Sum.apply(tensor)  # type: ignore[no-untyped-call]
    return total


def shared_rows(*tensors: Tensor) -> tuple[int, list[Tensor]]:
    """Where this worker's rows begin, and each tensor's rows from all workers in order of rank."""
    if ranks.num_ranks() == 1:
        return 0, list(tensors)
    counts = ranks.gather(len(tensors[0]))
    before, after = sum(counts[: ranks.rank()]), sum(counts[ranks.rank() + 1 :])

    def in_place(own: Tensor) -> Tensor:
        shape = own.shape[1:]
        return torch.cat([own.new_zeros(before, *shape), own, own.new_zeros(after, *shape)])

    return before, [shared_sum(in_place(own)) for own in tensors]


class SharedBatchNorm(nn.BatchNorm1d):
    """Synchronised batch norm over the last axis. `nn.SyncBatchNorm` needs GPUs."""

    def forward(self, input: Tensor) -> Tensor:
        rows = input.flatten(0, -2).float()
        if not self.training or ranks.num_ranks() == 1:
            return super().forward(rows).view(input.shape)
        sums = shared_sum(torch.cat([rows.sum(0), rows.new_full((1,), len(rows))]))
        count = sums[-1].detach()
        mean = sums[:-1] / count
        centred = rows - mean
        variance = shared_sum(centred.square().sum(0)) / count
        self.get_buffer("num_batches_tracked").add_(1)
        momentum, unbiased = self.momentum or 0.0, variance.detach() * count / (count - 1)
        self.get_buffer("running_mean").lerp_(mean.detach(), momentum)
        self.get_buffer("running_var").lerp_(unbiased, momentum)
        scale = self.weight * (variance + self.eps).rsqrt()
        return torch.addcmul(self.bias, centred, scale).view(input.shape)
