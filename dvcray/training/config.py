"""Everything that defines a training run, apart from its data's content."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from dvcray.hardware import DeviceChoice, PrecisionChoice
from dvcray.metrics.scorer import SCORE_NAMES
from dvcray.models.catalog import ModelConfig
from dvcray.models.optimizer import OptimizerConfig
from dvcray.settings import Settings, non_negative, positive
from dvcray.storage import Location


def _one_or_several(value: Any) -> Any:
    return [value] if isinstance(value, str) else value or []


Place = Annotated[str, AfterValidator(lambda where: str(Location.of(where)))]
Files = Annotated[tuple[Place, ...], BeforeValidator(_one_or_several)]


@dataclass(frozen=True)
class DataConfig(Settings):
    features: Place | None = None
    """The feature table."""
    train: Files = ()
    """The training annotations. Several files must not share a video."""
    val: Files = ()
    """Each file is one set of references. With none, a tenth of `train` is held out."""
    test: Files = ()
    """Scored once, at the end, with the best weights."""
    min_word_count: int = positive(2)
    """A word enters the vocabulary if the training sentences use it this often."""
    cache_gib: float = non_negative(2.0)
    """Features up to this size are held in Ray's object store. More are read every epoch."""


@dataclass(frozen=True)
class TrainerConfig(Settings):
    epochs: int = positive(30)
    batch_size: int = positive(1)
    """Videos in one optimiser step, over all workers."""
    accumulation: int = positive(1)
    """Each worker takes its share of a batch in this many pieces, to save memory."""
    workers: Annotated[int, Field(gt=0)] | None = None
    """By default, one for each GPU or for every eight cores, up to the batch size."""
    device: DeviceChoice = "auto"
    precision: PrecisionChoice = "auto"
    validate_every: int = positive(1)
    """In epochs. The last epoch is always validated."""
    validation_batch_size: int = positive(16)
    """On each worker."""
    select_by: str = "meteor+soda_c"
    """The score, or sum of scores, that picks the best checkpoint."""
    max_restarts: int = non_negative(2)
    """How often workers that died are started again from the last checkpoint."""

    def __post_init__(self) -> None:
        if self.workers and self.workers > self.batch_size:
            raise ValueError(
                f"{self.workers} workers cannot share a batch of {self.batch_size}; "
                "trainer.batch_size counts the videos of all workers, so raise it"
            )
        for name in self.selection_scores:
            if name not in SCORE_NAMES:
                raise ValueError(f"select_by: {name!r} is not one of {', '.join(SCORE_NAMES)}")

    @property
    def selection_scores(self) -> list[str]:
        return [name.strip().lower() for name in self.select_by.split("+")]


@dataclass(frozen=True)
class RunConfig(Settings):
    name: str = "pdvc"
    """Of the run, and of the registered model."""
    experiment: str = field(default="dvcray", metadata={"min_length": 1, "max_length": 200})
    storage: Place | None = None
    """Where checkpoints go. By default, `runs` in the workspace."""
    seed: int = field(default=777, metadata={"ge": 0, "lt": 2**32})
    bundle_backbone: bool = False
    """Copy the backbone into the model, so that captioning downloads nothing."""
    data: DataConfig = field(default_factory=DataConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    model: ModelConfig = field(default_factory=ModelConfig)

    def __post_init__(self) -> None:
        # It becomes a folder's name and a part of a `models:/` URI.
        if not re.fullmatch(r"\w[\w.-]{0,99}", self.name):
            raise ValueError(
                f"name: {self.name!r:.60} must be at most 100 letters, digits, '_', '.' or '-'"
            )
