"""SGR's settings. The defaults are the published ones, wherever the paper gives a value."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from dvcray.config.settings import Settings, fraction, non_negative, positive
from dvcray.models.spec import ModelConfig

Stop = Literal["ground", "refine", "full"]
Advantage = Literal["both", "sentence", "paragraph", "self_critical"]


@dataclass(frozen=True)
class LocaliserConfig(Settings):
    width: int = positive(256)
    """The width of the localiser's convolutions."""
    num_layers: int = positive(3)
    kernel_size: int = positive(5)
    """The convolutions' size in snippets, which must be odd."""
    boundary_reach: float = positive(0.1)
    """Alpha 1: a start or end region reaches this share of the event's length to either side."""
    centre_reach: float = positive(0.3)
    """Alpha 2: the same for the centre region."""
    label_above: float = fraction(0.5)
    """Theta: a snippet is positive if more than this share of it lies in the region."""

    def __post_init__(self) -> None:
        if self.kernel_size % 2 == 0:
            raise ValueError(f"kernel_size ({self.kernel_size}) must be odd")


@dataclass(frozen=True)
class LossWeights(Settings):
    paragraph: float = non_negative(1.0)
    grounding: float = non_negative(1.0)
    """Lambda."""


@dataclass(frozen=True)
class RefineConfig(Settings):
    """The refining decoder, and its phase of teacher forcing."""

    epochs: int = positive(20)
    learning_rate: float = positive(2e-5)
    paths: Literal["both", "sentence", "segment"] = "both"
    """What it attends to: the sketched sentence, that sentence's segment, or both."""
    shift_below_iou: float = fraction(0.5)
    """A training segment that overlaps its reference less than this is shifted towards it."""
    warm_start: bool = False
    """Begin with the paragraph decoder's weights, and not with random ones."""
    beam_width: int = positive(5)


@dataclass(frozen=True)
class ReinforceConfig(Settings):
    """The phase of policy gradient."""

    epochs: int = non_negative(50)
    learning_rate: float = positive(2e-5)
    advantage: Advantage = "both"
    """Equations 12 and 13 added, either alone, or the gain over greedy decoding alone."""


@dataclass(frozen=True)
class SGRConfig(ModelConfig):
    kind: Literal["sgr"] = "sgr"
    snippet_seconds: float = positive(1.0)
    max_snippets: int = field(default=200, metadata={"ge": 2})
    """A longer video gets longer snippets."""
    width: int = positive(512)
    """An even multiple of `num_heads`."""
    num_heads: int = positive(8)
    num_layers: int = positive(6)
    """The layers of the encoder and of each decoder."""
    feedforward_width: int = positive(2048)
    dropout: float = fraction(0.1)
    max_sentences: int = field(default=16, metadata={"gt": 0, "le": 100})
    """The most sentences in a paragraph, and so the most events that a video can have."""
    max_words: int = field(default=30, metadata={"gt": 0, "le": 100})
    """The most words in a sentence. A longer training sentence is cut."""
    label_smoothing: float = fraction(0.1)
    scheduled_sampling: float = fraction(0.3)
    """The share of a paragraph's input words that are the model's own, by the first phase's end."""
    stop_after: Stop = "full"
    """`ground` has no refining decoder. `refine` leaves out the second grounding."""
    localiser: LocaliserConfig = field(default_factory=LocaliserConfig)
    loss_weights: LossWeights = field(default_factory=LossWeights)
    refine: RefineConfig = field(default_factory=RefineConfig)
    reinforce: ReinforceConfig = field(default_factory=ReinforceConfig)

    def __post_init__(self) -> None:
        if self.width % 2 or self.width % self.num_heads:
            raise ValueError(
                f"width ({self.width}) must be even, and a multiple of num_heads ({self.num_heads})"
            )

    @property
    def later_epochs(self) -> dict[str, int]:
        """The epochs of each phase after the first, by name."""
        if self.stop_after == "ground":
            return {}
        return {"refine": self.refine.epochs, "reinforce": self.reinforce.epochs}

    def through(self, phase: Literal["sketch", "refine"]) -> Self:
        """The config of a run that is the same up to the end of this phase, and ends there."""
        ended = replace(self, reinforce=ReinforceConfig(epochs=0))
        if phase == "refine":
            return ended
        return replace(ended, stop_after="ground", refine=RefineConfig())
