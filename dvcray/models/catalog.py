"""The kinds of model, by their config."""

from dvcray.models.interface import Captioner
from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.pdvc.model import PDVC
from dvcray.text.vocabulary import Vocabulary

ModelConfig = PDVCConfig


def build_captioner(config: ModelConfig, feature_width: int, vocabulary: Vocabulary) -> Captioner:
    return PDVC(config, feature_width, vocabulary)
