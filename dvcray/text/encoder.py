"""A transformers text model that turns sentences into one vector each."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
import transformers
from transformers.utils.hub import cached_file

from dvcray.errors import InputError
from dvcray.runtime.hub import loading, loading_options

_ROLE = "a text encoder"
# These read the last position, so they must be padded to full length as they were in training.
_PADDED_IN_FULL = ("siglip", "siglip2", "siglip_text_model", "siglip2_text_model")


class TextEncoder:
    """CLIP's projected embedding, SigLIP's pooled one, or a sentence encoder's own pooling.

    Vectors are not normalised. A sentence is cut to the longest that the model takes.
    """

    def __init__(self, name: str, revision: str, device: str = "cpu") -> None:
        """`name` is a hub name or a folder. `revision` pins a hub model to a commit."""
        with loading(name, _ROLE):
            options = loading_options(name, revision)
            whole = transformers.AutoConfig.from_pretrained(name, **options)
            self._model = _text_tower(name, whole, options).to(device)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
            self._is_siglip = whole.model_type in _PADDED_IN_FULL
            self._pools_first_token = _pools_first_token(name, options.get("revision"))
            self._max_tokens = min(
                self._tokenizer.model_max_length,
                getattr(self._model.config, "max_position_embeddings", 512),
            )
            self.embed(["a check that it runs"])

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


def _text_tower(name: str, whole: Any, options: dict[str, Any]) -> Any:
    config = getattr(whole, "text_config", whole)
    kind: Any = {
        "clip_text_model": transformers.CLIPTextModelWithProjection,
        "xclip_text_model": transformers.CLIPTextModelWithProjection,
        "siglip_text_model": transformers.SiglipTextModel,
        "siglip2_text_model": transformers.Siglip2TextModel,
    }.get(config.model_type, transformers.AutoModel)
    if whole.model_type in ("clip", "xclip"):
        config.projection_dim = whole.projection_dim
    model, report = kind.from_pretrained(
        name,
        config=config,
        dtype=torch.float32,
        use_safetensors=Path(name).is_dir() or None,
        output_loading_info=True,
        **options,
    )
    if model.main_input_name != "input_ids":
        raise InputError(f"{name}: this is a {whole.model_type} model, which takes no text")
    # transformers fills missing weights at random. A sentence encoder's pooler is never used.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(f"{name}: the text encoder lacks weights, such as {missing[0]}")
    return (model.get_encoder() if whole.is_encoder_decoder else model).eval()


def _pools_first_token(name: str, revision: str | None) -> bool:
    """What a sentence-transformers model says of itself. All others take the mean."""
    file = cached_file(
        name,
        "1_Pooling/config.json",
        _raise_exceptions_for_missing_entries=False,
        revision=revision,
    )
    return file is not None and bool(
        json.loads(Path(file).read_bytes()).get("pooling_mode_cls_token")
    )
