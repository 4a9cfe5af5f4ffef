"""An encoder-decoder text model such as T5, which words an event from its speech alone."""

from collections.abc import Sequence

import torch
import transformers
from torch import Tensor
from transformers.activations import NewGELUActivation

from dvcray.models.describers.language_model import Inputs, LanguageModel
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.hub import PretrainedNetwork
from dvcray.video.sampling import Pixels


class Seq2SeqModel(LanguageModel):
    def __init__(self, name: str, revision: str | None, hardware: Hardware) -> None:
        """It never runs in float16, in which T5 overflows."""
        dtype = torch.float32 if hardware.dtype == torch.float16 else hardware.dtype
        self.name, self.hardware = name, Hardware(hardware.device, dtype)
        pretrained = PretrainedNetwork(name, revision, "a language model")
        self.network = pretrained.whole_model(transformers.AutoModelForSeq2SeqLM, dtype=dtype)
        self.tokenizer = self.processor = pretrained.tokenizer()
        self.network.to(hardware.device).requires_grad_(False).eval()
        for module in self.network.modules():
            # The same function in one operation, where transformers spends eight.
            if isinstance(getattr(module, "act", None), NewGELUActivation):
                module.act = torch.nn.GELU(approximate="tanh")
        self._start = self.network.config.decoder_start_token_id

    def inputs(
        self, clips: Sequence[Pixels], question: str, answer_start: str, speech: Sequence[str] = ()
    ) -> Inputs:
        texts = [self.narration(said) + question for said in speech or [""] * len(clips)]
        batch = self.tokenizer(texts, padding=True, return_tensors="pt")
        begun = [self._start, *self.tokenizer(answer_start, add_special_tokens=False).input_ids]
        batch["decoder_input_ids"] = torch.tensor([begun] * len(texts))
        return dict(batch.to(self.hardware.device))

    def first_step(self, inputs: Inputs) -> tuple[Tensor, Inputs]:
        output = self.network(**inputs, use_cache=True)
        state = {"cache": output.cache, "memory": output.encoder_last_hidden_state}
        return output.logits[:, -1], state | {"attention_mask": inputs["attention_mask"]}

    def next_step(self, tokens: Tensor, state: Inputs) -> tuple[Tensor, Inputs]:
        output = self.network(
            decoder_input_ids=tokens[:, None],
            encoder_outputs=(state["memory"],),
            attention_mask=state["attention_mask"],
            cache=state["cache"],
            use_cache=True,
        )
        return output.logits[:, -1], state | {"cache": output.cache}

    def answer_logits(self, inputs: Inputs, answers: Tensor) -> Tensor:
        shifted = torch.cat([inputs["decoder_input_ids"], answers[:, :-1]], dim=1)
        output = self.network(**inputs | {"decoder_input_ids": shifted}, use_cache=False)
        logits: Tensor = output.logits
        return logits
