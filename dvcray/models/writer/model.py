"""The writer, which reads frames as the vision tower's encodings, so that those can be cached."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dvcray.errors import InputError
from dvcray.features.frame_cache import Encodings
from dvcray.models.frames import Candidate, Clip
from dvcray.models.pretrained.model import PretrainedCaptioner
from dvcray.models.pretrained.vlm import VisionLanguageModel
from dvcray.models.spec import ModelInputs
from dvcray.models.writer.adapters import Adapters
from dvcray.models.writer.config import WriterConfig
from dvcray.video.sampling import Pixels

# These put an image's encoding in place of its tokens, and do nothing more with it.
_FAMILIES = ("smolvlm", "idefics3", "llava")


class Writer(PretrainedCaptioner):
    config: WriterConfig

    def __init__(self, config: WriterConfig, inputs: ModelInputs) -> None:
        super().__init__(config, inputs)
        self.adapters = Adapters(config.lora, self._weights, config.describer.revision)
        self._prompts: dict[int, Tensor] = {}

    @property
    def first_words(self) -> str:
        return ""

    @cached_property
    def language_model(self) -> VisionLanguageModel:
        model = self._load_language_model()
        if (family := model.network.config.model_type) not in _FAMILIES:
            raise InputError(
                f"{model.name}: a writer adapts {', '.join(_FAMILIES)} models, and this is {family}"
            )
        self.adapters.attach_to(model.network)
        return model

    @torch.no_grad()
    def encode(self, pixels: Pixels) -> Encodings:
        """(frames, tokens, width) from the frozen vision tower."""
        model = self.language_model
        inputs = model.inputs(list(pixels[:, None]), self.config.describer.question, "")
        images = {name: value for name, value in inputs.items() if name.startswith("pixel_")}
        output = model.network.get_image_features(**images, return_dict=True).pooler_output
        encodings = torch.stack(list(output)).reshape(len(pixels), -1, output[0].shape[-1])
        return encodings.to(torch.float16).cpu().numpy()

    def candidates(self, clips: Sequence[Clip]) -> list[list[Candidate]]:
        frames = [clip.pixels for clip in clips if clip.pixels is not None]
        if not frames:
            return []
        ends = np.cumsum([len(each) for each in frames])
        return self.from_encodings(clips, np.split(self.encode(np.concatenate(frames)), ends[:-1]))

    @torch.no_grad()
    def from_encodings(
        self, clips: Sequence[Clip], encodings: Sequence[Encodings]
    ) -> list[list[Candidate]]:
        def inputs_of(rows: list[int]) -> dict[str, Any]:
            stacked = torch.from_numpy(np.stack([encodings[row] for row in rows]))
            return {"inputs_embeds": self.embed_prompts(stacked)}

        return self.ranked(clips, self.generate([len(each) for each in encodings], inputs_of))

    def embed_prompts(self, encodings: Tensor) -> Tensor:
        """(events, prompt tokens, width) from (events, frames, tokens, width)."""
        model, (count, num_frames, _, width) = self.language_model, encodings.shape
        if num_frames not in self._prompts:
            blank = np.zeros((num_frames, self.framing.height, self.framing.width, 3), np.uint8)
            inputs = model.inputs([blank], self.config.describer.question, "")
            self._prompts[num_frames] = inputs["input_ids"][0]
        ids = self._prompts[num_frames]
        embedded: Tensor = model.network.get_input_embeddings()(ids).repeat(count, 1, 1)
        is_image = ids == model.network.config.image_token_id
        embedded[:, is_image] = encodings.reshape(count, -1, width).to(embedded)
        return embedded
