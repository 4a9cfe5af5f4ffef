"""Runs the refining decoder on single sentences: by beam search, or by sampling the policy."""

from collections.abc import Callable

import torch
from torch import Tensor

from dvcray.models.sgr.attention import Padded
from dvcray.models.sgr.decoder import SENTENCE, VIDEO, Cache, Decoder
from dvcray.models.sgr.paragraphs import Sentence, Texts, slices
from dvcray.models.sgr.sketching import split_sentences
from dvcray.text.vocabulary import BOUNDARY, UNKNOWN

Choose = Callable[[Tensor, Tensor, Tensor, int], tuple[Tensor, Tensor]]
"""From (sources, width, tokens) log-probabilities, the (sources, width) sums so far, the sources'
numbers and the step, to the (sources, width) rows to go on from and their next tokens."""


def refiner_sources(
    encoded: Padded, sentences: Padded, videos: Tensor, spans: Tensor
) -> dict[str, Padded]:
    """Gives each sentence its own states, and its video cropped to its span."""
    firsts, lasts = spans[:, :1], spans[:, 1:]
    longest = int((lasts - firsts).max()) + 1 if len(spans) else 1
    places = firsts + torch.arange(longest, device=spans.device)
    mask = places <= lasts
    return {SENTENCE: sentences, VIDEO: slices(encoded.states, videos, places * mask, mask)}


def beam_search(decoder: Decoder, cache: Cache, max_words: int, width: int) -> list[Sentence]:
    """Gives each source the finished beam with the best mean log-probability."""

    def choose(policy: Tensor, sums: Tensor, _: Tensor, step: int) -> tuple[Tensor, Tensor]:
        best = (sums[..., None] + policy).flatten(1).topk(width).indices
        return best // policy.shape[2], best % policy.shape[2]

    # The beams begin alike, so only one may branch.
    first_sums = [0.0] + [-torch.inf] * (width - 1)
    words, sums = _write(decoder, cache, max_words, first_sums, choose)
    best = (sums / ((words != BOUNDARY).sum(dim=2) + 1)).argmax(dim=1)
    return _sentences(words[torch.arange(len(words), device=words.device), best])


def sample_and_greedy(
    decoder: Decoder, cache: Cache, max_words: int, draws: Tensor, temperature: float = 1.0
) -> tuple[list[Sentence], list[Sentence]]:
    """Gives the samples, source by source, and each source's greedy sentence.

    `draws` is (sources, samples, max_words + 1) numbers in [0, 1), so any worker samples alike.
    """

    def choose(policy: Tensor, _: Tensor, sources: Tensor, step: int) -> tuple[Tensor, Tensor]:
        cumulative = policy[:, :-1].exp().cumsum(dim=2)
        # Above 0 and at most the total, a level cannot fall on a token that has no probability.
        levels = (1 - draws[sources, :, step, None]) * cumulative[..., -1:]
        # Only NaN runs past the last word, and the loss that follows will say so.
        sampled = torch.searchsorted(cumulative, levels)[..., 0].clamp(max=policy.shape[2] - 2)
        tokens = torch.cat([sampled, policy[:, -1:].argmax(dim=2)], dim=1)
        return torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens), tokens

    words, _ = _write(decoder, cache, max_words, [0.0] * (draws.shape[1] + 1), choose, temperature)
    return _sentences(words[:, :-1].flatten(0, 1)), _sentences(words[:, -1])


def log_probabilities(
    decoder: Decoder, cache: Cache, texts: Texts, max_words: int, temperature: float = 1.0
) -> Tensor:
    """(sentences,) under the policy that `sample_and_greedy` draws from."""
    rows, steps = texts.mask.nonzero().T
    logits = decoder.logits(decoder.read(texts.inputs, cache)[rows, steps])
    policy = _policy(logits / temperature, is_first=steps == 0, must_end=steps == max_words)
    chosen = policy.gather(1, texts.targets[rows, steps, None])[:, 0]
    return chosen.new_zeros(len(texts.mask)).index_add(0, rows, chosen)


def _policy(logits: Tensor, is_first: Tensor, must_end: Tensor) -> Tensor:
    """(..., tokens) log-probabilities, among the tokens that a sentence may take next."""
    tokens = torch.arange(logits.shape[-1], device=logits.device)
    never = (tokens == UNKNOWN) | (tokens == len(tokens) - 1)
    barred = torch.where(tokens == BOUNDARY, is_first[..., None], must_end[..., None])
    return logits.masked_fill(never | barred, -torch.inf).log_softmax(dim=-1)


def _write(
    decoder: Decoder,
    cache: Cache,
    max_words: int,
    first_sums: list[float],
    choose: Choose,
    temperature: float = 1.0,
) -> tuple[Tensor, Tensor]:
    """(sources, width, max_words + 1) tokens, and the sums of their log-probabilities.

    A source leaves the batch when all of its rows have ended.
    """
    device, width = decoder.embedding.weight.device, len(first_sums)
    all_words = torch.full((cache.num_sources, width, max_words + 1), BOUNDARY, device=device)
    all_sums = torch.tensor(first_sums, device=device).repeat(len(all_words), 1)
    sources = torch.arange(len(all_words), device=device)
    tokens = all_words[..., 0]
    for step in range(max_words + 1):
        if not len(sources):
            break
        states, cache = decoder(tokens.reshape(-1, 1), cache)
        logits = decoder.logits(states).view(len(sources), width, -1) / temperature
        is_first = torch.full_like(tokens, step == 0, dtype=torch.bool)
        has_ended = (tokens == BOUNDARY) & ~is_first
        policy, sums = _policy(logits, is_first, has_ended | (step == max_words)), all_sums[sources]
        parents, tokens = choose(policy, sums, sources, step)
        own = torch.arange(len(sources), device=device)[:, None]
        all_sums[sources] = sums[own, parents] + policy[own, parents, tokens]
        all_words[sources] = all_words[sources[:, None], parents]
        all_words[sources, :, step] = tokens
        kept = (tokens != BOUNDARY).any(dim=1).nonzero()[:, 0]
        rows = (own * width + parents)[kept].flatten()
        cache = cache.take(kept if len(kept) < len(sources) else None, rows)
        sources, tokens = sources[kept], tokens[kept]
    return all_words, all_sums


def _sentences(words: Tensor) -> list[Sentence]:
    return [paragraph[0] if paragraph else () for paragraph in split_sentences(words)]
