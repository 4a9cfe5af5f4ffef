"""Rendered videos with labels, and tiny pretrained networks saved as a user would save them."""

import json
from dataclasses import dataclass
from pathlib import Path

import tokenizers
import torch
import transformers as hf

from dvcray.annotations.activitynet import as_activitynet
from dvcray.config.files import read_config
from dvcray.config.validation import validate
from dvcray.training.config import RunConfig
from dvcray.video.synthetic import render_shapes_video
from tests.local import extract_locally
from tests.video.backbones import save_tiny_backbone

_WORDS = "A a red green blue yellow circle square triangle grows shrinks fades away splits in two"
_MARKS = [
    "<s>",
    "</s>",
    "<image>",
    "<fake_token_around_image>",
    "<global-img>",
    "<end_of_utterance>",
]
_TEMPLATE = (
    "<s>User:{% for part in messages[0]['content'] %}"
    "{{ '<image>' if part['type'] == 'image' else part['text'] }}{% endfor %}"
    "<end_of_utterance>Assistant:"
)
_LAYERS = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}


def tiny_tokenizer():
    core = tokenizers.Tokenizer(tokenizers.models.BPE())
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        special_tokens=_MARKS, initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator([f" {_WORDS} What do you see is happening Answer few words"], trainer)
    marks = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "</s>"}
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=core, extra_special_tokens=_MARKS[2:], **marks
    )


def save_tiny_describer(folder, family="smolvlm", seed=0):
    torch.manual_seed(seed)
    tokenizer, image = tiny_tokenizer(), _MARKS.index("<image>")
    text = _LAYERS | {"model_type": "llama", "num_hidden_layers": 3, "vocab_size": len(tokenizer)}
    text |= {"initializer_range": 0.2, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    vision = _LAYERS | {"num_hidden_layers": 1, "image_size": 32, "patch_size": 8}
    if family == "smolvlm":
        config = hf.SmolVLMConfig(
            text_config=text,
            vision_config=vision,
            scale_factor=2,
            image_token_id=image,
            pad_token_id=1,
        )
        network = hf.SmolVLMForConditionalGeneration(config)
        torch.nn.init.normal_(network.model.connector.modality_projection.proj.weight, std=0.2)
        images = hf.SmolVLMImageProcessorPil(max_image_size={"longest_edge": 32})
        processor = hf.Idefics3Processor(images, tokenizer, 4, _TEMPLATE)
    else:
        vision["model_type"] = "clip_vision_model"
        config = hf.LlavaConfig(
            text_config=text, vision_config=vision, image_token_id=image, vision_feature_layer=-1
        )
        network = hf.LlavaForConditionalGeneration(config)
        square = {"height": 32, "width": 32}
        images = hf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=square)
        processor = hf.LlavaProcessor(
            images, tokenizer, 8, "default", _TEMPLATE, num_additional_image_tokens=1
        )
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@dataclass(frozen=True)
class Footage:
    folder: Path

    @classmethod
    def make(cls, folder):
        """The first training video has no events."""
        for split, count in {"train": 9, "val": 5}.items():
            files = (folder / "videos" / f"{split}{number}.mp4" for number in range(count))
            labels = as_activitynet(map(render_shapes_video, files))
            if split == "train":
                labels["train0"] |= {"timestamps": [], "sentences": []}
            (folder / f"{split}.json").write_text(json.dumps(labels))
        save_tiny_backbone(folder / "backbone")
        save_tiny_describer(folder / "describer")
        extract_locally(folder / "videos", folder / "table", folder / "backbone")
        return cls(folder)

    def __truediv__(self, name):
        return self.folder / name

    def labels(self, split):
        return json.loads((self / f"{split}.json").read_text())

    @property
    def tiny(self):
        """Makes `pretrained` or a writer use the tiny networks."""
        describer = {"name": self / "describer", "frame_width": 32, "frame_height": 32}
        describer["max_tokens"] = 6
        keys = {f"model.describer.{key}": value for key, value in describer.items()}
        return keys | {"data.backbone": self / "backbone"}

    @property
    def data(self):
        labels = {f"data.{split}": self / f"{split}.json" for split in ("train", "val")}
        return labels | {"data.features": self / "table"}

    def writer(self, changes=None):
        own = {"model.lora.last_layers": 2, "optimizer.learning_rate": 2e-2, "trainer.epochs": 2}
        own |= {"trainer.batch_size": 4, "trainer.precision": "float32", "trainer.device": "cpu"}
        own |= {"model.describer.max_frames": 2, "model.describer.seconds_per_frame": 3}
        return self.tiny | self.data | own | {"storage": self / "runs"} | (changes or {})

    def writer_config(self, changes=None):
        return validate(RunConfig, read_config("small/writer", self.writer(changes)), "writer")
