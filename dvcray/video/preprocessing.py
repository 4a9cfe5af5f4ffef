"""Reads a transformers image processor's recipe, so that it can be applied without one.

Decoders then resize with no transformers import, and bytes, not floats, travel to the backbone.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt
import transformers
from PIL import Image

from dvcray.runtime.hub import PretrainedNetwork
from dvcray.video.sampling import Framing

_CONVNEXT_SQUASHES_FROM = 384


def processor_of(network: PretrainedNetwork, model_type: str) -> Any:
    if model_type != "vjepa2":
        return network.processor(
            transformers.AutoImageProcessor, has_tokenizer=False, backend="pil"
        )
    # V-JEPA 2 has only a video processor, which needs torchvision. Its recipe is VideoMAE's.
    file = "video_preprocessor_config.json"
    recipe = json.loads((network.folder(file) / file).read_bytes())
    keys = ("size", "crop_size", "do_center_crop", "resample", "image_mean", "image_std")
    return transformers.VideoMAEImageProcessorPil(**{key: recipe[key] for key in keys})


def framing_of(processor: Any, image_size: int | None) -> Framing:
    size, crop = processor.size, getattr(processor, "crop_size", None)
    edge = size.get("shortest_edge")
    width, height = (edge, edge) if edge else (size["width"], size["height"])
    framing = Framing(width, height, bool(edge), resample=int(processor.resample))
    if fraction := getattr(processor, "crop_pct", None):
        crops = width < _CONVNEXT_SQUASHES_FROM
        framing = replace(framing, keeps_aspect=crops, crop_fraction=fraction if crops else 1.0)
    elif crop and getattr(processor, "do_center_crop", False):
        fraction = min(1.0, crop["height"] / height)
        framing = replace(
            framing, width=crop["width"], height=crop["height"], crop_fraction=fraction
        )
    return replace(framing, width=image_size, height=image_size) if image_size else framing


def colour_map_of(processor: Any) -> tuple[npt.NDArray[np.float32], npt.NDArray[np.float32]]:
    """A (3, 3) matrix and a (3,) offset: the input for a pixel is `rgb @ matrix + offset`.

    Processors rescale, normalise and reorder channels in many ways. Plain colours reveal them all.
    """
    swatches = [Image.new("RGB", (32, 32), name) for name in ("black", "red", "lime", "blue")]
    inputs = processor(images=swatches, return_tensors="np")["pixel_values"]
    height, width = inputs.shape[-2:]
    inputs = inputs.reshape(len(swatches), 3, height, width)  # A video processor makes a clip.
    colours = inputs[:, :, height // 2, width // 2].astype(np.float32)
    return (colours[1:] - colours[0]) / np.float32(255), colours[0]
