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
    processor = hf.VideoMAEImageProcessorPil(size={"shortest_edge": 32}, crop_size=_SQUARE)
    match family:
        case "videomae":
            return hf.VideoMAEModel(hf.VideoMAEConfig(**_VISION, num_frames=4)), processor
        case "xclip":
            joiner = {f"mit_{key}": value for key, value in _LAYERS.items()}
            vision = _VISION | joiner | {"num_frames": 4}
            sizes = {"projection_dim": 16, "prompt_layers": 1, "prompt_num_attention_heads": 2}
            config = hf.XCLIPConfig(vision_config=vision, text_config=_TEXT, **sizes)
            return hf.XCLIPModel(config), processor
        case "vjepa2":
            sizes = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
            sizes |= {f"pred_{key}": value for key, value in sizes.items()}
            config = hf.VJEPA2Config(**sizes, crop_size=32, patch_size=8, frames_per_clip=4)
            return hf.VJEPA2Model(config), processor


def save_tiny_backbone(folder, family="siglip", seed=0):
    torch.manual_seed(seed)
    model, processor = _parts(family)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    if family == "vjepa2":
        (folder / "preprocessor_config.json").rename(folder / "video_preprocessor_config.json")
    return model.eval(), processor
