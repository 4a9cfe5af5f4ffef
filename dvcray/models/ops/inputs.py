"""What an encoder reads: standardised features with dropout, and how fast they change."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from dvcray.features.spec import FeatureSpec
from dvcray.models.input_config import InputConfig
from dvcray.models.ops.layers import Dropout

_LAGS = (-4, -2, -1, 1, 2, 4)
_CHANGE_WIDTH = 64
# The features are scaled down beside their change, which is far harder to overfit.
_FEATURE_WEIGHT = 0.25
# Keeps the noise of a still picture from being blown up into motion.
_LEAST_SPREAD = 0.02


class Standardizer(nn.Module):
    """Centres and scales features, since a backbone's vectors share a large common component."""

    def __init__(self, feature_width: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(feature_width))
        self.radius = nn.Buffer(torch.ones(()))

    def fit(self, mean: Tensor, mean_square: Tensor) -> None:
        """Sets the mean and radius from the training frames' (feature_width,) moments."""
        self.mean.copy_(mean)
        self.radius.copy_((mean_square - mean.square()).sum().clamp(min=1e-12).sqrt())

    def forward(self, frames: Tensor) -> Tensor:
        """The training frames come out with a mean of 0 and a mean square length of 1."""
        return (frames - self.mean) / self.radius


class StreamStandardizer(nn.Module):
    """Standardises each stream alone, over the frames that have it. The others stay at zero."""

    def __init__(self, spec: FeatureSpec) -> None:
        super().__init__()
        self._widths = [stream.width for stream in spec.streams] + [spec.num_signals]
        self.streams = nn.ModuleList(Standardizer(stream.width) for stream in spec.streams)

    def fit(self, mean: Tensor, mean_square: Tensor) -> None:
        *means, shares = mean.split(self._widths)
        moments = zip(self.streams, means, mean_square.split(self._widths), shares, strict=False)
        for stream, first, second, share in moments:
            if share > 0:
                cast(Standardizer, stream).fit(first / share, second / share)

    def forward(self, frames: Tensor) -> Tensor:
        *parts, signals = frames.split(self._widths, dim=-1)
        masked = zip(self.streams, parts, signals.split(1, dim=-1), strict=False)
        return torch.cat([*(stream(part) * mask for stream, part, mask in masked), signals], dim=-1)


def frame_changes(frames: Tensor, mask: Tensor | None = None) -> Tensor:
    """(videos, frames, 2 x (lags + 1)) distances, as they are and against the video's usual ones.

    Each is from an L2-normalised frame to one of its neighbours, or to the video's mean. They do
    not depend on what is shown, so what is learnt from them generalises to unseen scenes.
    `mask` is (videos, frames), false on padding, whose result is zero.
    """
    directions = functional.normalize(frames.float(), dim=-1)
    if mask is not None:
        return _padded_changes(directions, mask)
    places = torch.arange(frames.shape[1], device=frames.device)
    others = [directions.index_select(1, (places + lag).clamp(0, len(places) - 1)) for lag in _LAGS]
    others.append(directions.mean(1, keepdim=True))
    distances = torch.stack([(directions - other).norm(dim=-1) for other in others], dim=-1)
    spread, usual = torch.std_mean(distances, dim=1, keepdim=True)
    return _scaled(distances, usual, spread)


def _padded_changes(directions: Tensor, mask: Tensor) -> Tensor:
    counts, real = mask.sum(1)[:, None, None], mask[..., None]
    places = torch.arange(mask.shape[1], device=mask.device)[None, :, None]
    rows = (places + places.new_tensor(_LAGS)).clamp(min=0).minimum(counts - 1)
    others = [directions.take_along_dim(each, dim=1) for each in rows.split(1, dim=-1)]
    others.append((directions * real).sum(1, keepdim=True) / counts)
    distances = torch.stack([(directions - other).norm(dim=-1) for other in others], dim=-1)
    usual = (distances * real).sum(1, keepdim=True) / counts
    squares = ((distances - usual).square() * real).sum(1, keepdim=True)
    return _scaled(distances, usual, (squares / (counts - 1).clamp(min=1)).sqrt()) * real


def _scaled(distances: Tensor, usual: Tensor, spread: Tensor) -> Tensor:
    return torch.cat([3 * distances - 1, (distances - usual) / (spread + _LEAST_SPREAD)], dim=-1)


class Inputs(nn.Module):
    """Prepares features for an encoder. With the published settings it changes nothing."""

    def __init__(
        self,
        config: InputConfig,
        feature_width: int,
        masked: FeatureSpec | None = None,
        feature_weight: float = _FEATURE_WEIGHT,
    ) -> None:
        """`masked` is the features' spec, if they end with masks."""
        super().__init__()
        self.standardizer: Standardizer | StreamStandardizer | None = None
        if config.standardize:
            self.standardizer = (
                StreamStandardizer(masked) if masked else Standardizer(feature_width)
            )
        self.dropout = Dropout(config.dropout)
        self.change, self._feature_weight = None, feature_weight
        self.width = feature_width
        self._num_signals = masked.num_signals if masked else 0
        if config.change:
            num_inputs = 2 * (len(_LAGS) + 1) + self._num_signals
            self.change = nn.Conv1d(num_inputs, _CHANGE_WIDTH, kernel_size=3, padding=1)
            self.width += _CHANGE_WIDTH - self._num_signals

    def forward(self, frames: Tensor, mask: Tensor | None = None) -> Tensor:
        """(videos, frames, feature_width) to (videos, frames, self.width)."""
        frames = self.standardizer(frames) if self.standardizer else frames
        frames, signals = frames.tensor_split([frames.shape[-1] - self._num_signals], dim=-1)
        dropped: Tensor = self.dropout(frames)
        if self.change is None:
            return torch.cat([dropped, signals], dim=-1) if self._num_signals else dropped
        changes = torch.cat([frame_changes(frames, mask), signals], dim=-1)
        change = self.change(changes.mT).mT.relu()
        return torch.cat([self._feature_weight * dropped.to(change.dtype), change], dim=-1)
