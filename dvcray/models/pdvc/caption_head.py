"""The LSTM that writes an event's sentence, in its light and standard forms."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dvcray.models.ops.layers import Dropout
from dvcray.models.ops.products import Linear
from dvcray.models.ops.recurrent import StepWeight
from dvcray.models.pdvc.attention import MemoryAttention, SoftAttention
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.pdvc.decoder import Queries
from dvcray.models.pdvc.grid import Anchors, Grid


class CaptionQueries(NamedTuple):
    """The queries to write about, from any layers and videos. The first dimension counts them."""

    states: Tensor
    """(n, width)"""
    videos: Tensor
    """(n,) indices into the memory."""
    origins: Tensor
    strides: Tensor
    """(n, samples) anchors, around the reference that entered the query's layer."""

    def take(self, indices: Tensor) -> "CaptionQueries":
        return CaptionQueries(*(each.index_select(0, indices) for each in self))


class DecodingState(NamedTuple):
    """The LSTM's state for sentences that are being decoded, one to a row."""

    hidden: Tensor
    cell: Tensor
    query_gates: Tensor
    videos: Tensor
    origins: Tensor
    strides: Tensor

    def take(self, rows: Tensor | slice) -> "DecodingState":
        return DecodingState(*(each[rows] for each in self))


class CaptionHead(nn.Module):
    """The parameters. `WordDecoder` applies them to a batch of videos.

    The LSTM's matrix is kept in three parts, by how often their inputs change: the query's part is
    needed once a sentence, and the word's part once for each distinct word. Gates are in the order
    input, forget, output, candidate.
    """

    def __init__(self, config: PDVCConfig, num_ids: int) -> None:
        super().__init__()
        width = config.caption.width
        self.grid = Grid(config.level_lengths, config.num_points)
        self.attention = SoftAttention(config) if config.caption.head == "standard" else None
        context_width = 0 if self.attention is None else config.width
        self.embedding = nn.Embedding(num_ids, width)
        self.word_gates = Linear(width, 4 * width, bias=False)
        self.query_gates = Linear(config.width, 4 * width, bias=False)
        self.recurrent_gates = Linear(width + context_width, 4 * width, bias=False)
        self.dropout = Dropout(config.caption.dropout)
        self.output = Linear(width, num_ids)
        for gates in (self.word_gates, self.query_gates, self.recurrent_gates):
            nn.init.uniform_(gates.weight, -(width**-0.5), width**-0.5)
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)
        nn.init.uniform_(self.output.weight, -0.1, 0.1)
        nn.init.zeros_(self.output.bias)

    def queries(self, layers: list[Queries]) -> CaptionQueries:
        """Every query of these layers, in the order of layer, video and query."""
        states = torch.stack([queries.states for queries in layers])
        anchors = [self.grid.anchors(queries.references) for queries in layers]
        origins, strides = (torch.stack(part).flatten(0, 2) for part in zip(*anchors, strict=True))
        videos = torch.arange(states.shape[1], device=states.device)[:, None]
        return CaptionQueries(
            states.flatten(0, 2), videos.expand(states.shape[:3]).flatten(), origins, strides
        )

    def gates_of(self, words: Tensor) -> Tensor:
        """(n, 4 x caption width) for (n,) word ids."""
        embedded = self.embedding.weight.index_select(0, words)
        gates: Tensor = self.word_gates(embedded).to(embedded.dtype)
        return gates

    def logits(self, hidden: Tensor) -> Tensor:
        """(n, ids) for (n, caption width) LSTM outputs."""
        logits: Tensor = self.output(self.dropout(hidden)).to(hidden.dtype)
        return logits


class WordDecoder:
    """Steps the LSTM over one (videos, cells, width) memory."""

    def __init__(self, head: CaptionHead, memory: Tensor) -> None:
        self.head = head
        self._recurrent_gates = StepWeight(head.recurrent_gates.weight)
        self._attention = (
            None if head.attention is None else MemoryAttention(head.attention, memory)
        )

    def start(self, queries: CaptionQueries) -> DecodingState:
        anchors = Anchors(queries.origins, queries.strides)
        if self.head.attention is not None:
            anchors = self.head.attention.aim(queries.states, anchors)
        zeros = queries.origins.new_zeros(len(queries.states), self.head.output.in_features)
        query_gates = self.head.query_gates(queries.states).to(zeros.dtype)
        return DecodingState(zeros, zeros, query_gates, queries.videos, *anchors)

    def step(self, state: DecodingState, word_gates: Tensor) -> DecodingState:
        """Advances each sentence by one word, which is given as its `gates_of`."""
        inputs = state.hidden
        if self._attention is not None:
            anchors = Anchors(state.origins, state.strides)
            inputs = torch.cat([inputs, self._attention(inputs, state.videos, anchors)], dim=1)
        gates = (state.query_gates + word_gates).add_(self._recurrent_gates(inputs))
        width = state.hidden.shape[1]
        sigmoid_gates, candidate = gates.split([3 * width, width], dim=1)
        input_gate, forget_gate, output_gate = sigmoid_gates.sigmoid().chunk(3, dim=1)
        cell = torch.addcmul(forget_gate * state.cell, input_gate, candidate.contiguous().tanh())
        return state._replace(hidden=output_gate * cell.tanh(), cell=cell)
