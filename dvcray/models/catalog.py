"""The kinds of captioner, by their config."""

from dvcray.errors import InputError
from dvcray.models.interface import Captioner
from dvcray.models.kinds import CaptionerConfig
from dvcray.models.pdvc.model import PDVC
from dvcray.models.sgr.config import SGRConfig
from dvcray.models.sgr.model import SGR
from dvcray.models.tuner.network import TunerNetwork
from dvcray.text.vocabulary import Vocabulary


def build_captioner(
    config: CaptionerConfig,
    feature_width: int,
    vocabulary: Vocabulary,
    tuner: TunerNetwork | None = None,
) -> Captioner:
    if not vocabulary.words:
        raise InputError("the vocabulary is empty: no training word is frequent enough")
    if isinstance(config, SGRConfig):
        return SGR(config, feature_width, vocabulary, tuner)
    return PDVC(config, feature_width, vocabulary, tuner)
