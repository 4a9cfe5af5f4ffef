"""Adds up an epoch's losses, and stops the run at one that is not finite."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dvcray.errors import DvcrayError
from dvcray.runtime import ranks

_STEPS_BETWEEN_CHECKS = 20
"""Reading a loss waits for the GPU, so they are read in groups. No checkpoint comes between."""


class NonFiniteLossError(DvcrayError):
    pass


class LossMeter:
    def __init__(self, names: Sequence[str], place: str) -> None:
        self._names, self._place = names, place
        self._unchecked: list[tuple[Tensor, Sequence[str]]] = []
        self._sums = torch.zeros(len(names), dtype=torch.float64)
        self._num_steps = 0

    def add(self, shares: Tensor, video_ids: Sequence[str]) -> None:
        self._unchecked.append((shares, video_ids))
        if len(self._unchecked) == _STEPS_BETWEEN_CHECKS:
            self._check()

    def means(self) -> dict[str, float]:
        if self._unchecked:
            self._check()
        return dict(zip(self._names, (self._sums / self._num_steps).tolist(), strict=True))

    def _check(self) -> None:
        own = torch.stack([shares for shares, _ in self._unchecked])
        steps = ranks.sum_over_ranks(own.clone()).cpu()
        if not steps.isfinite().all():
            first = int((~steps.isfinite()).any(dim=1).nonzero()[0])
            raise self._blame(first, own[first].cpu())
        self._sums += steps.sum(dim=0)
        self._num_steps += len(steps)
        self._unchecked.clear()

    def _blame(self, step: int, own: Tensor) -> NonFiniteLossError:
        own_loss_is_finite = bool(own[self._names.index("total")].isfinite())
        reports = ranks.gather((own_loss_is_finite, self._unchecked[step][1]))
        # A bad gradient reaches every rank, but a bad loss points to one rank's videos.
        suspects = [ids for finite, ids in reports if not finite]
        what = "loss" if suspects else "gradient"
        ids = sorted(name for ids in suspects or [ids for _, ids in reports] for name in ids)
        return NonFiniteLossError(
            f"the {what} is not finite at {self._place}, step {self._num_steps + step + 1}, on "
            f"the videos {', '.join(ids)}. Check their features and labels, or lower "
            "optimizer.learning_rate"
        )
