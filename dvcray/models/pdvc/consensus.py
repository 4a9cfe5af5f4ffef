"""Chooses an event's sentence by MBR reranking against the training events that look like it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dvcray.models.pdvc.config import ConsensusConfig
from dvcray.models.pdvc.mbr import MBRReranker
from dvcray.models.pdvc.sentences import Sentences
from dvcray.models.pdvc.spans import start_and_end

# Four radial basis functions encode an event's relative position, and count less than its features.
_NUM_PLACES, _PLACE_WEIGHT, _PLACE_SPREAD = 4, 0.4, 0.06


def mean_frames(frames: Tensor, videos: Tensor, spans: Tensor) -> Tensor:
    """(n, width) means of (videos, frames, width), over (n, 2) spans of the (n,) videos."""
    num_videos, num_frames, _ = frames.shape
    starts, ends = (edge[:, None] * num_frames for edge in start_and_end(spans))
    cells = torch.arange(num_frames, device=frames.device)
    starts = starts.clamp(0, num_frames - 0.01)
    # An instant still has a frame.
    ends = ends.maximum(starts + 0.01)
    shares = functional.normalize((ends.minimum(cells + 1) - starts.maximum(cells)).relu(), p=1)
    spread = functional.one_hot(videos, num_videos)[..., None] * shares[:, None]
    with torch.autocast(frames.device.type, enabled=False):
        return spread.flatten(1) @ frames.flatten(0, 1).float()


class _HostTensor(nn.Module):
    """Saved with the weights. Unlike a buffer it has any shape, and DDP does not send it about."""

    def __init__(self) -> None:
        super().__init__()
        self.value = torch.empty(0)

    def get_extra_state(self) -> Tensor:
        return self.value

    def set_extra_state(self, state: Tensor) -> None:
        self.value = state


class Consensus(nn.Module):
    """MBR reranking, with references weighted by a ridge regression on pooled features.

    Unlike nearest neighbours, that discounts what the events have in common, such as the room.
    """

    def __init__(self, config: ConsensusConfig, num_ids: int) -> None:
        super().__init__()
        self.smoothing, self.num_ids = config.smoothing, num_ids
        self.words, self.mean_look = _HostTensor(), _HostTensor()
        self.mean_key, self.regression = _HostTensor(), _HostTensor()
        self._reranker: MBRReranker | None = None
        self.register_load_state_dict_post_hook(  # type: ignore[no-untyped-call]
            Consensus._after_loading
        )

    def fit(self, pooled: Tensor, centres: Tensor, words: Tensor) -> None:
        """The training events' (n, width) mean frames, (n,) centres and (n, words) ids."""
        self.words.value, self.mean_look.value = words.int(), pooled.mean(0)
        keys = self._keys(pooled, centres)
        self.mean_key.value = keys.mean(0)
        keys = keys - self.mean_key.value
        scatter = keys.T @ keys + self.smoothing * torch.eye(keys.shape[1])
        self.regression.value = torch.linalg.solve(scatter, keys.T).half().contiguous()
        self._reranker = None

    def forward(
        self, pooled: Tensor, centres: Tensor, written: Sentences, overlaps: Tensor | None = None
    ) -> Sentences:
        """Keeps each decoded sentence, unless a training sentence has a higher expected utility.

        Given the events' (n, n) IoUs, each avoids the sentences of earlier ones that it overlaps.
        """
        if self._reranker is None:
            self._reranker = MBRReranker(self.words.value.long().numpy(), self.num_ids)
        keys = self._keys(pooled.cpu(), centres.cpu()) - self.mean_key.value
        weights = keys @ self.regression.value.double() + 1 / len(self.words.value)
        words, utilities = self._reranker.rerank(
            weights.numpy(),
            written.words.cpu().numpy(),
            None if overlaps is None else overlaps.cpu().double().numpy(),
        )
        return written._replace(
            words=torch.from_numpy(words).to(pooled.device),
            utilities=torch.from_numpy(utilities.clip(0, 1)).to(written.log_probabilities),
        )

    def _keys(self, pooled: Tensor, centres: Tensor) -> Tensor:
        """Joins direction and position as regression inputs, in float64 despite autocast."""
        directions = functional.normalize((pooled - self.mean_look.value).double())
        distances = centres[:, None] - torch.linspace(0, 1, _NUM_PLACES)
        places = _PLACE_WEIGHT * torch.exp(-distances.square() / _PLACE_SPREAD)
        return torch.cat([directions, places], dim=1)

    def _after_loading(self, _: object) -> None:
        """Torch checks the shapes of parameters and buffers, but not of these."""
        self._reranker = None
        words, num_keys = self.words.value, self.mean_look.value.numel() + _NUM_PLACES
        shapes = (self.mean_key.value.shape, self.regression.value.shape)
        if words.numel() and (
            shapes != ((num_keys,), (num_keys, len(words))) or words.max() >= self.num_ids
        ):
            raise RuntimeError("MBR's references and regression do not belong together")
