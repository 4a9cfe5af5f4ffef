"""Tiny backbones of each family, with random weights, saved as a user would save them."""

import torch
import transformers as hf

_LAYERS = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
_VISION = _LAYERS | {"image_size": 32, "patch_size": 8}
_TEXT = _LAYERS | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2}
_SQUARE = {"height": 32, "width": 32}


def _parts(family):
    match family:
        case "siglip":
            config = hf.SiglipConfig(vision_config=_VISION, text_config=_TEXT)
            return hf.SiglipModel(config), hf.SiglipImageProcessorPil(size=_SQUARE)
        case "clip":
            config = hf.CLIPConfig(vision_config=_VISION, text_config=_TEXT, projection_dim=12)
            processor = hf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=_SQUARE)
            return hf.CLIPModel(config), processor
        case "dinov2":
            processor = hf.BitImageProcessorPil(size={"shortest_edge": 40}, crop_size=_SQUARE)
            return hf.Dinov2Model(hf.Dinov2Config(**_VISION)), processor
        case "resnet":
            config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 24], depths=[1, 1])
            processor = hf.ConvNextImageProcessorPil(size={"shortest_edge": 32}, crop_pct=0.8)
            return hf.ResNetForImageClassification(config), processor
        case "vit":
            model = hf.ViTForImageClassification(hf.ViTConfig(**_VISION))
            return model, hf.ViTImageProcessorPil(size=_SQUARE)


def save_tiny_backbone(folder, family="siglip", seed=0):
    torch.manual_seed(seed)
    model, processor = _parts(family)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.eval(), processor
