"""The first phase: the encoder, the paragraph decoder and the localiser learn together."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from dvcray.events import spans_of
from dvcray.models.interface import Batch, Example, Phase
from dvcray.models.optimizer import OptimizerConfig
from dvcray.models.sgr.decoder import VIDEO, Cache
from dvcray.models.sgr.evaluator import StagedEvents
from dvcray.models.sgr.model import SGR
from dvcray.models.sgr.paragraphs import Paragraphs
from dvcray.models.sgr.regions import balanced_loss, region_labels
from dvcray.models.sgr.snippets import Snippets, padded
from dvcray.text.vocabulary import BOUNDARY, UNKNOWN


@dataclass(frozen=True)
class SketchBatch(Batch):
    snippets: Snippets
    paragraphs: Paragraphs
    labels: Tensor
    """(sentences, 3, snippets)"""
    draws: Tensor
    """(videos, length) in [0, 1): an input word is the model's own once the rate passes this."""


class SketchPhase(Phase[SketchBatch]):
    def __init__(self, model: SGR, num_epochs: int, optimizer: OptimizerConfig) -> None:
        weights = dataclasses.asdict(model.config.loss_weights)
        super().__init__("sketch", num_epochs, optimizer, weights)
        self.model = model

    def trainable_parameters(self) -> list[nn.Parameter]:
        parts = (self.model.encoder, self.model.sketcher, self.model.localiser)
        return [parameter for part in parts for parameter in part.parameters()]

    def collate(
        self, examples: Sequence[Example], randoms: Sequence[np.random.Generator]
    ) -> SketchBatch:
        model, config = self.model, self.model.config
        snippets = model.snippets([example.video for example in examples])
        events = [example.events[: config.max_sentences] for example in examples]
        words = [[model.words_of(event.sentence) for event in own] for own in events]
        paragraphs = Paragraphs.collate(words, model.end_token)
        labels = []
        for own, grid in zip(events, snippets.grids, strict=True):
            spans = spans_of(own) / grid.step_seconds
            rows = region_labels(spans, grid.num_snippets, config.localiser)
            missing = snippets.mask.shape[1] - grid.num_snippets
            labels.append(np.pad(rows, ((0, 0), (0, 0), (0, missing))))
        lengths = paragraphs.texts.mask.sum(dim=1).tolist()
        draws = [random.random(n, np.float32) for random, n in zip(randoms, lengths, strict=True)]
        return SketchBatch(
            snippets, paragraphs, torch.tensor(np.concatenate(labels)), padded(draws)
        )

    def count_targets(self, batch: SketchBatch) -> dict[str, float]:
        num_tokens = float(batch.paragraphs.texts.mask.sum())
        return {"paragraph": num_tokens, "grounding": float(len(batch.labels))}

    def forward(self, batch: SketchBatch) -> dict[str, Tensor]:
        model, paragraphs = self.model, batch.paragraphs
        encoded = model.encode(batch.snippets)
        cache = model.sketcher.remember({VIDEO: encoded})
        states = model.sketcher.read(self._mixed_inputs(batch, cache), cache)
        logits = model.localiser(encoded, paragraphs.sentences(states), paragraphs.videos)
        smoothing = model.config.label_smoothing
        return {
            "paragraph": paragraphs.texts.loss(model.sketcher, states, smoothing),
            "grounding": balanced_loss(logits, batch.labels, encoded.mask[paragraphs.videos]),
        }

    def validate(self, examples: Sequence[Example]) -> list[StagedEvents]:
        return self.model.staged_events(examples, stop="ground")

    def _mixed_inputs(self, batch: SketchBatch, cache: Cache) -> Tensor:
        """Scheduled sampling. Boundaries stay, so each sentence keeps its place and its labels."""
        decoder, inputs = self.model.sketcher, batch.paragraphs.texts.inputs
        rate = self.model.config.scheduled_sampling * self.progress
        if not rate:
            return inputs
        rows, places = ((batch.draws < rate) & (inputs != BOUNDARY)).nonzero().T
        with torch.no_grad():
            logits = decoder.logits(decoder.read(inputs, cache)[rows, places - 1])
        # Autocast would hand the next pass the casts of this one, which carry no gradient.
        torch.clear_autocast_cache()
        first_word = UNKNOWN + 1
        return inputs.index_put((rows, places), logits[:, first_word:-1].argmax(1) + first_word)
