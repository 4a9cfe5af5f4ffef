"""Tiny text encoders of each family, with random weights, saved as a user would save them."""

import tokenizers
import torch
import transformers as hf

from tests.toy_set import SENTENCES

_WORDS = [
    "<pad>",
    "<s>",
    "</s>",
    "<unk>",
    *sorted(set(" ".join(SENTENCES).replace(".", "").split())),
]
_LAYERS = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
_TEXT = _LAYERS | {"vocab_size": len(_WORDS), "max_position_embeddings": 10}
_VISION = _LAYERS | {"image_size": 32, "patch_size": 8}
_IDS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def _tokenizer():
    ids = {word: number for number, word in enumerate(_WORDS)}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, unk_token="<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    core.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    return hf.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", unk_token="<unk>")


def save_tiny_encoder(folder, family):
    torch.manual_seed(0)
    towers = {"vision_config": _VISION, "text_config": _TEXT | _IDS}
    match family:
        case "bert":
            model = hf.BertModel(hf.BertConfig(**_TEXT, initializer_range=0.5))
        case "clip":
            model = hf.CLIPModel(hf.CLIPConfig(**towers, projection_dim=12))
        case "siglip":
            model = hf.SiglipModel(hf.SiglipConfig(**towers))
    tokenizer = _tokenizer()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model.eval(), tokenizer
