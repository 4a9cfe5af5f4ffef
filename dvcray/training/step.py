"""One optimiser step: weigh a phase's named losses, sum them, and descend."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from dvcray.errors import InputError
from dvcray.models.interface import Batch, Phase
from dvcray.runtime import ranks
from dvcray.runtime.hardware import Hardware

T = TypeVar("T")


class TrainingStep:
    """Owns a phase's optimiser and DDP wrapper. It never waits for the device."""

    def __init__(self, phase: Phase[Any], hardware: Hardware) -> None:
        self._phase = phase.to(hardware.device)
        self._hardware = hardware
        self._parameters = phase.trainable_parameters()
        phase.requires_grad_(False)
        for parameter in self._parameters:
            parameter.requires_grad_(True)
        self.optimizer = phase.optimizer.build(self._parameters)
        weights = {**phase.loss_weights, **dict.fromkeys(phase.measures, 0.0)}
        self._summed = tuple(weights)
        self.names = (*weights, "total", "gradient_norm")
        """The names of the metrics that a step returns."""
        self._weights = torch.tensor([*weights.values()], device=hardware.device)
        self._ddp = None
        if ranks.num_ranks() > 1:
            self._ddp = DistributedDataParallel(phase, gradient_as_bucket_view=True)

    def __call__(
        self, batches: Sequence[Batch], learning_rate: float, idle: bool = False
    ) -> Tensor:
        """Accumulates over `batches`, which are on the host, then updates the weights.

        A rank with no videos in this step is `idle`: it runs a dummy batch that counts for
        nothing, since DDP needs every rank. Returns this rank's share of each of `names`; the
        shares of all ranks add up to the step's figures.
        """
        if idle:
            batches = [self._phase.dummy_batch(batch) for batch in batches]
        scales = self._loss_scales(batches, idle)
        shares = torch.zeros_like(scales)
        for batch in batches:
            wait_for_more = self._ddp is not None and batch is not batches[-1]
            with self._ddp.no_sync() if self._ddp and wait_for_more else nullcontext():
                with self._hardware.autocast():
                    sums = (self._ddp or self._phase)(batch.to(self._hardware.device))
                losses = torch.stack(self._by_name(sums, "forward")) * scales
                # DDP averages gradients, and the scales already hold the count over all ranks.
                ((losses * self._weights).sum() * ranks.num_ranks()).backward()
            shares += losses.detach()

        norm = torch.nn.utils.clip_grad_norm_(
            self._parameters, self._phase.optimizer.max_gradient_norm, foreach=True
        )
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        total = (shares * self._weights).sum()
        return torch.cat([shares, torch.stack([total, norm / ranks.num_ranks()])])

    def _by_name(self, values: Mapping[str, T], method: str) -> list[T]:
        if missing := [name for name in self._summed if name not in values]:
            raise InputError(
                f"the phase {self._phase.name!r} has a weight for the loss {missing[0]!r}, but "
                f"{type(self._phase).__name__}.{method} gave only {sorted(values)}"
            )
        return [values[name] for name in self._summed]

    def _loss_scales(self, batches: Sequence[Batch], idle: bool) -> Tensor:
        """(losses,) one over each loss's number of targets in the whole step."""
        own: Counter[str] = Counter()
        for batch in () if idle else batches:
            self._by_name(counted := self._phase.count_targets(batch), "count_targets")
            own.update(counted)
        device = self._hardware.device
        counts = torch.tensor(
            [float(own[name]) for name in self._summed],
            pin_memory=device.type == "cuda",
        )
        totals = ranks.sum_over_ranks(counts.to(device, non_blocking=True))
        return float(not idle) / totals.clamp(min=1)
