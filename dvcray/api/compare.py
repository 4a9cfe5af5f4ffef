"""`compare`: says whether two systems differ by more than chance."""

from dataclasses import replace

from dvcray.metrics.files import Files, score_files, warn_of_unshared_videos, with_caveats
from dvcray.metrics.results import DEFAULT_RESAMPLES, Comparison
from dvcray.metrics.significance import check_resampling
from dvcray.storage.location import PathLike


def compare(
    predictions_a: PathLike,
    predictions_b: PathLike,
    references: Files,
    *,
    toolkit: int = 2018,
    paragraphs: Files = (),
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = 0,
) -> Comparison:
    """Give each score of B minus that of A, with a 95% paired bootstrap interval."""
    check_resampling(resamples, seed)
    files = [predictions_a, predictions_b]
    scorer, annotated, (a, b), shares = score_files(files, references, toolkit, paragraphs)
    warn_of_unshared_videos(a.keys() ^ b.keys())
    comparison = scorer.compare(a, b, resamples, seed)
    first, second = (
        with_caveats(evaluation, share, annotated)
        for evaluation, share in zip((comparison.a, comparison.b), shares, strict=True)
    )
    return replace(comparison, a=first, b=second)
