"""A writer's describer. It reads frames as the vision tower's encodings, which can be cached."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dvcray.errors import InputError
from dvcray.features.frame_cache import Encodings
from dvcray.models.describers.config import DescriberConfig
from dvcray.models.describers.interface import Candidate, Clip
from dvcray.models.describers.language_model import Inputs
from dvcray.models.describers.local import TransformersDescriber
from dvcray.models.spec import ModelInputs
from dvcray.models.writer.adapters import Adapters
from dvcray.runtime.hardware import Hardware
from dvcray.video.sampling import Pixels

# These put an image's encoding in place of its tokens, and do nothing more with it.
_FAMILIES = ("smolvlm", "idefics3", "llava")
NO_FRAMES: Encodings = np.empty((0, 0, 0), np.float16)


class AdaptedDescriber(TransformersDescriber):
    def __init__(self, config: DescriberConfig, inputs: ModelInputs) -> None:
        super().__init__(config, inputs)
        self.first_words = ""
        self.adapters: Adapters | None = None
        """Encoding frames needs none."""
        self._prompts: dict[int, tuple[Tensor, int]] = {}

    def load_language_model(self, hardware: Hardware) -> None:
        super().load_language_model(hardware)
        model = self.language_model
        family = model.network.config.model_type
        if family not in _FAMILIES and not model.network.config.is_encoder_decoder:
            raise InputError(
                f"{model.name}: a writer adapts {', '.join(_FAMILIES)} and T5-like "
                f"models, and this is {family}"
            )
        if self.adapters:
            self.adapters.attach_to(model.network)

    @torch.no_grad()
    def encode(self, pixels: Pixels) -> Encodings:
        """(frames, tokens, width) from the frozen vision tower."""
        if not len(pixels):
            return NO_FRAMES
        model = self.language_model
        inputs = model.inputs(list(pixels[:, None]), self.config.question, "")
        images = {name: value for name, value in inputs.items() if name.startswith("pixel_")}
        output = model.network.get_image_features(**images, return_dict=True).pooler_output
        encodings = torch.stack(list(output)).reshape(len(pixels), -1, output[0].shape[-1])
        return encodings.to(torch.float16).cpu().numpy()

    def describe(self, clips: Sequence[Clip]) -> list[list[Candidate]]:
        frames = [clip.pixels for clip in clips]
        ends = np.cumsum([len(each) for each in frames])
        return self.from_encodings(clips, np.split(self.encode(np.concatenate(frames)), ends[:-1]))

    @torch.no_grad()
    def from_encodings(
        self, clips: Sequence[Clip], encodings: Sequence[Encodings]
    ) -> list[list[Candidate]]:
        def inputs_of(rows: list[int]) -> Inputs:
            stacked = torch.from_numpy(np.stack([encodings[row] for row in rows]))
            return self.prompts(stacked, [clips[row].speech for row in rows])

        return self.generate(clips, inputs_of)

    def prompts(self, encodings: Tensor, speech: Sequence[str]) -> Inputs:
        """Makes the prompts of events from their (events, frames, tokens, width) encodings."""
        model, question = self.language_model, self.config.question
        if model.network.config.is_encoder_decoder:
            return model.inputs([self._blank(0)] * len(speech), question, "", speech)
        bare, place = self._bare_prompt(encodings.shape[1])
        said = model.tokenizer([*map(model.narration, speech)], add_special_tokens=False).input_ids
        rows = [torch.cat([bare[:place], bare.new_tensor(own), bare[place:]]) for own in said]
        ids = pad_sequence(rows, batch_first=True, padding_value=-1, padding_side="left")
        embedded: Tensor = model.network.get_input_embeddings()(ids.clamp(min=0))
        if encodings.shape[1]:
            is_image = ids == model.network.config.image_token_id
            embedded[is_image] = encodings.flatten(0, 2).to(embedded)
        padding = {"attention_mask": (ids >= 0).long()} if len(set(map(len, said))) > 1 else {}
        return {"inputs_embeds": embedded, **padding}

    def _bare_prompt(self, num_frames: int) -> tuple[Tensor, int]:
        """Gives the ids of a prompt with no speech, and the place where speech would go."""
        if num_frames not in self._prompts:
            arguments = [self._blank(num_frames)], self.config.question, ""
            bare, spoken = (
                self.language_model.inputs(*arguments, [said])["input_ids"][0] for said in ("", "a")
            )
            self._prompts[num_frames] = bare, int((bare != spoken[: len(bare)]).int().argmax())
        return self._prompts[num_frames]

    def _blank(self, num_frames: int) -> Pixels:
        return np.zeros((num_frames, *self.config.framing.shape), np.uint8)
