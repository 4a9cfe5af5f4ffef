"""The kinds of captioner, by their config."""

from dvcray.models.interface import Captioner
from dvcray.models.kinds import CaptionerConfig
from dvcray.models.pdvc.model import PDVC
from dvcray.models.tuner.network import TunerNetwork
from dvcray.text.vocabulary import Vocabulary


def build_captioner(
    config: CaptionerConfig,
    feature_width: int,
    vocabulary: Vocabulary,
    tuner: TunerNetwork | None = None,
) -> Captioner:
    return PDVC(config, feature_width, vocabulary, tuner)
