"""Tiny stand-ins for the pretrained networks, each taught a little about the rendered shapes.

A random network writes noise, in which one CPU's rounding can choose another token. These write
sentences that depend on what they are shown.
"""

import av
import torch
import transformers as hf

from tests.footage import save_tiny_describer, tiny_tokenizer

_LAYERS = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def captioned_frames(file, events):
    with av.open(file) as video:
        return [
            (frame.to_image().resize((32, 32)), event.sentence.capitalize())
            for frame in video.decode()
            for event in events
            if event.start_seconds <= frame.time < event.end_seconds
        ]


def _teach(network, inputs, steps, **options):
    optimizer = torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(steps):
        rows = torch.randperm(len(inputs["input_ids"]))[:16]
        optimizer.zero_grad()
        network(**{name: each[rows] for name, each in inputs.items()}, **options).loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()


def save_backbone(folder, frames, sentences):
    """A SigLIP with its text tower."""
    torch.manual_seed(0)
    tokenizer = tiny_tokenizer()
    text = _LAYERS | {"vocab_size": len(tokenizer), "max_position_embeddings": 12}
    text |= {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    vision = _LAYERS | {"image_size": 32, "patch_size": 8}
    network = hf.SiglipModel(hf.SiglipConfig(vision_config=vision, text_config=text))
    torch.nn.init.constant_(network.logit_scale, 2)
    torch.nn.init.constant_(network.logit_bias, -6)
    images = hf.SiglipImageProcessorPil(size={"height": 32, "width": 32})
    words = tokenizer(sentences, padding="max_length", max_length=12, return_tensors="pt")
    inputs = {"input_ids": words.input_ids, **images(frames, return_tensors="pt")}
    _teach(network, inputs, 200, return_loss=True)
    for part in (network, images, tokenizer):
        part.save_pretrained(folder)


def save_describer(folder, frames, sentences, prompts):
    """A SmolVLM that answers each of these (question, number of frames)."""
    save_tiny_describer(folder)
    config = hf.AutoConfig.from_pretrained(folder)
    config.text_config.initializer_range, config.text_config.num_hidden_layers = 0.05, 2
    network = hf.SmolVLMForConditionalGeneration(config)
    tokenizer = tiny_tokenizer()
    images = hf.SmolVLMImageProcessorPil(
        max_image_size={"longest_edge": 32}, size={"longest_edge": 32}, do_image_splitting=False
    )
    processor = hf.Idefics3Processor(images, tokenizer, 4)
    lessons = []
    for question, count in prompts:
        asked = f"<s>User:{'<image>' * count}{question}<end_of_utterance>Assistant:"
        inputs = processor(
            text=[f"{asked} {sentence}</s>" for sentence in sentences],
            images=[[frame] * count for frame in frames],
            padding=True,
            return_tensors="pt",
        )
        labels = inputs.input_ids.masked_fill(inputs.attention_mask == 0, -100)
        labels[:, : labels.size(1) - 9] = -100
        lessons.append({**inputs, "labels": labels})
    for lesson in lessons * 8:
        _teach(network, lesson, 12)
    network.save_pretrained(folder)


def save_reader(folder, prompts, sentences):
    """A T5 that answers each prompt with its sentence."""
    torch.manual_seed(0)
    tokenizer = tiny_tokenizer()
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    ids = {"decoder_start_token_id": 0, "pad_token_id": 1, "vocab_size": len(tokenizer)}
    network = hf.T5ForConditionalGeneration(
        hf.T5Config(**sizes, **ids, feed_forward_proj="gated-gelu")
    )
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    labels = tokenizer([f"{each}</s>" for each in sentences], padding=True, return_tensors="pt")
    _teach(network, {**inputs, "labels": labels.input_ids}, 200)
    for part in (network, tokenizer):
        part.save_pretrained(folder)
