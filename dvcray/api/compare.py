"""`compare`: says whether two systems differ by more than chance."""

from dvcray.features.sources import Sources
from dvcray.metrics.files import score_files, warn_of_unshared_videos
from dvcray.metrics.results import DEFAULT_RESAMPLES, Comparison
from dvcray.metrics.significance import check_resampling
from dvcray.storage.location import PathLike


def compare(
    predictions_a: PathLike,
    predictions_b: PathLike,
    references: Sources,
    *,
    toolkit: int = 2018,
    paragraphs: Sources = (),
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = 0,
) -> Comparison:
    """Gives each score of B minus that of A, with a 95% paired bootstrap interval."""
    check_resampling(resamples, seed)
    files = [predictions_a, predictions_b]
    scorer, _, (a, b) = score_files(files, references, toolkit, paragraphs)
    warn_of_unshared_videos(a.statistics.keys() ^ b.statistics.keys())
    differences = scorer.compare(a.statistics, b.statistics, resamples, seed)
    return Comparison(a.evaluation, b.evaluation, differences, resamples)
