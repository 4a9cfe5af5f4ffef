"""A transformers text model that turns sentences into one vector each."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
import transformers

from dvcray.errors import InputError
from dvcray.runtime.hub import PretrainedNetwork

_POOLING_FILE = "1_Pooling/config.json"
# These read the last position, so they must be padded to full length as they were in training.
_PADDED_IN_FULL = ("siglip", "siglip2", "siglip_text_model", "siglip2_text_model")


class TextEncoder:
    """CLIP's projected embedding, SigLIP's pooled one, or a sentence encoder's own pooling.

    Vectors are not normalised. A sentence is cut to the longest that the model takes.
    """

    def __init__(self, name: str, revision: str | None, device: str = "cpu") -> None:
        """`name` is a hub name or a folder. `revision` pins a hub model to a commit."""
        network = PretrainedNetwork(name, revision, "a text encoder")
        with network.loading():
            whole = network.config()
            self._model = _text_tower(network, whole).to(device)
            self._tokenizer = network.tokenizer()
            self._is_siglip = whole.model_type in _PADDED_IN_FULL
            self._pools_first_token = _pools_first_token(network, whole)
            self._max_tokens = min(
                self._tokenizer.model_max_length,
                getattr(self._model.config, "max_position_embeddings", 512),
            )
            self.width = int(self.embed(["a check that it runs"]).shape[1])

    @torch.inference_mode()
    def embed(self, sentences: Sequence[str]) -> npt.NDArray[np.float16]:
        """(sentences, width)"""
        tokens = self._tokenizer(
            # SigLIP was trained on lower case, and not all of its tokenisers see to that.
            [sentence.lower() if self._is_siglip else sentence for sentence in sentences],
            padding="max_length" if self._is_siglip else "longest",
            truncation=True,
            max_length=self._max_tokens,
            return_attention_mask=not self._is_siglip,
            return_tensors="pt",
        ).to(self._model.device)
        output = self._model(**tokens)
        if "text_embeds" in output:
            vectors = output.text_embeds
        elif self._is_siglip:
            vectors = output.pooler_output
        elif self._pools_first_token:
            vectors = output.last_hidden_state[:, 0]
        else:
            real = tokens.attention_mask[..., None]
            vectors = (output.last_hidden_state * real).sum(1) / real.sum(1)
        embedded: npt.NDArray[np.float16] = vectors.to(torch.float16).cpu().numpy()
        return embedded


def _text_tower(network: PretrainedNetwork, whole: Any) -> Any:
    name, config = network.name, getattr(whole, "text_config", whole)
    kind: Any = {
        "clip_text_model": transformers.CLIPTextModelWithProjection,
        "xclip_text_model": transformers.CLIPTextModelWithProjection,
        "siglip_text_model": transformers.SiglipTextModel,
        "siglip2_text_model": transformers.Siglip2TextModel,
    }.get(config.model_type, transformers.AutoModel)
    if whole.model_type in ("clip", "xclip"):
        config.projection_dim = whole.projection_dim
    model, absent = network.model(kind, may_be_pickled=True, config=config, dtype=torch.float32)
    if model.main_input_name != "input_ids":
        raise InputError(f"{name}: this is a {whole.model_type} model, which takes no text")
    # transformers fills missing weights at random. A sentence encoder's pooler is never used.
    if missing := [key for key in absent if not key.startswith("pooler.")]:
        raise InputError(f"{name}: the text encoder lacks weights, such as {missing[0]}")
    return (model.get_encoder() if whole.is_encoder_decoder else model).eval()


def _pools_first_token(network: PretrainedNetwork, whole: Any) -> bool:
    """Whether a sentence-transformers model asks for CLS pooling. Others use mean pooling."""
    if hasattr(whole, "text_config"):
        return False
    file = network.folder(_POOLING_FILE) / _POOLING_FILE
    return file.is_file() and bool(json.loads(file.read_bytes()).get("pooling_mode_cls_token"))
