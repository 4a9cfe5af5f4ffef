"""A vision-language model from transformers, and the prompts that show it an event's frames."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor

from dvcray.errors import InputError
from dvcray.models.describers.language_model import ROLE, Inputs, LanguageModel
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.hub import PretrainedNetwork
from dvcray.video.sampling import Pixels


class VisionLanguageModel(LanguageModel):
    def __init__(self, name: str, revision: str | None, hardware: Hardware) -> None:
        """`name` is a hub name or a folder. `revision` pins a hub model to a commit."""
        self.name, self.hardware = name, hardware.for_pretrained
        pretrained = PretrainedNetwork(name, revision, ROLE)
        with pretrained.loading():
            kind, dtype = transformers.AutoModelForImageTextToText, self.hardware.dtype
            self.network = pretrained.whole_model(kind, dtype=dtype)
            self.processor = _processor(pretrained, self.network)
            if not self.processor.chat_template:
                raise ValueError("it has no chat template")
        self.network.to(self.hardware.device).requires_grad_(False).eval()
        self.tokenizer = self.processor.tokenizer

    def inputs(
        self, clips: Sequence[Pixels], question: str, answer_start: str, speech: Sequence[str] = ()
    ) -> Inputs:
        if marks := [t for t in self.tokenizer.all_special_tokens if t in question + answer_start]:
            raise InputError(f"the prompt holds {marks[0]!r}, which {self.name} reserves")
        start = self.joiner + answer_start if answer_start else ""
        texts = [
            self._template(len(clips[0]), self.narration(said) + question) + start
            for said in speech or [""] * len(clips)
        ]
        images = [[Image.fromarray(frame) for frame in clip] for clip in clips]
        batch = self.processor(
            text=texts,
            images=images if images[0] else None,
            add_special_tokens=not texts[0].startswith(self.tokenizer.bos_token or "\0"),
            padding=len(set(texts)) > 1,
            padding_side="left",
            return_tensors="pt",
        )
        return dict(batch.to(self.hardware.device, self.hardware.dtype))

    def first_step(self, inputs: Inputs) -> tuple[Tensor, Inputs]:
        output = self.network(**inputs, use_cache=True, logits_to_keep=1)
        mask = inputs.get("attention_mask")
        padding = {} if mask is None or mask.all() else {"attention_mask": mask}
        return output.logits[:, -1], {"cache": output.cache, **padding}

    def next_step(self, tokens: Tensor, state: Inputs) -> tuple[Tensor, Inputs]:
        output = self.network(
            input_ids=tokens[:, None], use_cache=True, **(state := _longer(state, 1))
        )
        return output.logits[:, -1], state | {"cache": output.cache}

    def answer_logits(self, inputs: Inputs, answers: Tensor) -> Tensor:
        # Padding comes last, where causal attention hides it without a mask.
        words = self.network.get_input_embeddings()(answers[:, :-1])
        whole = {"inputs_embeds": torch.cat([inputs["inputs_embeds"], words], dim=1)}
        logits: Tensor = self.network(
            **_longer(inputs, words.shape[1]) | whole,
            use_cache=False,
            logits_to_keep=answers.shape[1],
        ).logits
        return logits

    @cached_property
    def joiner(self) -> str:
        """What comes between the template's last words and an answer."""
        return "" if self._template(1, "")[-1].isspace() else " "

    def _template(self, num_frames: int, question: str) -> str:
        content = [*[{"type": "image"}] * num_frames, {"type": "text", "text": question}]
        messages = [{"role": "user", "content": content}]
        return str(self.processor.apply_chat_template(messages, add_generation_prompt=True))


def _longer(inputs: Inputs, num_tokens: int) -> Inputs:
    if (mask := inputs.get("attention_mask")) is None:
        return inputs
    return inputs | {"attention_mask": torch.nn.functional.pad(mask, (0, num_tokens), value=1)}


def _processor(pretrained: PretrainedNetwork, network: Any) -> Any:
    folder = pretrained.folder("chat_template.jinja", "chat_template.json")
    if network.config.model_type not in ("smolvlm", "idefics3"):
        return pretrained.processor(transformers.AutoProcessor)
    # SmolVLM's own processor needs torchvision for videos. For images it equals its forerunner's.
    images = pretrained.processor(
        transformers.AutoImageProcessor, backend="pil", do_image_splitting=False
    )
    images.size = type(images.size)(**dict(images.max_image_size))
    tokenizer = pretrained.tokenizer()
    settings, _ = transformers.Idefics3Processor.get_processor_dict(folder)
    template = settings.get("chat_template") or tokenizer.chat_template
    return transformers.Idefics3Processor(images, tokenizer, network.model.image_seq_len, template)
