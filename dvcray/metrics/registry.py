"""Every metric, in the order in which scores are shown. To add one, list it here."""

from dvcray.metrics.challenge import ChallengeCaptions, Localization
from dvcray.metrics.metric import Metric
from dvcray.metrics.paragraphs import Paragraphs
from dvcray.metrics.soda import Soda

METRICS: list[Metric] = [ChallengeCaptions(), Localization(), Soda(), Paragraphs()]
