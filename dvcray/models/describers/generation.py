"""Greedy decoding of one sentence, from each of a prompt's likeliest first tokens."""

import math
from dataclasses import dataclass, field
from statistics import fmean

import torch

from dvcray.models.describers.language_model import Inputs, LanguageModel
from dvcray.text.sentences import ends_in_abbreviation

_MIN_TOKENS = 3


@dataclass
class _Draft:
    tokens: list[int] = field(default_factory=list)
    log_likelihoods: list[float] = field(default_factory=list)
    end_chances: list[float] = field(default_factory=list)
    """After each token, the probability that the sentence ends there."""

    def cut_where_it_could_end(self) -> None:
        """Makes a sentence that ran past the limit whole, in any language."""
        ends = range(min(_MIN_TOKENS, len(self.tokens)), len(self.tokens) + 1)
        length = max(ends, key=lambda end: self.end_chances[end - 1])
        del self.tokens[length:], self.log_likelihoods[length:]


@torch.inference_mode()
def decode(
    model: LanguageModel,
    inputs: Inputs,
    num_candidates: int,
    max_tokens: int,
    end_chance: float,
) -> list[list[tuple[str, float]]]:
    """Gives each prompt's candidates, with the geometric mean of their tokens' probabilities.

    A sentence ends as soon as its ending has a probability of
    `end_chance`, which keeps it from adding the detail that small models invent.
    """
    ends = model.ends_sentence
    logits, state = model.first_step(inputs)
    first = logits.float().log_softmax(-1).masked_fill(ends, -math.inf)
    scores, tokens = (each.flatten() for each in first.topk(num_candidates))
    drafts = [_Draft() for _ in tokens]
    # Candidates share their prompt's keys and values, and a finished one leaves the batch.
    live, kept = drafts, torch.arange(len(tokens), device=tokens.device) // num_candidates
    for length in range(1, max_tokens + 1):
        if length == 1 or len(live) < len(logits):
            state["cache"].reorder_cache(kept)
            state = {key: each if key == "cache" else each[kept] for key, each in state.items()}
        logits, state = model.next_step(tokens, state)
        following = logits.float().log_softmax(-1)
        chances = following[:, ends].logsumexp(-1).exp()
        steps = zip(live, tokens.tolist(), scores.tolist(), chances.tolist(), strict=True)
        # A full stop may be a decimal point or end an abbreviation, which the next token shows.
        may_go_on = []
        for draft, token, score, chance in steps:
            draft.tokens.append(token)
            is_abbreviated = ends_in_abbreviation(model.tokenizer.decode(draft.tokens))
            draft.log_likelihoods.append(score)
            draft.end_chances.append(0.0 if is_abbreviated else chance)
            may_go_on.append(is_abbreviated or token in model.digit_tokens)
        scores, tokens = following.max(-1)
        is_over = ends[tokens] | ((chances >= end_chance) & (length >= _MIN_TOKENS))
        is_over &= ~(is_over.new_tensor(may_go_on) & (tokens == model.point_token))
        kept = (~is_over).nonzero()[:, 0]
        live, tokens, scores = [live[row] for row in kept.tolist()], tokens[kept], scores[kept]
        if not live:
            break
    for draft in live:
        draft.cut_where_it_could_end()
    written = [
        (model.tokenizer.decode(draft.tokens), math.exp(fmean(draft.log_likelihoods)))
        for draft in drafts
    ]
    return [written[n : n + num_candidates] for n in range(0, len(written), num_candidates)]
