"""The tuner's settings. The defaults are the published ones, with the Conv1 architecture."""

from dataclasses import dataclass, field
from typing import Literal

from dvcray.config.settings import Settings, fraction, positive
from dvcray.models.spec import ModelConfig

Architecture = Literal["linear", "conv1", "conv1_linear", "conv2", "transformer"]
Level = Literal["video", "event"]


@dataclass(frozen=True)
class TransformerConfig(Settings):
    width: int = positive(512)
    """Features are projected to this width and back. A multiple of 2 and of `num_heads`."""
    num_heads: int = positive(8)
    num_layers: int = positive(2)

    def __post_init__(self) -> None:
        if self.width % 2 or self.width % self.num_heads:
            raise ValueError(
                f"width ({self.width}) must be even, and a multiple of num_heads ({self.num_heads})"
            )


@dataclass(frozen=True)
class TunerConfig(ModelConfig):
    kind: Literal["tuner"] = "tuner"
    architecture: Architecture = "conv1"
    num_frames: int = field(default=200, metadata={"gt": 1})
    """Every video's features are resampled to this many rows before they are tuned."""
    residual: bool = False
    """Add the network's output to its input, through a gate that starts shut."""
    kernel_size: int = positive(5)
    """The size of the convolutions, which must be odd."""
    dropout: float = fraction(0.15)
    transformer: TransformerConfig = field(default_factory=TransformerConfig)
    text_encoder: str = field(
        default="openai/clip-vit-large-patch14-336", metadata={"min_length": 1}
    )
    """A CLIP, SigLIP or sentence encoder: its name on the hub, or its folder."""
    align: Literal["video", "event", "both"] = "video"
    """A whole video with the mean of its sentences, each event with its own sentence, or both."""
    loss: Literal["cosine", "contrastive"] = "cosine"
    """`contrastive` also pushes away the other sentences and videos of all workers' batches."""
    temperature: float = positive(0.07)
    """The temperature of the contrastive loss."""
    project: Literal["video", "text"] = "video"
    """Which side is projected to the other's width."""
    pooling: Literal["mean", "max", "attention"] = "mean"
    """How the frames of a video or an event become one vector."""

    def __post_init__(self) -> None:
        if self.kernel_size % 2 == 0:
            raise ValueError(f"kernel_size ({self.kernel_size}) must be odd")
        if self.project == "text" and self.loss == "cosine":
            raise ValueError(
                "project=text needs loss=contrastive: with no negatives, the projection learns to "
                "make all texts alike"
            )

    @property
    def levels(self) -> tuple[Level, ...]:
        return ("video", "event") if self.align == "both" else (self.align,)
