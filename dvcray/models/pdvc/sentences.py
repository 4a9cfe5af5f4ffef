"""Runs the caption head over whole sentences: teacher forcing, and greedy decoding."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dvcray.models.pdvc.batch import Indices, to_device
from dvcray.models.pdvc.caption_head import CaptionQueries, DecodingState, WordDecoder
from dvcray.text.vocabulary import BOUNDARY, UNKNOWN

# The target that torch's cross-entropy passes over.
_IGNORED = -100


class Sentences(NamedTuple):
    words: Tensor
    """(n, max_words) ids, padded with BOUNDARY."""
    log_probabilities: Tensor
    """(n,) summed over the words, without the end."""
    utilities: Tensor | None = None
    """(n,) MBR utilities from 0 to 1, if reranked. The probabilities are from before that."""

    @property
    def lengths(self) -> Tensor:
        return (self.words != BOUNDARY).sum(-1)

    @property
    def confidences(self) -> Tensor:
        """The MBR utility, or the geometric mean of the words' probabilities."""
        if self.utilities is not None:
            return self.utilities
        return (self.log_probabilities / self.lengths).exp()


WordStep = Callable[[WordDecoder, DecodingState, Tensor], DecodingState]


def caption_loss(
    decoder: WordDecoder,
    queries: CaptionQueries,
    chosen: Indices,
    words: Indices,
    compiled_step: WordStep | None = None,
) -> Tensor:
    """The mean negative log-likelihood of each sentence's words and end, summed over sentences.

    (n,) `chosen` says which query each row of (n, steps) `words` is about. Sentences go longest
    first and tokens step by step, so those still running are always a prefix: no padding is
    computed, except for a compiled step, whose shape it keeps. The host lays this out, and so never
    asks the device for a size.
    """
    if not len(chosen):
        # An empty sentence that counts for nothing keeps every parameter in the graph, for DDP.
        return 0 * caption_loss(decoder, queries, np.array([0]), np.array([[BOUNDARY]]))
    device = queries.states.device
    lengths = (words != BOUNDARY).sum(axis=1) + 1
    order = np.argsort(-lengths, kind="stable")
    words, lengths = words[order], lengths[order]
    is_running = np.arange(lengths[0])[:, None] < lengths
    steps, sentences = np.nonzero(is_running | (compiled_step is not None))
    previous_words = np.where(steps > 0, words[sentences, steps - 1], BOUNDARY)
    distinct_words, spellings = np.unique(previous_words, return_inverse=True)
    next_words = np.where(is_running[steps, sentences], words[sentences, steps], _IGNORED)
    tokens = np.stack([spellings, next_words, lengths[sentences]])
    inputs, targets, sentence_lengths = to_device(tokens, device)

    state = decoder.start(queries.take(to_device(chosen[order], device)))
    word_gates = decoder.head.gates_of(to_device(distinct_words, device))
    hidden: list[Tensor] = []
    for gates in word_gates.index_select(0, inputs).split(np.bincount(steps).tolist()):
        if len(gates) < len(state.hidden):
            state = state.take(slice(len(gates)))
        # The first state is constant, and would need a graph of its own.
        step = compiled_step if compiled_step and hidden else WordDecoder.step
        state = step(decoder, state, gates)
        hidden.append(state.hidden)
    logits = decoder.head.logits(torch.cat(hidden))
    losses: Tensor = functional.cross_entropy(logits, targets, reduction="none") / sentence_lengths
    return losses.sum()


class GreedyDecoder:
    """Takes the likeliest word at each step, but never UNKNOWN, nor the end before a first word."""

    def __init__(self, decoder: WordDecoder, max_words: int) -> None:
        self._decoder = decoder
        self._max_words = max_words
        # A word's part of the gates is worked out when the word first comes up, and then kept.
        weight, num_ids = decoder.head.word_gates.weight, decoder.head.embedding.num_embeddings
        self._word_gates = weight.new_empty(num_ids, len(weight))
        self._is_new = weight.new_ones(num_ids, dtype=torch.bool)

    def __call__(self, queries: CaptionQueries) -> Sentences:
        state = self._decoder.start(queries)
        running = torch.arange(len(state.hidden), device=state.hidden.device)
        words = running.new_full((len(running), self._max_words), BOUNDARY)
        log_probabilities = state.hidden.new_zeros(len(running))
        latest = torch.full_like(running, BOUNDARY)
        for step in range(self._max_words):
            state = self._decoder.step(state, self._gates_of(latest))
            choices = self._decoder.head.logits(state.hidden).log_softmax(-1)
            choices[:, UNKNOWN] = -torch.inf
            if step == 0:
                choices[:, BOUNDARY] = -torch.inf
            best, latest = choices.max(-1)
            unfinished = (latest != BOUNDARY).nonzero()[:, 0]
            if not len(unfinished):
                break
            if len(unfinished) < len(running):
                running, latest, best = running[unfinished], latest[unfinished], best[unfinished]
                state = state.take(unfinished)
            words[running, step] = latest
            log_probabilities[running] += best
        return Sentences(words, log_probabilities)

    def _gates_of(self, words: Tensor) -> Tensor:
        new = words[self._is_new[words]].unique()
        if len(new):
            self._word_gates[new] = self._decoder.head.gates_of(new)
            self._is_new[new] = False
        return self._word_gates.index_select(0, words)
