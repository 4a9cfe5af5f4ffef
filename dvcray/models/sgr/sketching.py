"""Writes paragraphs greedily, within a grammar that makes each one end."""

from itertools import groupby

import torch
from torch import Tensor

from dvcray.models.sgr.config import SGRConfig
from dvcray.models.sgr.decoder import Cache, Decoder
from dvcray.models.sgr.paragraphs import Paragraph
from dvcray.text.vocabulary import BOUNDARY, UNKNOWN


def sketch(
    decoder: Decoder, cache: Cache, config: SGRConfig, min_sentences: int = 0
) -> list[Paragraph]:
    """Decodes a paragraph greedily for each row of the cache. Ended rows leave the batch."""
    end_token, device = decoder.embedding.num_embeddings - 1, decoder.embedding.weight.device
    most_tokens = config.max_sentences * (config.max_words + 1) + 1
    written = torch.full((cache.num_sources, most_tokens), BOUNDARY, device=device)
    rows = torch.arange(len(written), device=device)
    tokens = torch.full_like(rows, BOUNDARY)
    num_words, num_sentences = torch.zeros_like(rows), torch.zeros_like(rows)
    for step in range(most_tokens):
        states, cache = decoder(tokens[:, None], cache)
        logits = decoder.logits(states[:, 0])
        logits[:, UNKNOWN] = -torch.inf
        logits[:, BOUNDARY].masked_fill_(num_words == 0, -torch.inf)
        may_not_end = (num_words > 0) | (num_sentences < min_sentences)
        logits[:, end_token].masked_fill_(may_not_end, -torch.inf)
        tokens = logits.argmax(dim=1).masked_fill(num_words == config.max_words, BOUNDARY)
        going = (tokens != end_token) & (num_sentences < config.max_sentences)
        if not going.all():
            kept = going.nonzero()[:, 0]
            if not len(kept):
                break
            cache, rows, tokens = cache.take(kept, kept), rows[kept], tokens[kept]
            num_words, num_sentences = num_words[kept], num_sentences[kept]
        written[rows, step] = tokens
        num_sentences = num_sentences + (tokens == BOUNDARY)
        num_words = (num_words + 1) * (tokens != BOUNDARY)
    return split_sentences(written[:, : step + 1])


def split_sentences(tokens: Tensor) -> list[Paragraph]:
    """The runs of words between boundaries, in each row."""
    return [
        [tuple(run) for is_boundary, run in groupby(row, BOUNDARY.__eq__) if not is_boundary]
        for row in tokens.tolist()
    ]
