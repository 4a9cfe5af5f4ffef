"""PDVC with one more loss: DETR's L1 distance between matched spans."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

import dvcray


@dataclass(frozen=True)
class PDVCL1Config(dvcray.PDVCConfig):
    kind: str = "pdvc-l1"
    l1_weight: float = field(default=5.0, metadata={"ge": 0})


def l1_loss(matched: dvcray.MatchedQueries) -> Tensor:
    return (matched.spans - matched.true_spans).abs().sum()


class PDVCL1Spec(dvcray.PDVCSpec):
    config_class = PDVCL1Config
    config: PDVCL1Config

    def extra_losses(self) -> dict[str, tuple[float, Callable[[dvcray.MatchedQueries], Tensor]]]:
        return {"l1": (self.config.l1_weight, l1_loss)}
