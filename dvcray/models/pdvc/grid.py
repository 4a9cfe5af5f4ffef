"""Where a sample falls among the cells of the pyramid.

The levels lie end to end in one row of cells. A query takes `num_points` samples on each level.
A place is an index into a level, with a fraction: cell i is centred on place i.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Anchors(NamedTuple):
    """A sample's place is its origin plus its offset times its stride. Each is (..., samples)."""

    origins: Tensor
    strides: Tensor


class Taps(NamedTuple):
    """Linear interpolation, as (..., 2, samples): each sample's two cells and their shares."""

    cells: Tensor
    shares: Tensor


class Grid(nn.Module):
    def __init__(self, level_lengths: tuple[int, ...], num_points: int) -> None:
        super().__init__()
        self.num_points = num_points
        lengths = torch.tensor(level_lengths)
        centres = torch.cat([(torch.arange(length) + 0.5) / length for length in level_lengths])
        first_cells = (lengths.cumsum(0) - lengths).repeat_interleave(num_points)
        self.lengths = nn.Buffer(lengths.repeat_interleave(num_points).float(), persistent=False)
        """(samples,) the length of each sample's level."""
        self.first_cells = nn.Buffer(first_cells, persistent=False)
        """(samples,) the cell at which that level starts."""
        self.cell_centres = nn.Buffer(centres[:, None], persistent=False)
        """(cells, 1) fractions of the duration."""

    def anchors(self, references: Tensor) -> Anchors:
        """Around (..., 1) centres, offsets count cells. In (..., 2) centres and lengths, an offset
        of `num_points` reaches the end of the span.
        """
        origins = references[..., :1] * self.lengths - 0.5
        if references.shape[-1] == 1:
            return Anchors(origins, torch.ones_like(origins))
        return Anchors(origins, references[..., 1:] * self.lengths / (2 * self.num_points))

    def taps_with_zeros(self, places: Tensor) -> Taps:
        """Gives interpolation taps for (..., samples) places, with zeros beyond a level's ends."""
        neighbours, shares = _interpolate(places)
        inside = self._nearest_inside(neighbours)
        return Taps(inside.long() + self.first_cells, shares * (inside == neighbours))

    def taps_with_edges(self, places: Tensor) -> Taps:
        """Gives interpolation taps for (..., samples) places, repeating a level's end cells."""
        neighbours, shares = _interpolate(places)
        return Taps(self._nearest_inside(neighbours).long() + self.first_cells, shares)

    def _nearest_inside(self, neighbours: Tensor) -> Tensor:
        # A diverged model must give a NaN loss, which the loop explains, and not a wild index.
        return torch.minimum(neighbours.nan_to_num().clamp_(min=0), self.lengths - 1)


def _interpolate(places: Tensor) -> tuple[Tensor, Tensor]:
    below = places.detach().floor()
    beyond = places - below
    return torch.stack([below, below + 1], dim=-2), torch.stack([1 - beyond, beyond], dim=-2)
