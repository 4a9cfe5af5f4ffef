"""Finds a user's sentences in a video."""

from collections.abc import Sequence

import torch
from torch.nn import functional

from dvcray.events import Event
from dvcray.features.record import VideoFeatures
from dvcray.models.sgr.model import SGR
from dvcray.models.sgr.paragraphs import Paragraphs


@torch.no_grad()
def ground_in_order(model: SGR, video: VideoFeatures, sentences: Sequence[str]) -> list[Event]:
    """The sentences are the video's whole story, as in training."""
    snippets = model.snippets([video]).to(model.device)
    paragraph = [model.words_of(sentence) for sentence in sentences]
    return model.place(model.encode(snippets), snippets.grids, [paragraph]).events(sentences)[0]


@torch.no_grad()
def ground_apart(model: SGR, video: VideoFeatures, sentences: Sequence[str]) -> list[Event]:
    """Each sentence takes the place in the model's own sketch where it is likeliest.

    Read alone, it would pass for a paragraph's first sentence, and be put at the video's start.
    """
    sketch = model.sketch([video], min_sentences=1)
    story = sketch.paragraphs[0]
    places = range(len(story) + 1)
    last_sentences = torch.arange(1, len(places) + 1, device=model.device).cumsum(0) - 1
    events = []
    for sentence in sentences:
        options = [[*story[:place], model.words_of(sentence)] for place in places]
        tokens = Paragraphs.collate(options, model.end_token).to(model.device)
        states, mask = model.read(sketch.encoded, tokens).take(last_sentences)
        targets = tokens.texts.targets.gather(1, tokens.places[last_sentences])
        logits = model.sketcher.logits(states).transpose(1, 2)
        surprises = (functional.cross_entropy(logits, targets, reduction="none") * mask).sum(dim=1)
        paragraph = options[int(surprises.argmin())]
        placed = model.place(sketch.encoded, sketch.grids, [paragraph])
        events.append(placed.events([sentence] * len(paragraph))[0][-1])
    return events
