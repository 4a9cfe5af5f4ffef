"""`evaluate`: scores predictions against references."""

from dataclasses import replace

from dvcray.features.sources import Sources
from dvcray.metrics.files import distinct_files, score_blind, score_files
from dvcray.metrics.results import DEFAULT_RESAMPLES, Evaluation
from dvcray.metrics.significance import check_resampling
from dvcray.storage.location import PathLike


def evaluate(
    predictions: PathLike,
    references: Sources,
    *,
    toolkit: int = 2018,
    paragraphs: Sources = (),
    blind_from: Sources = (),
    intervals: bool = False,
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = 0,
) -> Evaluation:
    """Scores a predictions file against one or more annotation files.

    Without `paragraphs` files, paragraph scores use the references' sentences, joined. With
    `intervals`, each score comes with its 95% bootstrap interval. `blind_from` is the training
    annotations, to which a baseline that never sees the video is fitted.
    """
    check_resampling(resamples, seed)
    scorer, annotated, [scored] = score_files([predictions], references, toolkit, paragraphs)
    statistics, evaluation = scored
    if training_files := distinct_files(blind_from):
        evaluation = replace(evaluation, blind=score_blind(training_files, annotated, scorer))
    if intervals:
        return replace(evaluation, intervals=scorer.bootstrap(statistics, resamples, seed))
    return evaluation
