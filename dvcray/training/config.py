"""Everything that defines a training run, apart from its data's content."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from dvcray.hardware import DeviceChoice, PrecisionChoice
from dvcray.metrics.scorer import SCORE_NAMES
from dvcray.models.kinds import ModelConfig
from dvcray.models.optimizer import OptimizerConfig
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.sgr.config import SGRConfig
from dvcray.models.tuner.config import TunerConfig
from dvcray.settings import Settings, non_negative, positive
from dvcray.storage import Location, is_mlflow_uri
from dvcray.training.selection import GROUNDING_SCORES, RETRIEVAL_SCORES, TRAINING_LOSS, parse_sum
from dvcray.workspace import workspace


def _one_or_several(value: Any) -> Any:
    return [value] if isinstance(value, str) else value or []


Place = Annotated[str, AfterValidator(lambda where: str(Location.of(where)))]
Model = Annotated[
    str, AfterValidator(lambda uri: uri if is_mlflow_uri(uri) else str(Location.of(uri)))
]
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
    """For SGR, those of the first phase."""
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
    select_by: str | None = None
    """The score, or sum of scores, that picks the best checkpoint. By default `meteor+soda_c`
    for a captioner, and `training_loss` for a tuner, which validation labels must not shape."""
    max_restarts: int = non_negative(2)
    """How often workers that died are started again from the last checkpoint."""

    def __post_init__(self) -> None:
        if self.workers and self.workers > self.batch_size:
            raise ValueError(
                f"{self.workers} workers cannot share a batch of {self.batch_size}; "
                "trainer.batch_size counts the videos of all workers, so raise it"
            )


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
    tuner: Model | None = None
    """A trained tuner, to stand frozen ahead of the captioner."""
    start_from: Model | None = None
    """A trained SGR model. The phases that it has in common with this run are not trained again."""
    data: DataConfig = field(default_factory=DataConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    model: ModelConfig = field(default_factory=PDVCConfig)

    def __post_init__(self) -> None:
        # It becomes a folder's name and a part of a `models:/` URI.
        if not re.fullmatch(r"\w[\w.-]{0,99}", self.name):
            raise ValueError(
                f"name: {self.name!r:.60} must be at most 100 letters, digits, '_', '.' or '-'"
            )
        _ = self.selection
        if self.trains_tuner and self.tuner:
            raise ValueError("tuner: it goes ahead of a captioner, and this run trains a tuner")
        if self.start_from and not isinstance(self.model, SGRConfig):
            raise ValueError("start_from: only SGR has phases to take over")
        if self.trains_tuner and self.trainer.accumulation > 1:
            raise ValueError(
                "trainer.accumulation must be 1 for a tuner, whose batch statistics and "
                "negatives need the whole batch at once"
            )

    @property
    def trains_tuner(self) -> bool:
        return isinstance(self.model, TunerConfig)

    @property
    def epochs(self) -> dict[str, int]:
        """By phase."""
        if isinstance(self.model, SGRConfig):
            return {"sketch": self.trainer.epochs} | self.model.later_epochs
        return {self.model.kind: self.trainer.epochs}

    @property
    def score_names(self) -> tuple[str, ...]:
        """What validation measures."""
        if isinstance(self.model, SGRConfig):
            return (*SCORE_NAMES, *GROUNDING_SCORES)
        return RETRIEVAL_SCORES if self.trains_tuner else tuple(SCORE_NAMES)

    @property
    def selection(self) -> list[str]:
        default = TRAINING_LOSS if self.trains_tuner else "meteor+soda_c"
        known = (*self.score_names, TRAINING_LOSS)
        return parse_sum(self.trainer.select_by or default, known, "trainer.select_by")

    @property
    def selects_by_training_loss(self) -> bool:
        return self.selection == [TRAINING_LOSS]

    @property
    def storage_location(self) -> Location:
        return Location.of(self.storage or workspace() / "runs")
