"""What decoding and fine-tuning ask of a pretrained network that writes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dvcray.runtime.hardware import Hardware
from dvcray.runtime.hub import quiet
from dvcray.video.sampling import Pixels

ROLE = "a vision-language model"
_SENTENCE_ENDS = tuple(".!?\n\u3002\uff01\uff1f\u0964")

Inputs = dict[str, Any]


class LanguageModel(ABC):
    name: str
    hardware: Hardware
    network: Any
    tokenizer: Any
    processor: Any

    @abstractmethod
    def inputs(
        self, clips: Sequence[Pixels], question: str, answer_start: str, speech: Sequence[str] = ()
    ) -> Inputs:
        """Makes the prompts of clips that all have the same number of frames, perhaps none."""

    @abstractmethod
    def first_step(self, inputs: Inputs) -> tuple[Tensor, Inputs]:
        """Gives the (prompts, vocabulary) logits of the first token, and the decoding state."""

    @abstractmethod
    def next_step(self, tokens: Tensor, state: Inputs) -> tuple[Tensor, Inputs]:
        """Gives the same after these (rows,) tokens."""

    @abstractmethod
    def answer_logits(self, inputs: Inputs, answers: Tensor) -> Tensor:
        """(prompts, tokens, vocabulary) by teacher forcing, for answers padded at their ends."""

    @property
    def joiner(self) -> str:
        """What comes between a prompt's last words and an answer."""
        return ""

    def narration(self, speech: str) -> str:
        """Words what is said for the head of a prompt. A reserved token in it stays text."""
        for mark in self._marks:
            speech = speech.replace(mark, " ")
        return f"Narration: {' '.join(speech.split())}\n" if speech.strip() else ""

    @cached_property
    def _marks(self) -> list[str]:
        added = self.tokenizer.added_tokens_decoder.values()
        return [*self.tokenizer.all_special_tokens, *(t.content for t in added if t.special)]

    @cached_property
    def ends_sentence(self) -> Tensor:
        """(vocabulary,) whether each token ends a sentence or the whole answer."""
        size = self.network.get_output_embeddings().out_features
        texts = self.tokenizer.batch_decode([[n] for n in range(min(size, len(self.tokenizer)))])
        ends = torch.zeros(size, dtype=torch.bool)
        ends[: len(texts)] = torch.tensor(
            [t.lstrip(' "').startswith(_SENTENCE_ENDS) for t in texts]
        )
        last = self.network.generation_config.eos_token_id or []
        ends[[n for n in self.tokenizer.all_special_ids if n < size]] = True
        ends[last] = True
        return ends.to(self.hardware.device)

    @cached_property
    def digit_tokens(self) -> set[int]:
        return {
            number for text, number in self.tokenizer.get_vocab().items() if text[-1:].isdigit()
        }

    @cached_property
    def point_token(self) -> int:
        return int(self.tokenizer.convert_tokens_to_ids("."))

    def save(self, folder: Path) -> None:
        with quiet():
            self.network.save_pretrained(folder)
            self.processor.save_pretrained(folder)
