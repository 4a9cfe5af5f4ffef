"""A transformers image or video model that turns frames, or clips, into one vector each."""

import inspect
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
import transformers

from dvcray.errors import InputError
from dvcray.features.spec import DEFAULT_STREAM, StreamSpec
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.hub import PretrainedNetwork, quiet
from dvcray.video.preprocessing import colour_map_of, framing_of, processor_of
from dvcray.video.sampling import Pixels

# V-JEPA 2 takes any number, and more than this would be nearly every frame of a second.
_FREE_CLIP_FRAMES = 16


class Backbone:
    def __init__(
        self,
        name: str,
        hardware: Hardware,
        revision: str | None = None,
        image_size: int | None = None,
    ) -> None:
        """`name` is a hub name or a folder. `revision` pins a hub model to a commit."""
        hardware = hardware.for_pretrained
        self.name, self._hardware = name, hardware
        network = PretrainedNetwork(name, revision, "an image backbone")
        with network.loading():
            self.revision = network.revision
            self._model, self._has_class_token_only = _image_tower(network, hardware.dtype)
            self._processor = processor_of(network, self._model.config.model_type)
            framing = framing_of(self._processor, image_size)
            self.image_size = None if framing == framing_of(self._processor, None) else image_size
            self.framing = replace(framing, num_frames=_frames_per_clip(self._model.config))
            self._matrix, self._offset = (
                torch.from_numpy(part).to(hardware.device)
                for part in colour_map_of(self._processor)
            )
            self._model.to(hardware.device)
            if self.framing.num_frames == 1:
                self._model.to(memory_format=torch.channels_last)
            accepted = inspect.signature(self._model.forward).parameters
            stretches = self.image_size and "interpolate_pos_encoding" in accepted
            self._arguments = {"interpolate_pos_encoding": True} if stretches else {}
            blank = np.zeros((1, *self.framing.shape), np.uint8)
            self.pooling, vectors = self._pooled(blank)
            self.width = int(vectors.shape[1])

    def stream_spec(self, fps: float) -> StreamSpec:
        return StreamSpec(
            DEFAULT_STREAM,
            self.width,
            fps,
            self.name,
            self.revision,
            self.pooling,
            str(self.framing),
            self.image_size,
        )

    def embed(self, pixels: Pixels) -> npt.NDArray[np.float16]:
        """(samples, width) from (samples, *framing.shape) RGB."""
        _, vectors = self._pooled(pixels)
        return vectors.to(torch.float16).cpu().numpy()

    def save(self, folder: Path) -> None:
        with quiet():
            self._model.to(memory_format=torch.contiguous_format)
            self._model.save_pretrained(folder)
            self._processor.save_pretrained(folder)
            if self._model.config.model_type == "vjepa2":
                self._processor.to_json_file(folder / "video_preprocessor_config.json")

    @torch.inference_mode()
    def _pooled(self, pixels: Pixels) -> tuple[str, torch.Tensor]:
        # A copy, since Arrow's buffers are read-only. Pinned, it reaches a GPU without blocking.
        device = self._hardware.device
        staged = torch.empty(pixels.shape, dtype=torch.uint8, pin_memory=device.type == "cuda")
        staged.numpy()[:] = pixels
        colours = staged.to(device, non_blocking=True).float().view(-1, 3)
        inputs = torch.addmm(self._offset, colours, self._matrix).to(self._hardware.dtype)
        images = inputs.view(pixels.shape).movedim(-1, -3)
        if hasattr(self._model, "get_video_features"):
            return "projected", self._model.get_video_features(images).pooler_output
        if self._model.main_input_name == "pixel_values_videos":
            return "mean", self._model.get_vision_features(images).mean(1)
        output = self._model(pixel_values=images, **self._arguments)
        if "image_embeds" in output:
            return "projected", output.image_embeds
        if "pooler_output" in output:
            return "pooled", output.pooler_output.flatten(1)
        states = output.last_hidden_state
        if self._has_class_token_only:
            return "class token", states[:, 0]
        return "mean", states.mean((2, 3) if states.ndim == 4 else 1)


def _frames_per_clip(config: Any) -> int:
    if config.model_type == "vjepa2":
        return min(int(config.frames_per_clip), _FREE_CLIP_FRAMES)
    return int(getattr(getattr(config, "vision_config", config), "num_frames", 1))


def _image_tower(network: PretrainedNetwork, dtype: torch.dtype) -> tuple[Any, bool]:
    """The model, less any text tower, and whether its pooler had no weights and was taken off."""
    name, whole = network.name, network.config()
    # X-CLIP's vision tower lacks the transformer that joins a clip's frames.
    config = whole if whole.model_type == "xclip" else getattr(whole, "vision_config", whole)
    kind: Any = transformers.AutoModel
    # What people call CLIP features lie in the space that it shares with text.
    if whole.model_type == "clip" or whole.architectures == ["CLIPVisionModelWithProjection"]:
        kind, config.projection_dim = (
            transformers.CLIPVisionModelWithProjection,
            whole.projection_dim,
        )
    model, missing = network.model(kind, may_be_pickled=True, config=config, dtype=dtype)
    if not (model.main_input_name.startswith("pixel_values") or whole.model_type == "xclip"):
        raise InputError(f"{name}: this is a {whole.model_type} model, which takes no images")
    # transformers fills missing weights at random, which would give other features on each load.
    if essential := [key for key in missing if not key.startswith("pooler.")]:
        raise InputError(f"{name}: the backbone lacks weights, such as {essential[0]}")
    if missing:
        model.pooler = None
    return model.eval(), bool(missing)
