"""A vision-language model from transformers, and the prompts that show it an event's frames."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor

from dvcray.errors import InputError
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.hub import announce_download, loading, quiet, resolve_revision
from dvcray.video.sampling import Pixels

ROLE = "a vision-language model"
_SENTENCE_ENDS = tuple(".!?\n\u3002\uff01\uff1f\u0964")


class VisionLanguageModel:
    def __init__(self, name: str, revision: str | None, hardware: Hardware) -> None:
        """`name` is a hub name or a folder. `revision` pins a hub model to a commit."""
        self.name, self.hardware = name, hardware.for_pretrained
        with loading(name, ROLE):
            options: dict[str, Any] = {"trust_remote_code": False}
            if not Path(name).is_dir():
                options["revision"] = resolve_revision(name, revision)
                announce_download(name, options["revision"])
            kind: Any = transformers.AutoModelForImageTextToText
            self.network, report = kind.from_pretrained(
                name,
                dtype=self.hardware.dtype,
                use_safetensors=True,
                output_loading_info=True,
                **options,
            )
            if missing := sorted(report["missing_keys"]):
                raise ValueError(f"it lacks weights, such as {missing[0]}")
            self.processor = _processor(name, self.network, options)
            if not self.processor.chat_template:
                raise ValueError("it has no chat template")
        self.network.to(self.hardware.device).requires_grad_(False).eval()
        self.tokenizer = self.processor.tokenizer

    def inputs(self, clips: Sequence[Pixels], question: str, answer_start: str) -> dict[str, Any]:
        """Makes the network's arguments for clips that all have the same number of frames."""
        if marks := [t for t in self.tokenizer.all_special_tokens if t in question + answer_start]:
            raise InputError(f"the prompt holds {marks[0]!r}, which {self.name} reserves")
        text = self._template(len(clips[0]), question)
        text += self.joiner + answer_start if answer_start else ""
        images = [[Image.fromarray(frame) for frame in clip] for clip in clips]
        is_begun = text.startswith(self.tokenizer.bos_token or "\0")
        batch = self.processor(
            text=[text] * len(clips),
            images=images,
            add_special_tokens=not is_begun,
            return_tensors="pt",
        )
        return dict(batch.to(self.hardware.device, self.hardware.dtype))

    @cached_property
    def joiner(self) -> str:
        """What comes between the template's last words and an answer."""
        return "" if self._template(1, "")[-1].isspace() else " "

    def _template(self, num_frames: int, question: str) -> str:
        content = [*[{"type": "image"}] * num_frames, {"type": "text", "text": question}]
        messages = [{"role": "user", "content": content}]
        return str(self.processor.apply_chat_template(messages, add_generation_prompt=True))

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


def _processor(name: str, network: Any, options: dict[str, Any]) -> Any:
    if network.config.model_type not in ("smolvlm", "idefics3"):
        return transformers.AutoProcessor.from_pretrained(name, **options)
    # SmolVLM's own processor needs torchvision for videos. For images it equals its forerunner's.
    images = transformers.AutoImageProcessor.from_pretrained(
        name, backend="pil", do_image_splitting=False, **options
    )
    images.size = type(images.size)(**dict(images.max_image_size))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    settings, _ = transformers.Idefics3Processor.get_processor_dict(name, **options)
    template = settings.get("chat_template") or tokenizer.chat_template
    return transformers.Idefics3Processor(images, tokenizer, network.model.image_seq_len, template)
